#include "master/formats/harness.h"

#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/model/hparams.h"
#include "master/formats/launchers.h"

namespace drover::formats {
namespace {

constexpr char kHarnessDefaults[] = R"({
  "min_checkpoint_period": {"batches": 0}, "min_validation_period": {"batches": 0},
  "hyperparameters": {}, "profiling": {"enabled": false, "begin_on_batch": 0, "sync_timings": true},
  "optimizations": {"aggregation_frequency": 1, "auto_tune_tensor_fusion": false,
    "average_aggregated_gradients": true, "average_training_metrics": true,
    "gradient_compression": false, "mixed_precision": "O0", "tensor_fusion_cycle_time": 1,
    "tensor_fusion_threshold": 64}})";

}  // namespace

bool UsesHarness(const Node& entrypoint) {
  static const RE2 kHarnessEntrypoint(R"(^[\w.]+:\w+$|\bdetermined\.(launch|exec)\.)");
  return RE2::PartialMatch(entrypoint.text, kHarnessEntrypoint) ||
         std::ranges::any_of(entrypoint.children, UsesHarness);
}

Json PublicConfig(Json file, const Cursor& document) {
  for (const char* key : {"checkpoint_storage", "tensorboard_storage"}) file.erase(key);
  // Pachyderm's section holds a token.
  if (file.contains("integrations")) file["integrations"].erase("pachyderm");
  file["environment"].erase("registry_auth");
  Json config = Json::parse(kHarnessDefaults);
  for (const char* key : {"min_checkpoint_period", "min_validation_period"}) {
    if (!file.value(key, Json()).is_null()) config.erase(key);
  }
  config.update(file, /*merge_objects=*/true);
  if (document["hyperparameters"].found())
    config["hyperparameters"] = Schema::Any().Read(document["hyperparameters"]);
  if (config["hyperparameters"].is_null()) config["hyperparameters"] = Json::object();
  return config;
}

absl::Status AddHarness(Json config, v1::JobSpec& job) {
  config["checkpoint_storage"] = {{"type", "directory"},
                                  {"container_path", "@DROVER_CHECKPOINT_DIR@"}};
  const std::string text = config.dump();
  if (text.size() > limits::kVariableBytes - 4 * limits::kKiB)
    return Invalid("Determined's package gets the file in a variable, so it must be smaller than ",
                   FormatBytes(limits::kVariableBytes));
  v1::Container& container = *job.mutable_roles(0)->mutable_container();
  (*container.mutable_environment())["DET_EXPERIMENT_CONFIG"] = text;
  RememberUserCommand(container);
  container.clear_command();
  for (const std::string& word : std::vector<std::string>{
           "bash", "-c", Launcher("determined.sh") + Launcher("sshd.sh") + Launcher("harness.sh"),
           "determined"})
    container.add_command(word);
  container.set_run_folder("determined");
  job.set_shared_checkpoint_folder(true);
  job.set_publish_checkpoints(true);
  job.set_user_token(true);
  job.set_discard_files(true);
  // The package reports its metrics, and writes event files with the same.
  job.mutable_metric_collection()->set_ignore_event_files(true);

  // With these launchers, the first task reaches the others through sshd. That never exits, so the
  // job completes when the first task does.
  static const RE2 kOverSsh(R"(^"[\w.]+:\w+"$|determined\.launch\.(horovod|deepspeed))");
  if (job.roles(0).resources().slots() <= 1 ||
      !RE2::PartialMatch(config["entrypoint"].dump(), kOverSsh))
    return absl::OkStatus();
  container.set_ssh_key(true);
  container.set_user_name(kSshUser);
  v1::Policy& policy = *job.add_policies();
  policy.set_event(v1::EVENT_TASK_COMPLETED);
  policy.set_replica(0);
  policy.set_action(v1::ACTION_COMPLETE);
  return absl::OkStatus();
}

}  // namespace drover::formats
