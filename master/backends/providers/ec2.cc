// Amazon EC2, through its query API.

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <boost/property_tree/ptree.hpp>
#include <boost/property_tree/xml_parser.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/cloud/aws.h"
#include "common/cloud/metadata.h"
#include "common/net/http_client.h"
#include "master/backends/providers/provider.h"

namespace drover::providers {
namespace {

using Xml = boost::property_tree::ptree;
using Fields = std::map<std::string, std::string>;

Xml ChildOf(const Xml& parent, const char* path) {
  const auto child = parent.get_child_optional(path);
  return child ? *child : Xml();
}

class Ec2 : public Provider {
 public:
  Ec2(Json settings, std::string cluster_id)
      : settings_(std::move(settings)), cluster_id_(std::move(cluster_id)) {}

  absl::StatusOr<MachineSpec> Describe() override {
    ASSIGN_OR_RETURN(const Xml answer, Call("DescribeInstanceTypes",
                                            {{"InstanceType.1", settings_["instance_type"]}}));
    const Xml type = ChildOf(answer, "instanceTypeSet.item");
    if (type.empty())
      return Invalid("EC2 has no instance type ", settings_["instance_type"].dump());
    const Xml gpu = ChildOf(type, "gpuInfo.gpus.item");
    const Xml architectures = ChildOf(type, "processorInfo.supportedArchitectures");
    const bool arm =
        std::any_of(architectures.begin(), architectures.end(),
                    [](const auto& architecture) { return architecture.second.data() == "arm64"; });
    return MachineSpec{settings_["instance_type"],
                       settings_.value("instance_slots", gpu.get("count", 0)),
                       gpu.get("manufacturer", "") + " " + gpu.get("name", ""),
                       type.get("vCpuInfo.defaultVCpus", 0),
                       type.get("memoryInfo.sizeInMiB", int64_t{0}) * limits::kMiB,
                       arm ? "arm64" : "amd64"};
  }

  absl::StatusOr<std::vector<Machine>> List() override {
    std::vector<Machine> machines;
    Fields query = {{"Filter.1.Name", std::string("tag:") + kClusterTag},
                    {"Filter.1.Value.1", cluster_id_},
                    {"MaxResults", "1000"}};
    do {
      ASSIGN_OR_RETURN(const Xml page, Call("DescribeInstances", query));
      for (const auto& reservation : ChildOf(page, "reservationSet")) {
        for (const auto& instance : ChildOf(reservation.second, "instancesSet"))
          AddIfOwn(instance.second, machines);
      }
      query["NextToken"] = page.get("nextToken", "");
    } while (!query["NextToken"].empty());
    return machines;
  }

  absl::Status Start(const std::string& name, const std::string& script) override {
    ASSIGN_OR_RETURN(const Xml images,
                     Call("DescribeImages", {{"ImageId.1", settings_["image_id"]}}));
    const Json& network = settings_["network_interface"];
    Fields fields = {
        {"ClientToken", name},
        {"MinCount", "1"},
        {"MaxCount", "1"},
        {"ImageId", settings_["image_id"]},
        {"InstanceType", settings_["instance_type"]},
        {"UserData", absl::Base64Escape(script)},
        {"KeyName", settings_.value("ssh_key_name", "")},
        {"IamInstanceProfile.Arn", settings_.value("iam_instance_profile_arn", "")},
        {"InstanceInitiatedShutdownBehavior", "terminate"},
        // With one hop, tasks on Docker's bridge cannot use the instance's role.
        {"MetadataOptions.HttpTokens", "required"},
        {"MetadataOptions.HttpPutResponseHopLimit", "1"},
        {"BlockDeviceMapping.1.DeviceName",
         images.get("imagesSet.item.rootDeviceName", "/dev/sda1")},
        {"BlockDeviceMapping.1.Ebs.VolumeSize", settings_["root_volume_size"].dump()},
        {"BlockDeviceMapping.1.Ebs.VolumeType", "gp3"},
        {"BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true"},
        {"NetworkInterface.1.DeviceIndex", "0"},
        {"NetworkInterface.1.DeleteOnTermination", "true"},
        {"NetworkInterface.1.AssociatePublicIpAddress", network["public_ip"].dump()},
        {"NetworkInterface.1.SubnetId", network.value("subnet_id", "")},
        {"NetworkInterface.1.SecurityGroupId.1", network.value("security_group_id", "")}};
    if (settings_["spot"]) {
      fields["InstanceMarketOptions.MarketType"] = "spot";
      fields["InstanceMarketOptions.SpotOptions.SpotInstanceType"] = "one-time";
      if (const std::string price = settings_.value("spot_max_price", ""); price != "OnDemand")
        fields["InstanceMarketOptions.SpotOptions.MaxPrice"] = price;
    }
    std::erase_if(fields, [](const auto& field) { return field.second.empty(); });
    AddTags(name, fields);
    const absl::Status started = Call("RunInstances", fields).status();
    // This error means that an earlier request with this name succeeded, under other settings.
    return absl::StartsWith(started.message(), "IdempotentParameterMismatch") ? absl::OkStatus()
                                                                              : started;
  }

