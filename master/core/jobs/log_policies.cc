#include "master/core/jobs/log_policies.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>

#include "master/core/jobs/gang.h"
#include "master/core/jobs/jobs.h"
#include "master/core/nodes/provisioning.h"

namespace drover::core {

void HandleLogMatch(State& state, LiveJob& job, const v1::Attempt& attempt, int index) {
  if (index < 0 || index >= job.spec().log_policies_size()) return;
  const auto add = [&](google::protobuf::RepeatedPtrField<std::string>& list,
                       const std::string& text) {
    if (absl::c_linear_search(list, text)) return;
    list.Add(std::string(text));
    state.Touch(job);
  };
  const v1::LogPolicy& policy = job.spec().log_policies(index);
  v1::Troubles& troubles = *job.record->mutable_troubles();
  add(*troubles.mutable_matches(), policy.name().empty() ? policy.pattern() : policy.name());
  if (policy.exclude_node()) add(*troubles.mutable_excluded_agents(), attempt.agent());
  if (!policy.cancel_retries() || troubles.no_retries()) return;
  troubles.set_no_retries(true);
  state.Touch(job);
}

void FailIfExcludedEverywhere(State& state, LiveJob& job) {
  const auto& excluded = job.record->troubles().excluded_agents();
  if (excluded.empty() || !IsActive(job.record->phase())) return;
  // Such a cluster lets work wait for agents that it does not have yet.
  if (!state.settings.launch_error) return;
  // What keeps the job off a node only for a while does not count.
  v1::Job lasting = *job.record;
  lasting.mutable_troubles()->clear_unfit_until();
  std::optional<Gang> gang = NextGang(state, job.spec(), lasting);
  for (size_t i = 0; gang && i < gang->demand.shapes.size(); ++i)
    gang->demand.shapes[i].selector.run_seconds = 0;
  if (gang && WhyNeverFits(state, *job.pool, gang->demand, job.queue->name(), *job.owner))
    Advance(state, job, Trigger::kFail,
            "a log policy has excluded " + absl::StrJoin(excluded, ", ") +
                ", and it fits nowhere else");
}

}  // namespace drover::core
