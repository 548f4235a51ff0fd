#include "master/core/launch.h"

#include <absl/strings/str_cat.h>

namespace drover::core {
namespace {

// The container as it is for a task on slots of this kind, with no variants left.
v1::Container ForKind(const v1::Container& container, const std::string& kind) {
  v1::Container result = container;
  result.clear_variants();
  if (const auto found = container.variants().find(kind); found != container.variants().end()) {
    const v1::Variant& variant = found->second;
    if (!variant.image().empty()) result.set_image(variant.image());
    for (const auto& [name, value] : variant.environment()) {
      (*result.mutable_environment())[name] = value;
    }
  }
  return result;
}

double SlotsOf(const v1::Attempt& attempt) {
  return static_cast<double>(attempt.slot_millis()) / scheduler::kWholeSlot;
}

void AddIdentity(v1::Container& container, const v1::Job& job, const v1::Attempt& attempt) {
  const auto set = [&](const char* name, const absl::AlphaNum& value) {
    (*container.mutable_environment())[name] = absl::StrCat(value);
  };
  set("DROVER_JOB_ID", job.id());
  set("DROVER_ROLE", attempt.role());
  set("DROVER_RANK", attempt.rank());
  set("DROVER_WORLD_SIZE", job.tasks_size());
  set("DROVER_ATTEMPT", attempt.number());
  set("DROVER_SEED", job.seed());
  set("DROVER_SLOTS", SlotsOf(attempt));
  set("DROVER_AGENT", attempt.agent());
  set("DROVER_HPARAMS", job.has_trial() ? job.trial().hparams_json() : "{}");
  if (job.has_trial()) set("DROVER_EXPERIMENT_ID", job.trial().experiment_id());
  if (job.has_array_index()) set("DROVER_ARRAY_INDEX", job.array_index());
  if (job.tasks_size() > 1 && job.chief_port() != 0) {
    set("DROVER_CHIEF_ADDRESS", job.chief_address());
    set("DROVER_CHIEF_PORT", job.chief_port());
  }
}

}  // namespace

void SendStart(State& state, const v1::Attempt& attempt) {
  const LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
  const LiveAgent& agent = state.agents.at(attempt.agent());
  const v1::Role& role = job.RoleOf(attempt.rank());
  const std::string kind =
      attempt.slots().empty() ? "cpu" : agent.record.info().devices(attempt.slots(0)).kind();

  v1::MasterMessage message;
  v1::Start& start = *message.mutable_start();
  start.set_attempt_id(attempt.id());
  start.set_job_id(attempt.job_id());
  *start.mutable_container() = ForKind(role.container(), kind);
  AddIdentity(*start.mutable_container(), job.record, attempt);
  if (job.record.tasks_size() > 1) start.mutable_container()->set_network("host");
  *start.mutable_resources() = role.resources();
  start.mutable_resources()->set_slots(SlotsOf(attempt));
  *start.mutable_slots() = attempt.slots();
  start.set_context_digest(job.spec().context_digest());
  if (job.spec().has_checkpoint_storage()) {
    *start.mutable_checkpoint_storage() = job.spec().checkpoint_storage();
    start.set_checkpoint_folder(CheckpointFolder(state, attempt));
  }
  if (attempt.has_resume_from()) *start.mutable_resume_from() = attempt.resume_from();
  state.Send(agent, std::move(message));
}

std::string CheckpointFolder(const State& state, const v1::Attempt& attempt) {
  return absl::StrCat(state.cluster_id.substr(0, 8), "/job-", attempt.job_id(), "-attempt-",
                      attempt.id());
}

}  // namespace drover::core
