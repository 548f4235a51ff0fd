#include "master/importer/specs.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_replace.h>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/time.h"
#include "master/admission/continuation.h"
#include "master/formats/specs/job_spec.h"
#include "master/formats/storage.h"

namespace drover::importer {
namespace {

Node NodeOf(const Json& value, const Position& at, size_t depth = 0) {
  Node node = {.at = at};
  if (value.is_structured() && depth < limits::kNesting) {
    node.kind = value.is_object() ? Node::Kind::kMap : Node::Kind::kList;
    for (auto child = value.begin(); child != value.end(); ++child) {
      node.children.push_back(NodeOf(*child, at, depth + 1));
      if (value.is_object()) node.children.back().key = child.key();
    }
  } else if (!value.is_null()) {
    node.kind = Node::Kind::kScalar;
    node.quoted = value.is_string();
    node.text = node.quoted ? value.get<std::string>() : value.dump();
  }
  return node;
}

absl::StatusOr<formats::ExperimentDraft> ReadDraft(const Json& file, bool unmanaged,
                                                   std::vector<std::string>& warnings) {
  Diagnostics diagnostics;
  const Node root = NodeOf(file, {std::make_shared<const std::string>("config")});
  std::optional<formats::ExperimentDraft> draft =
      formats::ReadExperiment(Cursor(root, diagnostics, /*lenient=*/false), /*harness=*/!unmanaged);
  RETURN_IF_ERROR(diagnostics.status());
  absl::c_copy(diagnostics.warnings(), std::back_inserter(warnings));
  if (unmanaged) formats::MakeUnmanaged(*draft);
  return *std::move(draft);
}

// Determined has merged its `task_container_defaults` into the config, where they would count as
// the user's own requests. Those that Drover has too are removed, and admission adds them again.
void RemoveDefaults(const v1::Container& defaults, v1::Container& container) {
  const auto remove = [](const auto& inherited, auto& own, auto same) {
    const auto is_inherited = [&](const auto& item) {
      return absl::c_any_of(inherited, [&](const auto& other) { return same(item, other); });
    };
    own.erase(std::remove_if(own.begin(), own.end(), is_inherited), own.end());
  };
  const auto same_message = [](const auto& a, const auto& b) { return DigestOf(a) == DigestOf(b); };
  remove(defaults.mounts(), *container.mutable_mounts(), same_message);
  remove(defaults.devices(), *container.mutable_devices(), same_message);
  remove(defaults.add_capabilities(), *container.mutable_add_capabilities(), std::equal_to());
}

// For a config that Drover cannot read: what is needed to show and rank its trials.
v1::ExperimentSpec OutlineOf(const Json& file, int64_t trials) {
  v1::ExperimentSpec spec;
  spec.set_description(ValueAt<std::string>(file, "/description", ""));
  spec.set_seed(ValueAt<uint64_t>(file, "/reproducibility/experiment_seed", 0));
  v1::SearcherSpec& searcher = *spec.mutable_searcher();
  searcher.set_name(ValueAt<std::string>(file, "/searcher/name", "") == "single" ? "single"
                                                                                 : "random");
  searcher.set_metric(ValueAt<std::string>(file, "/searcher/metric", ""));
  searcher.set_smaller_is_better(ValueAt(file, "/searcher/smaller_is_better", true));
  searcher.set_max_trials(std::max<int64_t>(trials, 1));
  Json shown = ConfigWithoutCredentials(file);
  for (const char* key : {"tensorboard_storage", "integrations"}) shown.erase(key);
  for (const char* key : {"environment", "hyperparameters", "reproducibility", "resources"}) {
    if (!shown[key].is_object()) shown[key] = Json::object();
  }
  spec.set_config_json(shown.dump());
  spec.set_file_yaml(ToYaml(shown));
  return spec;
}

}  // namespace

Json SpecTranslator::FileOf(const StoredExperiment& stored,
                            std::vector<std::string>& warnings) const {
  Json file = WithoutNulls(stored.config);
  if (!file.is_object()) file = Json::object();
  // In these, a null is the user's own value.
  for (const char* key : {"data", "hyperparameters"}) {
    if (file.contains(key)) file[key] = stored.config[key];
  }
  // Determined fills these in whether or not they are used.
  for (const char* key : {"slurm", "pbs"}) {
    if (file.value(key, Json()).empty()) file.erase(key);
  }
  if (!ValueAt(file, "/profiling/enabled", false)) file.erase("profiling");
  if (file.contains("/environment/ports"_json_pointer) && file["environment"]["ports"].empty())
    file["environment"].erase("ports");
  // With this default, the master's own storage would look like another, which needs permission.
  if (ValueAt<std::string>(file, "/checkpoint_storage/propagation", "") == "rprivate")
    file["checkpoint_storage"].erase("propagation");

  file["workspace"] = stored.workspace;
  file["project"] = stored.project;
  if (stored.unmanaged) file.emplace("entrypoint", "unmanaged");
  if (const auto pool = ValueAt<std::string>(file, "/resources/resource_pool", "");
      !pool.empty() && !config_.task_defaults.contains(pool)) {
    file["resources"].erase("resource_pool");
    warnings.push_back("Drover has no pool " + pool + ", so it is in the default pool");
  }
  return file;
}

absl::Status SpecTranslator::Admit(const StoredExperiment& stored, formats::ExperimentDraft& draft,
                                   std::vector<std::string>& warnings) const {
  const v1::DirectoryEntry owner = directory_.Get("user/" + stored.owner);
  if (!owner.has_user()) return absl::NotFoundError("its owner has been removed");
  v1::JobSpec& trial = *draft.spec.mutable_trial();
  trial.set_context_digest(stored.context_digest);
  if (!stored.unmanaged) {
    trial.set_user_token(true);
    trial.set_publish_checkpoints(true);
  }
  if (const auto pool =
          config_.task_defaults.find(trial.pool().empty() ? config_.compute_pool : trial.pool());
      pool != config_.task_defaults.end())
    RemoveDefaults(pool->second.container, *trial.mutable_roles(0)->mutable_container());
  // Determined has resolved the warm start already, and the checkpoint may be yet to arrive.
  draft.source_trial.reset();
  draft.source_checkpoint.clear();
  // The owner had the right to submit it then, even if they have since lost their role.
  const uint32_t rights = config::kAllRights & ~(owner.user().admin() ? 0U : config::kAdminister);
  const auth::Caller caller = {.name = stored.owner,
                               .rights = std::make_shared<auth::Rights>(auth::Rights{rights})};
  return pipeline_.Admit({caller, trial, warnings, &draft});
}

absl::Status SpecTranslator::MakeHistory(const StoredExperiment& stored, const Json& file,
                                         v1::ExperimentSpec& spec) const {
  v1::JobSpec& trial = *spec.mutable_trial() = v1::JobSpec();
  trial.set_workspace(stored.workspace);
  v1::Container& container = *trial.add_roles()->mutable_container();
  for (const char* word : {"sh", "-c", admission::kOnlyHistoryScript}) container.add_command(word);
  if (const v1::User owner = directory_.Get("user/" + stored.owner).user();
      owner.has_unix_user() || config_.default_user)
    *container.mutable_user() = owner.has_unix_user() ? owner.unix_user() : *config_.default_user;
  RETURN_IF_ERROR(formats::NormalizeJobSpec(trial));

  // Very old experiments have only a description.
  trial.set_name(ValueAt(file, "/name", ValueAt<std::string>(file, "/description", "experiment")));
  if (trial.name().size() > limits::kNameBytes)
    trial.set_name(ToText(trial.name().substr(0, limits::kNameBytes / 2)) + "...");
  for (const Json& label : file.value("labels", Json())) {
    if (label.is_string()) trial.add_labels(label.get<std::string>());
  }
  trial.set_pool(ValueAt(file, "/resources/resource_pool", config_.compute_pool));
  trial.set_context_digest(stored.context_digest);
  trial.set_unmanaged(stored.unmanaged);
  ASSIGN_OR_RETURN(*trial.mutable_checkpoint_storage(), storage_.Locate(stored.config));
  spec.set_project(stored.project);
  *spec.mutable_retention() =
      formats::RetentionOf(ValueAt(file, "/checkpoint_storage", Json::object()));
  return absl::OkStatus();
}

void SpecTranslator::AddScheduling(v1::JobSpec& trial) const {
  for (const core::PoolSettings& pool : config_.core.pools) {
    if (pool.name == trial.pool() && trial.priority() == 0)
      trial.set_priority(pool.default_priority);
  }
  if (trial.weight() == 0) trial.set_weight(1);
  trial.set_queue(scheduler::kDefaultQueue);
}

absl::StatusOr<Translation> SpecTranslator::Translate(const StoredExperiment& stored) const {
  Translation result;
  const Json file = FileOf(stored, result.warnings);
  absl::StatusOr<formats::ExperimentDraft> draft =
      ReadDraft(file, stored.unmanaged, result.warnings);
  const absl::Status admitted =
      draft.ok() ? Admit(stored, *draft, result.warnings) : draft.status();
  result.spec = draft.ok() ? std::move(draft->spec) : OutlineOf(file, stored.trials);
  if (!admitted.ok()) {
    result.refusal = absl::StrReplaceAll(admitted.message(), {{"\n", "; "}});
    RETURN_IF_ERROR(MakeHistory(stored, file, result.spec));
  }
  AddScheduling(*result.spec.mutable_trial());
  return result;
}

}  // namespace drover::importer