  absl::Status Stop(const Machine& machine) override {
    const absl::Status ended = Call("TerminateInstances", {{"InstanceId.1", machine.id}}).status();
    return absl::IsNotFound(ended) ? absl::OkStatus() : ended;
  }

  std::string spot_cloud() const override { return settings_["spot"] ? "aws" : ""; }

 private:
  void AddIfOwn(const Xml& instance, std::vector<Machine>& machines) const {
    Fields tags;
    for (const auto& tag : ChildOf(instance, "tagSet"))
      tags[tag.second.get("key", "")] = tag.second.get("value", "");
    const std::string state = instance.get("instanceState.name", "");
    if (tags[kClusterTag] == cluster_id_ && state != "shutting-down" && state != "terminated")
      machines.push_back(
          {tags[kInstanceTag], instance.get("instanceId", ""), state.starts_with("stop")});
  }

  // The tags are part of the launch request, so that no machine is ever without them.
  void AddTags(const std::string& name, Fields& fields) const {
    Fields tags = {{"Name", settings_["instance_name"]},
                   {settings_["tag_key"], settings_["tag_value"]}};
    for (const Json& tag : settings_.value("custom_tags", Json::array()))
      tags[tag["key"]] = tag["value"];
    tags[kClusterTag] = cluster_id_;
    tags[kInstanceTag] = name;
    fields["TagSpecification.1.ResourceType"] = "instance";
    int number = 0;
    for (const auto& [key, value] : tags) {
      const std::string prefix = absl::StrCat("TagSpecification.1.Tag.", ++number);
      fields[prefix + ".Key"] = key;
      fields[prefix + ".Value"] = value;
    }
  }

  absl::StatusOr<std::string> Metadata(const std::string& path) const {
    return ReadMetadata("aws", settings_["metadata_endpoint"], path);
  }

  absl::Status Sign(HttpCall& call) {
    call.aws_service = "ec2";
    ASSIGN_OR_RETURN(call.aws_region, settings_.contains("region")
                                          ? settings_["region"].get<std::string>()
                                          : Metadata("placement/region"));
    return identity_.Sign(call);
  }

  // Calls EC2, and returns the content of the answer's outermost element.
  absl::StatusOr<Xml> Call(const std::string& action, Fields fields) try {
    fields.insert({{"Action", action}, {"Version", "2016-11-15"}});
    const std::string body = FormOf(fields);
    HttpCall call = {.method = "POST", .body = body};
    if (const absl::Status signing = Sign(call); !signing.ok())
      return Invalid(
          "without AWS_ACCESS_KEY_ID and a region, the metadata service must give them: ",
          signing.message());
    call.url = settings_.value("endpoint", "https://ec2." + call.aws_region + ".amazonaws.com/");
    ASSIGN_OR_RETURN(const HttpClientResponse answer, Fetch(call));
    std::istringstream stream(answer.body);
    Xml document;
    boost::property_tree::read_xml(stream, document);
    if (answer.status == 200) return document.get_child(action + "Response");
    const std::string code = document.get<std::string>("Response.Errors.Error.Code");
    const std::string text =
        ToText(code + ": " + document.get("Response.Errors.Error.Message", "").substr(0, 300));
    if (code == "InvalidInstanceID.NotFound") return absl::NotFoundError(text);
    if (code == "RequestLimitExceeded") return absl::ResourceExhaustedError(text);
    // EC2 reports a lack of capacity as a server error, although it is a definite refusal.
    const bool refused = answer.status < 500 || code.starts_with("Insufficient");
    return refused ? absl::FailedPreconditionError(text) : absl::UnavailableError(text);
  } catch (const std::exception&) {
    return absl::UnavailableError("the answer to " + action + " is not one of EC2's");
  }

  const Json settings_;
  const std::string cluster_id_;
  AwsIdentity identity_{settings_["metadata_endpoint"]};
};

}  // namespace

std::unique_ptr<Provider> MakeEc2(const Json& settings, const std::string& cluster_id) {
  return std::make_unique<Ec2>(settings, cluster_id);
}

}  // namespace drover::providers
