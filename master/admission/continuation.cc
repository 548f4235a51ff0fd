#include "master/admission/continuation.h"

#include <absl/strings/match.h>

#include "master/admission/overrides.h"
#include "master/admission/pipeline.h"
#include "master/formats/experiment.h"
#include "master/store/checkpoints.h"

namespace drover::admission {

bool IsOnlyHistory(const v1::ExperimentSpec& spec) {
  const auto& command = spec.trial().roles(0).container().command();
  return std::ranges::find(command, kOnlyHistoryScript) != command.end();
}

absl::StatusOr<v1::ExperimentSpec> AdmitChanges(const Pipeline& pipeline,
                                                const auth::Caller& caller,
                                                const v1::GetExperimentResponse& found,
                                                Node changes, std::vector<std::string>& warnings) {
  const v1::ExperimentSpec& before = found.spec();
  if (caller.name != found.experiment().owner())
    return absl::PermissionDeniedError("its trials run as " + found.experiment().owner() +
                                       ", who alone may change what they run");
  if (changes.kind != Node::Kind::kMap) return Invalid(kChangesFileName, ": must be a map");
  for (const char* key : {"workspace", "project", "checkpoint_storage"}) {
    if (changes.Find(key) != nullptr)
      return Invalid(kChangesFileName, ": ", key, ": cannot be changed");
  }
  Json file = Json::parse(before.config_json());
  file["workspace"] = found.experiment().workspace();
  file["resources"]["resource_pool"] = before.trial().pool();
  Diagnostics diagnostics;
  std::vector<Node> nodes = ParseYaml(ToYaml(file), "config", diagnostics);
  RETURN_IF_ERROR(diagnostics.status());
  MergeOverrides(std::move(changes), nodes.at(0));
  pipeline.ApplyPolicyToFile(found.experiment().workspace(), nodes[0], warnings);
  const v1::Container& container = before.trial().roles(0).container();
  std::optional<formats::ExperimentDraft> draft =
      formats::ReadExperiment(Cursor(nodes[0], diagnostics, false),
                              container.environment().contains("DET_EXPERIMENT_CONFIG"));
  RETURN_IF_ERROR(diagnostics.status());
  std::ranges::copy_if(diagnostics.warnings(), std::back_inserter(warnings),
                       [](const std::string& text) { return text.starts_with(kChangesFileName); });
  v1::ExperimentSpec& spec = draft->spec;
  if (before.searcher().name() != "single" || spec.searcher().name() != "single")
    return Invalid(kChangesFileName,
                   ": only an experiment whose searcher is single can be changed");

  // Carries over the settings that are not part of the config file.
  v1::JobSpec& trial = *spec.mutable_trial();
  v1::Role& role = *trial.mutable_roles(0);
  if (container.has_registry_auth() && !role.container().has_registry_auth())
    *role.mutable_container()->mutable_registry_auth() = container.registry_auth();
  *role.mutable_placement() = before.trial().roles(0).placement();
  *role.mutable_resources()->mutable_named() = before.trial().roles(0).resources().named();
  if (before.trial().has_time_limit()) *trial.mutable_time_limit() = before.trial().time_limit();
  if (before.trial().has_stall_timeout())
    *trial.mutable_stall_timeout() = before.trial().stall_timeout();
  if (before.trial().has_idle_timeout())
    *trial.mutable_idle_timeout() = before.trial().idle_timeout();
  if (before.trial().has_warning_signal())
    *trial.mutable_warning_signal() = before.trial().warning_signal();
  trial.set_requeue_at_time_limit(before.trial().requeue_at_time_limit());
  if (trial.pool() == before.trial().pool()) trial.set_queue(before.trial().queue());
  if (trial.priority() == 0) trial.set_priority(before.trial().priority());
  trial.set_context_digest(before.trial().context_digest());
  *trial.mutable_inputs() = before.trial().inputs();
  if (before.trial().has_setup()) *trial.mutable_setup() = before.trial().setup();
  if (before.trial().has_provenance()) *trial.mutable_provenance() = before.trial().provenance();
  *trial.mutable_secrets() = before.trial().secrets();
  if (trial.webhooks().empty()) *trial.mutable_webhooks() = before.trial().webhooks();
  if (before.trial().discard_files()) trial.set_discard_files(true);
  RETURN_IF_ERROR(pipeline.Admit({caller, trial, warnings, &*draft, &before}));
  return std::move(spec);
}

}  // namespace drover::admission
