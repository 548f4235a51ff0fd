// Google Compute Engine, through its REST API.

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/cloud/credential.h"
#include "common/cloud/google.h"
#include "common/cloud/metadata.h"
#include "common/config/settings.h"
#include "common/net/http_client.h"
#include "master/backends/providers/provider.h"

namespace drover::providers {
namespace {

std::string LastSegment(const std::string& path) { return path.substr(path.rfind('/') + 1); }

class ComputeEngine : public Provider {
 public:
  ComputeEngine(Json settings, std::string cluster_id)
      : settings_(std::move(settings)), cluster_id_(std::move(cluster_id)) {}

  absl::StatusOr<MachineSpec> Describe() override {
    const Json& wanted = settings_["instance_type"];
    ASSIGN_OR_RETURN(const Json type, MachineType());
    const Json built_in_gpus = type.value("/accelerators/0"_json_pointer, Json::object());
    const std::string model =
        built_in_gpus.value("guestAcceleratorType", wanted["gpu_type"].get<std::string>());
    return MachineSpec{wanted["machine_type"],
                       built_in_gpus.value("guestAcceleratorCount", wanted["gpu_num"].get<int>()),
                       absl::AsciiStrToUpper(absl::StrReplaceAll(model, {{"-", " "}})),
                       type.at("guestCpus"),
                       type.at("memoryMb").get<int64_t>() * limits::kMiB,
                       type.value("architecture", "") == "ARM64" ? "arm64" : "amd64"};
  }

  absl::StatusOr<std::vector<Machine>> List() override {
    std::vector<Machine> machines;
    std::map<std::string, std::string> query = {
        {"filter", absl::StrCat("labels.", kClusterTag, " = \"", cluster_id_, "\"")}};
    do {
      ASSIGN_OR_RETURN(const Json page, Call("GET", "instances?" + FormOf(query)));
      for (const Json& instance : page.value("items", Json::array())) {
        const Json labels = instance.value("labels", Json::object());
        const std::string status = instance.at("status");
        if (labels.value(kClusterTag, "") == cluster_id_)
          machines.push_back(
              {labels.value(kInstanceTag, ""), instance.at("name"),
               status == "TERMINATED" || status == "STOPPED" || status == "SUSPENDED"});
      }
      query["pageToken"] = page.value("nextPageToken", "");
    } while (!query["pageToken"].empty());
    return machines;
  }

  // Instance names are unique, so a repeated call is harmless. A lack of quota or capacity shows
  // only in the operation's outcome.
  absl::Status Start(const std::string& name, const std::string& script) override {
    ASSIGN_OR_RETURN(const Json instance, InstanceOf(name, script));
    absl::StatusOr<Json> operation = Call("POST", "instances", instance.dump());
    if (!operation.ok())
      return absl::IsAlreadyExists(operation.status()) ? absl::OkStatus() : operation.status();
    const std::string path = "operations/" + operation->at("name").get<std::string>() + "/wait";
    const absl::Time deadline = SteadyNow() + DurationOf(settings_["operation_timeout_period"]);
    for (; operation->at("status") != "DONE"; absl::SleepFor(absl::Milliseconds(100))) {
      if (SteadyNow() > deadline) return absl::UnavailableError("the launch is still under way");
      operation = Call("POST", path);
      if (!operation.ok()) return absl::UnavailableError(operation.status().message());
    }
    const Json error = operation->value("/error/errors/0"_json_pointer, Json());
    if (error.is_null()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        ToText(error.value("code", "") + ": " + error.value("message", "").substr(0, 300)));
  }

  absl::Status Stop(const Machine& machine) override {
    const absl::Status deleted = Call("DELETE", "instances/" + UrlEscape(machine.id)).status();
    return absl::IsNotFound(deleted) ? absl::OkStatus() : deleted;
  }

  std::string spot_cloud() const override {
    return settings_["instance_type"]["preemptible"] ? "gcp" : "";
  }

 private:
  struct Session {
    std::string project;
    std::string zone;
    std::string token;
    absl::Time renewal = absl::InfinitePast();
  };

  absl::StatusOr<std::string> Metadata(const std::string& path) const {
    return ReadMetadata("gcp", settings_["metadata_endpoint"], path);
  }

  // Returns the project, zone and a token, from the master's key file or else its own instance's
  // account.
  absl::StatusOr<Session> CurrentSession() {
    const std::lock_guard lock(mutex_);
    if (SteadyNow() < session_.renewal) return session_;
    const auto setting_or_metadata = [&](const char* key, const char* path) {
      return settings_.contains(key) ? settings_[key].get<std::string>() : Metadata(path);
    };
    ASSIGN_OR_RETURN(session_.project, setting_or_metadata("project", "project/project-id"));
    ASSIGN_OR_RETURN(const std::string zone, setting_or_metadata("zone", "instance/zone"));
    session_.zone = LastSegment(zone);
    ASSIGN_OR_RETURN(const Credential token,
                     NewGoogleToken("compute", settings_["metadata_endpoint"]));
    session_.token = token.secret;
    // The metadata service hands out a cached token until five minutes before it expires.
    session_.renewal = SteadyNow() + absl::Minutes(2);
    return session_;
  }

