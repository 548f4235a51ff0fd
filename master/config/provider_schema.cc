// A pool's provider of machines.

#include <absl/status/status.h>
#include <re2/re2.h>

#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/model/placement.h"
#include "master/config/sections.h"

namespace drover::config {
namespace {

Schema Matching(const char* pattern, const char* error, const char* help) {
  return Text(help).Check([=](Json& text, const Cursor& cursor) {
    if (!RE2::FullMatch(text.get<std::string>(), pattern)) cursor.Error(error);
  });
}

Schema Word(const char* help) { return Matching(R"([\w.:-]+)", "must be one word", help); }

Schema SlotCount(const char* help) {
  return Schema::Integer().Min(0).Max(limits::kSlotsPerAgent).Help(help);
}

// Checks the keys of agent.yaml that decide which jobs an instance can run. The instance's agent
// checks the rest.
void CheckAgentFile(Json& file, const Cursor& cursor) {
  const Schema taint = Schema::String().Check([](Json& text, const Cursor& at) {
    if (const absl::Status parsed = ParseTaint(text).status(); !parsed.ok())
      at.Error(parsed.message());
  });
  for (const Schema::Field& field : std::vector<Schema::Field>{
           {"labels", Schema::MapOf(Schema::String())},
           {"resources", Schema::MapOf(Schema::Integer())},
           {"taints", Schema::ListOf(taint)},
           {"cpu_slots", SlotCount("")},
           {"slot_type", Schema::String()},
           {"security", Schema::Object({{"tls", Schema::MapOf(Schema::Any())},
                                        {"allow_plain_text", Schema::Boolean()}})}}) {
    if (cursor[field.name].present()) file[field.name] = field.schema.Read(cursor[field.name]);
  }
  for (const char* key : {"agent_id", "resource_pool", "master_host", "spot_notices"}) {
    if (cursor[key].found()) cursor[key].Error("is set by the provider");
  }
}

Schema CommonSchema() {
  const Schema count = Schema::Integer().Min(0).Max(limits::kInstances);
  std::vector<Schema::Field> fields = {
      {"min_instances", count.Default(0).Help("How many to keep, even if idle.")},
      {"max_instances", count.Default(5).Help("The most at a time.")},
      {"max_idle_agent_period", Schema::Duration().Default("20m").Help("Then an idle one ends.")},
      {"max_agent_starting_period",
       Schema::Duration().Default("20m").Help("Then one that has not joined is replaced.")},
      {"poll_period", Schema::Duration().Default("10s").Help(
                          "Between listings, and the first wait after an error.")},
      {"price_per_hour", Schema::Number().Min(0).Max(1e6).Help("Of one instance, for estimates.")},
      {"master_url",
       Matching(R"(https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?/?)", "must be like https://HOST",
                "Instances join at its host and grpc_port. The default is addresses.")},
      {"master_cert_name", Text("What the master's certificate names, if not that host.")},
      {"startup_script", Text("Runs in Bash as root before the agent joins.").Secret()},
      {"agent_config_file_contents", Schema::MapOf(Schema::Any())
                                         .Check(CheckAgentFile)
                                         .Secret()
                                         .Help("The instances' agent.yaml.")},
      {"cpu_slots_allowed", Switch(false, "An instance without GPUs has one CPU slot.")},
      {"container_startup_script",
       Schema::Any()
           .Warn("has no effect, since the agent is not in a container; use startup_script")
           .Secret()}};
  for (const char* key :
       {"agent_docker_network", "agent_docker_runtime", "agent_docker_image", "agent_fluent_image"})
    fields.push_back(
        {key, Schema::Any().Warn("has no effect, since the agent is not in a container")});
  for (const char* key : {"agent_reconnect_attempts", "agent_reconnect_backoff",
                          "launch_error_timeout", "launch_error_retries"})
    fields.push_back({key, Schema::Any().Warn("has no effect, since Drover never stops trying")});
  return Schema::Object(fields).Check([](Json& provider, const Cursor& cursor) {
    if (provider["min_instances"] > provider["max_instances"])
      cursor["min_instances"].Error("must not be above max_instances");
  });
}

Schema::Field MetadataEndpoint() {
  return {"metadata_endpoint",
          Url("The cloud's metadata service.").Default("http://169.254.169.254")};
}

std::vector<Schema::Field> AwsFields() {
  const Schema text = Schema::String();
  return {{"region", Word("The default is the master's own.")},
          {"endpoint", Url("The cloud's API. The default is the public one.")},
          MetadataEndpoint(),
          {"image_id", Word("An AMI that has the agent, Docker and any driver.").Required()},
          {"instance_type", Word("For aws. Its slots are its GPUs.").Default("g4dn.metal")},
          {"instance_slots", SlotCount("Instead of the number of GPUs that EC2 gives.")},
          {"root_volume_size", Schema::Integer().Min(1).Default(200).Help("In GiB.")},
          {"instance_name", Text("The tag Name.").Default("drover-agent")},
          {"ssh_key_name", Text("A key pair.")},
          {"iam_instance_profile_arn", Text("The instances' role.")},
          {"network_interface",
           Section({{"public_ip", Switch(true, "For aws, as are the next two: a public address.")},
                    {"subnet_id", Text("The default is the region's.")},
                    {"security_group_id", Text("The default is the network's.")}})},
          {"spot", Switch(false, "Asks for spot instances.")},
          {"spot_max_price", Matching(R"(\d*\.?\d+|OnDemand)", "must be a price",
                                      "For an hour. The default is that on demand.")},
          {"tag_key", Text("A further tag.").Default("managed_by")},
          {"tag_value", Text("Its value.").Default("drover")},
          {"custom_tags",
           Schema::ListOf(Schema::Object({{"key", text.Required()}, {"value", text.Required()}}))
               .Help("More, each with key and value.")},
          {"log_group", Ignored()},
          {"log_stream", Ignored()}};
}

std::vector<Schema::Field> GcpFields() {
  const Schema words = Schema::ListOf(Schema::String());
  return {
      {"project", Word("The default is the master's own.")},
      {"zone", Word("The same.")},
      {"endpoint", Url("Compute Engine's.").Default("https://compute.googleapis.com")},
      MetadataEndpoint(),
      {"boot_disk_source_image",
       Text("An image that has the agent, Docker and any driver.").Required()},
      {"boot_disk_size", Schema::Integer().Min(1).Default(200).Help("In GB.")},
      {"boot_disk_type", Text("Such as pd-ssd.")},
      {"instance_type",
       Section(
           {{"machine_type", Word("For gcp, as are the next three.").Default("n1-standard-32")},
            {"gpu_type", Text("Unless the machine type has its own.").Default("nvidia-tesla-t4")},
            {"gpu_num", SlotCount("The same.").Default(4)},
            {"preemptible", Switch(false, "Asks for preemptible instances.")}})},
      {"name_prefix",
       Matching("([a-z][a-z0-9-]{0,29})?", "must be up to 30 small letters, digits and hyphens",
                "Begins each name.")
           .Default("drover-")},
      {"network_interface",
       Section(
           {{"network",
             Text("For gcp, as are the next two: its path.").Default("global/networks/default")},
            {"subnetwork", Text("Its path.")},
            {"external_ip", Switch(false, "Gives each a public address.")}})},
      {"network_tags", words.Help("For firewall rules.")},
      {"service_account",
       Schema::Object({{"email", Text("The instances' account.").Required()},
                       {"scopes", words.Default(Json::array()).Help("Its scopes.")}})},
      {"labels", Schema::MapOf(Schema::String()).Help("Further labels.")},
      {"label_key", Text("One more.").Default("managed-by")},
      {"label_value", Text("Its value.").Default("drover")},
      {"base_config",
       Schema::MapOf(Schema::Any())
           .Secret()
           .Help("Fields of an instance, as the API names them, under the keys above.")},
      {"operation_timeout_period",
       Schema::Duration().Default("5m").Help("How long to wait for a launch's outcome.")},
      {"use_cloud_logging", Ignored()}};
}

std::vector<Schema::Field> CommandFields() {
  const Schema program =
      Schema::ListOf(Schema::String()).Required().Check([](Json& words, const Cursor& cursor) {
        if (words.empty() || !words[0].get<std::string>().starts_with('/'))
          cursor.Error("must begin with a program's absolute path");
      });
  return {{"start", program.Help("A program with its arguments, which starts a machine.")},
          {"list", program.Help("One that prints the machines' names.")},
          {"stop", program.Help("One that ends a machine.")},
          {"timeout", Schema::Duration().Default("5m").Help("Then each is killed.")},
          {"instance_type",
           Schema::Object(
               {{"name", Text("For command, as are the next five: a name for lists.").Default("")},
                {"gpus", SlotCount("What a machine has.").Default(0)},
                {"gpu_model", Text("Their model.").Default("")},
                {"cpus", Schema::Integer().Min(1).Max(1e6).Required().Help("Its CPUs.")},
                {"memory", Schema::Size().Above(0).Required().Help("Its memory.")},
                {"architecture",
                 Schema::Enum({"amd64", "arm64"}).Default("amd64").Help("amd64 or arm64.")}})
               .Required()},
          {"spot_notices",
           Schema::Enum({"aws", "gcp"}).Help("aws or gcp, if the machines get such notices.")},
          MetadataEndpoint()};
}

}  // namespace

Schema ProviderSchema() {
  const Schema common = CommonSchema();
  return Schema::Tagged("type", {{"aws", common.With(AwsFields())},
                                 {"gcp", common.With(GcpFields())},
                                 {"command", common.With(CommandFields())}});
}

}  // namespace drover::config
