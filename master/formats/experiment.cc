#include "master/formats/experiment.h"

#include <absl/status/status.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/hparams.h"
#include "master/formats/container.h"
#include "master/formats/experiment_schema.h"
#include "master/formats/harness.h"
#include "master/formats/hyperparameters.h"
#include "master/formats/log_policies.h"
#include "master/formats/specs/job_spec.h"
#include "master/searcher/methods.h"

namespace drover::formats {
namespace {

int32_t Saturated(const Json& count) {
  return static_cast<int32_t>(std::clamp<int64_t>(count, 0, std::numeric_limits<int32_t>::max()));
}

void TranslateEntrypoint(const Json& entrypoint, v1::Container& container) {
  for (const std::string word : entrypoint.is_string() ? Json{"sh", "-c", entrypoint} : entrypoint)
    container.add_command(word);
}

void TranslateProxyPorts(const Json& ports, v1::JobSpec& job) {
  for (const Json& port : ports) {
    v1::Endpoint& endpoint = *job.add_endpoints();
    endpoint.set_port(port["proxy_port"]);
    endpoint.set_tcp(port.value("proxy_tcp", false));
    if (port.value("default_service_id", false))
      job.mutable_endpoints()->SwapElements(0, job.endpoints_size() - 1);
  }
}

void TranslateWebhooks(const Json& section, v1::JobSpec& job) {
  if (section.value("exclude", false)) return;
  for (const std::string name : section.value("webhook_name", Json::array()))
    job.add_webhooks(name);
  for (const int64_t id : section.value("webhook_id", Json::array()))
    job.add_webhooks(absl::StrCat("#", id));
}

v1::MetricCollection TranslateMetrics(const Json& section) {
  v1::MetricCollection collection;
  collection.set_ignore_event_files(!section.value("from_event_files", true));
  collection.set_pattern(section.value("pattern", ""));
  collection.set_from_output(section.value("from_output", !collection.pattern().empty()));
  return collection;
}

// Braces may be meant for another program, so only a near miss of a hyperparameter is mentioned.
void WarnOfMisspeltPlaceholders(const Cursor& text, const v1::ExperimentSpec& spec) {
  for (const Cursor& child : text.Children()) WarnOfMisspeltPlaceholders(child, spec);
  for (const std::string& name : PlaceholdersIn(text.node().text)) {
    std::vector<std::string> known;
    for (const v1::Hyperparameter& axis : spec.hyperparameters())
      known.push_back(absl::StrJoin(axis.path(), "."));
    const auto is_named = [&](const std::string& path) {
      return (path + ".").starts_with(name + ".");
    };
    if (const std::string suggestion =
            std::ranges::any_of(known, is_named) ? "" : Suggestion(name, known);
        !suggestion.empty())
      text.Warn(
          absl::StrCat("{{", name, "}} is no hyperparameter, and stays as it is", suggestion));
  }
}

void TranslateTrial(const Json& file, const Cursor& document, v1::JobSpec& job) {
  const Json& resources = file["resources"];
  job.set_name(file["name"] == "" ? "experiment" : file["name"].get<std::string>());
  job.set_workspace(file["workspace"].get<std::string>());
  for (const std::string label : file["labels"]) job.add_labels(label);
  job.set_pool(resources["resource_pool"].get<std::string>());
  job.set_priority(resources.value("priority", 0));
  job.set_weight(resources["weight"]);
  job.set_preemptible(true);
  job.set_max_restarts(Saturated(file["max_restarts"]));
  if (const Json days = file.value("/retention_policy/log_retention_days"_json_pointer, Json());
      !days.is_null())
    job.set_log_retention_days(days);
  if (file.contains("preemption_timeout")) {
    job.mutable_grace_period()->set_seconds(Saturated(file["preemption_timeout"]));
  }

  *job.mutable_log_policies() = TranslateLogPolicies(file.value("log_policies", Json::array()));
  TranslateProxyPorts(file["environment"].value("proxy_ports", Json::array()), job);
  TranslateWebhooks(file.value("/integrations/webhooks"_json_pointer, Json::object()), job);

  v1::Role& role = *job.add_roles();
  role.mutable_resources()->set_slots(resources["slots_per_trial"]);
  role.set_may_span(!resources["is_single_node"].get<bool>());
  role.set_restart_policy(v1::RESTART_POLICY_ON_FAILURE);

  role.mutable_resources()->set_cpu_millis(std::llround(resources.value("cpus", 0.0) * 1000));
  role.mutable_resources()->set_memory_bytes(resources.value("memory", int64_t{0}));
  if (const int nodes = resources.value("nodes", 0); nodes > 0) {
    role.mutable_resources()->set_slots(role.resources().slots() / nodes);
    role.set_replicas(nodes);
    role.set_one_per_agent(nodes > 1);
    role.clear_may_span();
  }
  if (!file.value("requeue", true)) {
    v1::Policy& policy = *job.add_policies();
    policy.set_event(v1::EVENT_TASK_LOST);
    policy.set_action(v1::ACTION_FAIL);
  }
  if (file.contains("metrics"))
    *job.mutable_metric_collection() = TranslateMetrics(file["metrics"]);
  v1::Container& container = *role.mutable_container();
  TranslateEntrypoint(file["entrypoint"], container);
  TranslateEnvironment(file["environment"], container);
  TranslateBindMounts(file["bind_mounts"], container);
  if (const Json user = file["environment"].value("user", Json()); !user.is_null()) {
    container.mutable_user()->set_uid(user["uid"]);
    container.mutable_user()->set_gid(user["gid"]);
  }
  TranslateDevices(resources["devices"], container);
  container.set_shm_bytes(resources.value("shm_size", int64_t{0}));
  if (const Json pod = file["environment"].value("pod_spec", Json()); !pod.empty())
    container.set_pod_spec_json(pod.dump());
  if (!file.contains("data")) return;
  if (const std::string data = file["data"].dump(); data.size() <= limits::kVariableBytes - 16) {
    (*container.mutable_environment())["DROVER_DATA"] = data;
  } else {
    document["data"].Warn(absl::StrCat("is larger than ", FormatBytes(limits::kVariableBytes),
                                       ", so tasks do not get it in DROVER_DATA"));
  }
}

Json PublicStorage(const Json& storage) {
  Json shown;
  for (const char* key :
       {"type", "host_path", "storage_path", "container_path", "propagation", "bucket", "container",
        "prefix", "endpoint_url", "save_experiment_best", "save_trial_best", "save_trial_latest"}) {
    if (storage.contains(key)) shown[key] = storage[key];
  }
  return shown;
}

// Returns the file as YAML without its secrets. It is written key by key, to keep their order.
std::string PublicFile(const Cursor& document) {
  std::string text;
  for (const Cursor& entry : document.Children()) {
    const std::string& key = entry.node().key;
    if (key == "tensorboard_storage") continue;
    Json value = Schema::Any().Read(entry);
    if (key == "integrations" && value.is_object()) value.erase("pachyderm");
    if (key == "integrations" && value.empty()) continue;
    if (key == "checkpoint_storage") value = PublicStorage(value);
    if (key == "environment" && value.is_object()) value.erase("registry_auth");
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(ToYaml(Json{{key, value}})), "\n");
  }
  return text;
}

}  // namespace

