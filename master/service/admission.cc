#include "master/service/admission.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <random>
#include <set>

#include "common/pod.h"
#include "common/status.h"
#include "common/text.h"
#include "common/time.h"
#include "master/formats/container.h"
#include "master/formats/job_spec.h"
#include "master/formats/storage.h"
#include "master/store/checkpoints.h"

namespace drover::service {
namespace {

constexpr absl::Duration kUsualGrace = absl::Seconds(30);

absl::StatusOr<const config::TaskDefaults*> ChoosePool(const config::MasterConfig& config,
                                                       v1::JobSpec& spec) {
  const bool has_slots =
      std::any_of(spec.roles().begin(), spec.roles().end(),
                  [](const v1::Role& role) { return role.resources().slots() > 0; });
  if (spec.pool().empty()) spec.set_pool(has_slots ? config.compute_pool : config.aux_pool);
  if (const auto found = config.task_defaults.find(spec.pool());
      found != config.task_defaults.end()) {
    return &found->second;
  }
  std::vector<std::string> names;
  names.reserve(config.task_defaults.size());
  for (const auto& pool : config.task_defaults) names.push_back(pool.first);
  return Invalid(spec.pool().empty() ? "there is no default pool for this job"
                                     : "there is no pool " + Quote(spec.pool()),
                 "; the pools are ", absl::StrJoin(names, ", "));
}

// Settings that only a real container can honour.
absl::Status CheckWithoutImage(const v1::Container& container, std::vector<std::string>& warnings) {
  if (!container.drop_capabilities().empty()) {
    return Invalid("drop_capabilities: needs an image, and ignoring it would weaken security");
  }
  for (const auto& [is_set, key] : {std::pair(!container.devices().empty(), "devices"),
                                    {container.shm_bytes() != 0, "shm_size"},
                                    {!container.add_capabilities().empty(), "add_capabilities"},
                                    {container.force_pull(), "force_pull_image"},
                                    {container.has_registry_auth(), "registry_auth"},
                                    {!container.network().empty(), "network"},
                                    {!container.work_dir().empty(), "work_dir"}}) {
    if (is_set)
      warnings.push_back(absl::StrCat("warning: ", key, " has no effect without an image"));
  }
  return absl::OkStatus();
}

absl::Status ApplyDefaults(const config::TaskDefaults& defaults, v1::JobSpec& spec,
                           std::vector<std::string>& warnings) {
  for (v1::Role& role : *spec.mutable_roles()) {
    for (v1::Container* container : ContainersOf(role)) {
      formats::InheritEnvironment(defaults.container, *container);
      if (formats::HasImage(*container)) {
        formats::InheritIsolation(defaults.container, *container);
      } else {
        RETURN_IF_ERROR(CheckWithoutImage(*container, warnings));
      }
    }
    if (defaults.startup_hook.empty()) continue;
    // The command stays a list of arguments, which the shell never parses.
    auto& words = role.has_pod() ? *role.mutable_container()->mutable_wrapper()
                                 : *role.mutable_container()->mutable_command();
    std::vector<std::string> hooked = {"sh", "-c", defaults.startup_hook + "\nexec \"$@\"", "sh"};
    hooked.insert(hooked.end(), words.begin(), words.end());
    words.Assign(hooked.begin(), hooked.end());
  }
  return absl::OkStatus();
}

void AddPodSettings(const config::MasterConfig& config, v1::JobSpec& spec) {
  *spec.mutable_network() = config.task_network;
  std::set<std::string> uses(spec.uses().begin(), spec.uses().end());
  for (const v1::Source& source : SourcesOf(spec)) uses.insert(source.object());
  spec.mutable_uses()->Assign(uses.begin(), uses.end());
}

absl::Status SetStorage(const Json& storage, v1::JobSpec& spec) {
  ASSIGN_OR_RETURN(*spec.mutable_checkpoint_storage(),
                   formats::LocateStorage(storage, spec.roles(0).container()));
  return absl::OkStatus();
}

}  // namespace

absl::Status AdmitJob(const config::MasterConfig& config, v1::JobSpec& spec,
                      std::vector<std::string>& warnings) {
  RETURN_IF_ERROR(formats::NormalizeJobSpec(spec));
  ASSIGN_OR_RETURN(const config::TaskDefaults* defaults, ChoosePool(config, spec));
  RETURN_IF_ERROR(ApplyDefaults(*defaults, spec, warnings));
  if (spec.roles(0).has_pod()) AddPodSettings(config, spec);
  if (!spec.has_grace_period()) *spec.mutable_grace_period() = ToProto(kUsualGrace);
  // A plain job may never write a checkpoint, so it runs even where it has nowhere to put one.
  if (!spec.has_checkpoint_storage() && !config.checkpoint_storage.is_null()) {
    if (const absl::Status found = SetStorage(config.checkpoint_storage, spec); !found.ok()) {
      warnings.push_back(absl::StrCat("warning: no DROVER_CHECKPOINT_DIR: ", found.message()));
    }
  }
  return formats::NormalizeJobSpec(spec);
}

absl::StatusOr<v1::ExperimentSpec> AdmitExperiment(const config::MasterConfig& config,
                                                   store::Database& database,
                                                   formats::ExperimentDraft draft,
                                                   std::vector<std::string>& warnings) {
  v1::ExperimentSpec& spec = draft.spec;
  v1::JobSpec& trial = *spec.mutable_trial();
  ASSIGN_OR_RETURN(const config::TaskDefaults* defaults, ChoosePool(config, trial));
  RETURN_IF_ERROR(ApplyDefaults(*defaults, trial, warnings));
  if (!trial.has_grace_period())
    *trial.mutable_grace_period() = ToProto(defaults->preemption_timeout);
  const Json storage = formats::MergeStorage(config.checkpoint_storage, draft.storage);
  RETURN_IF_ERROR(SetStorage(storage, trial));
  RETURN_IF_ERROR(formats::NormalizeJobSpec(trial));
  *spec.mutable_retention() = formats::RetentionOf(storage);
  if (!draft.has_seed) spec.set_seed(std::random_device()() >> 1);

  if (draft.source_trial) {
    ASSIGN_OR_RETURN(*spec.mutable_warm_start(),
                     store::PinLatestCheckpoint(database, JobId{*draft.source_trial}));
  } else if (!draft.source_checkpoint.empty()) {
    ASSIGN_OR_RETURN(*spec.mutable_warm_start(),
                     store::PinCheckpoint(database, draft.source_checkpoint));
  }
  return std::move(spec);
}

}  // namespace drover::service