  // `path` is within the zone.
  absl::StatusOr<Json> Call(const char* method, const std::string& path,
                            const std::string& body = "") {
    ASSIGN_OR_RETURN(const Session session, CurrentSession());
    ASSIGN_OR_RETURN(const HttpClientResponse answer,
                     Fetch({.method = method,
                            .url = absl::StrCat(settings_["endpoint"].get<std::string>(),
                                                "/compute/v1/projects/", session.project, "/zones/",
                                                session.zone, "/", path),
                            .headers = {"Authorization: Bearer " + session.token,
                                        "Content-Type: application/json"},
                            .body = body,
                            .timeout = absl::Seconds(path.ends_with("/wait") ? 150 : 30)}));
    Json content = Json::parse(answer.body);
    if (answer.status == 200) return content;
    using Code = absl::StatusCode;
    const std::string reason = content.value("/error/errors/0/reason"_json_pointer, "");
    const bool throttled = answer.status == 429 || reason == "rateLimitExceeded";
    return absl::Status(
        answer.status >= 500   ? Code::kUnavailable
        : throttled            ? Code::kResourceExhausted
        : answer.status == 404 ? Code::kNotFound
        : answer.status == 409 ? Code::kAlreadyExists
                               : Code::kFailedPrecondition,
        ToText(reason + ": " + content.value("/error/message"_json_pointer, "").substr(0, 300)));
  }

  absl::StatusOr<Json> MachineType() {
    return Call("GET",
                "machineTypes/" + settings_["instance_type"]["machine_type"].get<std::string>());
  }

  absl::StatusOr<Json> InstanceOf(const std::string& name, const std::string& script) {
    ASSIGN_OR_RETURN(const Session session, CurrentSession());
    ASSIGN_OR_RETURN(const Json machine, MachineType());
    const auto in_zone = [&](const char* kind, const Json& item) {
      return absl::StrCat("zones/", session.zone, "/", kind, "/", LastSegment(item));
    };
    const Json& type = settings_["instance_type"];
    Json instance = settings_.value("base_config", Json::object());
    instance["name"] = settings_["name_prefix"].get<std::string>() + name;
    instance["machineType"] = in_zone("machineTypes", type["machine_type"]);
    if (type["gpu_num"] > 0 && !machine.contains("accelerators"))
      instance["guestAccelerators"] =
          Json::array({{{"acceleratorType", in_zone("acceleratorTypes", type["gpu_type"])},
                        {"acceleratorCount", type["gpu_num"]}}});
    // A machine with GPUs cannot be migrated.
    instance["scheduling"].update({{"onHostMaintenance", "TERMINATE"},
                                   {"automaticRestart", false},
                                   {"preemptible", type["preemptible"]}});
    Json disk = {{"sourceImage", settings_["boot_disk_source_image"]},
                 {"diskSizeGb", settings_["boot_disk_size"].dump()}};
    if (settings_.contains("boot_disk_type"))
      disk["diskType"] = in_zone("diskTypes", settings_["boot_disk_type"]);
    Json& disks = instance.emplace("disks", Json::array()).first.value();
    disks.insert(disks.begin(),
                 Json{{"boot", true}, {"autoDelete", true}, {"initializeParams", disk}});
    Json network = settings_["network_interface"];
    if (network["external_ip"])
      network["accessConfigs"] = Json::array({{{"type", "ONE_TO_ONE_NAT"}}});
    network.erase("external_ip");
    instance["networkInterfaces"][0].update(network);
    if (settings_.contains("network_tags")) instance["tags"]["items"] = settings_["network_tags"];
    if (settings_.contains("service_account"))
      instance["serviceAccounts"] = Json::array({settings_["service_account"]});
    instance["metadata"]["items"].push_back({{"key", "startup-script"}, {"value", script}});
    Json& labels = instance["labels"];
    labels.update(settings_.value("labels", Json::object()));
    labels[settings_["label_key"].get<std::string>()] = settings_["label_value"];
    labels.update({{kClusterTag, cluster_id_}, {kInstanceTag, name}});
    return instance;
  }

  const Json settings_;
  const std::string cluster_id_;
  std::mutex mutex_;
  Session session_;
};

}  // namespace

std::unique_ptr<Provider> MakeComputeEngine(const Json& settings, const std::string& cluster_id) {
  return std::make_unique<ComputeEngine>(settings, cluster_id);
}

}  // namespace drover::providers