std::optional<ExperimentDraft> ReadExperiment(const Cursor& document, bool harness) {
  harness = harness || UsesHarness(document["entrypoint"].node());
  const size_t errors = document.error_count();
  ExperimentDraft draft;
  v1::ExperimentSpec& spec = draft.spec;
  const Json file = ExperimentSchema(harness).Read(document);
  ReadHyperparameters(document["hyperparameters"],
                      searcher::MethodNamed(document["searcher"]["name"].node().text).space ==
                          searcher::Method::kGrid,
                      spec);
  if (document.error_count() != errors) return std::nullopt;

  TranslateTrial(file, document, *spec.mutable_trial());
  WarnOfMisspeltPlaceholders(document["entrypoint"], spec);
  WarnOfMisspeltPlaceholders(document["environment"]["environment_variables"], spec);
  *spec.mutable_searcher() = searcher::SearcherOf(file["searcher"]);
  // A script that reports its metric may log its training loss under the same name. A file that
  // uses none of these was probably written for such a script.
  if (file.contains("metrics") || !PlaceholdersIn(file["entrypoint"].dump()).empty() ||
      spec.searcher().name() == "asha" ||
      searcher::MethodNamed(spec.searcher().name()).space >= searcher::Method::kLearned)
    spec.mutable_trial()->mutable_metric_collection()->set_any_tag(true);
  spec.set_description(file["description"].get<std::string>());
  spec.set_project(file["project"].get<std::string>());
  if (file["resources"].contains("max_slots")) spec.set_max_slots(file["resources"]["max_slots"]);
  draft.has_seed = file["reproducibility"].contains("experiment_seed");
  spec.set_seed(file["reproducibility"].value("experiment_seed", uint64_t{0}));
  draft.storage = file.value("checkpoint_storage", Json());
  draft.source_checkpoint = file["searcher"].value("source_checkpoint_uuid", "");
  if (file["searcher"].contains("source_trial_id")) {
    draft.source_trial = file["searcher"]["source_trial_id"].get<int64_t>();
    if (!draft.source_checkpoint.empty()) {
      document["searcher"]["source_checkpoint_uuid"].Warn("overridden by source_trial_id");
    }
  }

  const Json config = PublicConfig(file, document);
  spec.set_config_json(config.dump());
  spec.set_file_yaml(PublicFile(document));
  absl::Status valid = harness ? AddHarness(config, *spec.mutable_trial()) : absl::OkStatus();
  if (valid.Update(NormalizeJobSpec(*spec.mutable_trial())); !valid.ok()) {
    document.Error(valid.message());
    return std::nullopt;
  }
  return draft;
}

void MakeUnmanaged(ExperimentDraft& draft) {
  v1::JobSpec& trial = *draft.spec.mutable_trial();
  trial.set_unmanaged(true);
  trial.mutable_roles(0)->clear_restart_policy();
  trial.mutable_roles(0)->clear_resources();
  // Clients locate the checkpoints through the config's `checkpoint_storage`.
  Json config = Json::parse(draft.spec.config_json());
  if (!draft.storage.is_null()) config["checkpoint_storage"] = PublicStorage(draft.storage);
  draft.spec.set_config_json(config.dump());
}

}  // namespace drover::formats
