#include "master/core/jobs/launch.h"

#include <absl/strings/str_cat.h>

#include "common/model/endpoints.h"
#include "common/model/hparams.h"
#include "master/core/jobs/checkpoints.h"
#include "master/core/jobs/files.h"
#include "master/core/jobs/liveness.h"
#include "master/core/jobs/pods.h"
#include "master/core/jobs/rendezvous.h"
#include "master/core/jobs/tasks.h"

namespace drover::core {
namespace {

// Applies the container's variant for this kind of slot, and removes all variants.
void ApplyVariant(const std::string& kind, v1::Container& container) {
  if (const auto found = container.variants().find(kind); found != container.variants().end()) {
    const v1::Variant& variant = found->second;
    if (!variant.image().empty()) container.set_image(variant.image());
    for (const auto& [name, value] : variant.environment())
      (*container.mutable_environment())[name] = value;
  }
  container.clear_variants();
}

double SlotsOf(const v1::Attempt& attempt) {
  return static_cast<double>(attempt.slot_millis()) / scheduler::kWholeSlot;
}

std::string HparamsOf(const LiveJob& job) {
  if (job.record->has_trial()) return job.record->trial().hparams_json();
  return job.spec().hparams_json().empty() ? "{}" : job.spec().hparams_json();
}

void FillPlaceholders(const LiveJob& job, v1::Container& container) {
  FlatHparams values = FlattenHparams(HparamsOf(job), /*with_groups=*/true);
  if (const int generation = job.record->trial().generation(); generation > 0)
    values.emplace("generation", generation);
  if (!values.empty()) SubstituteHparams(values, container);
}

v1::MetricCollection MetricCollectionOf(const LiveJob& job, int rank) {
  v1::MetricCollection collection = job.spec().metric_collection();
  if (rank != 0) collection.clear_from_output();
  if (job.experiment == nullptr) return collection;
  collection.set_metric(job.experiment->spec->searcher().metric());
  collection.set_time_metric(job.experiment->spec->searcher().time_metric());
  return collection;
}

// Returns the DROVER_* variables that tell a task who and where it is.
Environment IdentityOf(const LiveJob& live, const v1::Attempt& attempt, int tasks) {
  const v1::Job& job = *live.record;
  Environment identity = PodIdentity(live, attempt.rank());
  const auto set = [&](const char* name, const absl::AlphaNum& value) {
    identity[name] = absl::StrCat(value);
  };
  set("DROVER_JOB_ID", job.id());
  set("DROVER_ROLE", attempt.role());
  set("DROVER_RANK", attempt.rank());
  set("DROVER_WORLD_SIZE", tasks);
  set("DROVER_ATTEMPT", attempt.number());
  set("DROVER_SEED", job.seed());
  set("DROVER_SLOTS", SlotsOf(attempt));
  set("DROVER_AGENT", attempt.agent());
  set("DROVER_HPARAMS", HparamsOf(live));
  if (job.trial().generation() > 0) set("DROVER_GENERATION", job.trial().generation());
  if (job.has_trial()) set("DROVER_EXPERIMENT_ID", job.trial().experiment_id());
  if (attempt.has_resume_from()) set("DROVER_LATEST_STEP", attempt.resume_from().step());
  if (job.has_array_index()) set("DROVER_ARRAY_INDEX", job.array_index());
  if (NeedsAssignedPort(live.spec())) set("DROVER_PORT", attempt.port());
  if (job.tasks_size() > 1 && job.chief_port() != 0) {
    set("DROVER_CHIEF_ADDRESS", job.chief_address());
    set("DROVER_CHIEF_PORT", job.chief_port());
  }
  if (const v1::Role& role = live.RoleOf(attempt.rank()); role.has_pod()) {
    set("DROVER_AGENT_ADDRESS", attempt.host());
    set("DROVER_ADDRESS", role.pod().host_network()
                              ? attempt.host()
                              : DottedQuad(AddressOfRank(live.spec().network(), attempt.rank())));
  }
  return identity;
}

v1::Start StartOf(State& state, const LiveJob& job, const v1::Attempt& attempt,
                  const Environment& identity) {
  const LiveAgent& agent = state.agents.at(attempt.agent());
  const v1::Role& role = job.RoleOf(attempt.rank());
  const std::string kind =
      attempt.slots().empty() ? "cpu" : agent.record.info().devices(attempt.slots(0)).kind();

  v1::Start start;
  start.set_attempt_id(attempt.id());
  start.set_job_id(attempt.job_id());
  *start.mutable_container() = role.container();
  if (role.has_pod()) *start.mutable_pod() = role.pod();
  for (v1::Container* container : ContainersOf(start)) {
    ApplyVariant(kind, *container);
    FillPlaceholders(job, *container);
    container->clear_user_command();
    for (const auto& [name, value] : identity) (*container->mutable_environment())[name] = value;
  }
  if (job.record->tasks_size() > 1 && job.spec().gang_on_host_network())
    start.mutable_container()->set_network("host");
  *start.mutable_resources() = role.resources();
  start.mutable_resources()->set_slots(SlotsOf(attempt));
  *start.mutable_slots() = attempt.slots();
  start.set_context_digest(job.spec().context_digest());
  *start.mutable_log_policies() = job.spec().log_policies();
  *start.mutable_grace_period() = job.spec().grace_period();
  if (job.spec().has_checkpoint_storage()) {
    *start.mutable_checkpoint_storage() = job.spec().checkpoint_storage();
    start.set_checkpoint_folder(CheckpointFolder(state, job.spec(), *job.record, attempt.id()));
    const bool in_bucket = job.spec().checkpoint_storage().has_bucket();
    start.set_shares_checkpoint_folder(IsSharded(job.spec(), *job.record) && !in_bucket);
    start.set_gathers_shards(IsSharded(job.spec(), *job.record) && in_bucket);
    start.set_publish_checkpoints(job.spec().publish_checkpoints());
  }
  *start.mutable_files() = FilesToStartWith(job.spec(), *job.record, attempt.rank());
  *start.mutable_liveness_threshold() = ToProto(LivenessThreshold(job.spec()));
  *start.mutable_inputs() = job.spec().inputs();
  *start.mutable_metric_collection() = MetricCollectionOf(job, attempt.rank());
  if (job.spec().has_setup()) *start.mutable_setup() = job.spec().setup();
  start.set_user_token(job.spec().user_token());
  if (start.has_setup() || start.user_token()) start.set_owner(*job.owner);
  *start.mutable_secrets() = job.spec().secrets();
  start.set_secrets_owner(job.spec().secrets_owner());
  if (attempt.has_resume_from()) *start.mutable_resume_from() = attempt.resume_from();
  return start;
}

}  // namespace

void SendStarts(State& state, const LiveJob& job, const std::vector<const v1::Attempt*>& attempts) {
  const int tasks = CountTasks(*job.record);
  std::optional<PodResolver> pods;
  if (HasPodEnvironment(job)) pods.emplace(state, job);
  for (const v1::Attempt* attempt : attempts) {
    const Environment identity = IdentityOf(job, *attempt, tasks);
    v1::MasterMessage message;
    *message.mutable_start() = StartOf(state, job, *attempt, identity);
    if (pods) pods->Resolve(*attempt, identity, *message.mutable_start());
    if (!message.start().has_pod()) {
      AddRendezvous(*job.record, *attempt, tasks,
                    NeedsAssignedPort(job.spec()) ? 0 : attempt->port(),
                    *message.mutable_start()->mutable_container());
    }
    state.Send(state.agents.at(attempt->agent()), std::move(message));
  }
}

void SendPodEnvironment(State& state, const LiveJob& job, const v1::Attempt* only) {
  const int tasks = CountTasks(*job.record);
  PodResolver pods(state, job);
  for (const v1::Task& task : job.record->tasks()) {
    if (!IsLive(task) || (only != nullptr && only->id() != task.attempt_id())) continue;
    const v1::Attempt& attempt = state.attempts.at(AttemptId{task.attempt_id()});
    v1::MasterMessage message;
    *message.mutable_surroundings() = pods.EnvironmentOf(attempt, IdentityOf(job, attempt, tasks));
    state.Send(state.agents.at(attempt.agent()), std::move(message));
  }
}

}  // namespace drover::core
