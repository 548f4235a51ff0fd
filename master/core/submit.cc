#include "master/core/submit.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "master/core/experiments/experiments.h"
#include "master/core/jobs/dependencies.h"
#include "master/core/jobs/gang.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/rendezvous.h"
#include "master/core/nodes/provisioning.h"
#include "master/core/objects/names.h"
#include "master/core/queues/queues.h"

namespace drover::core {
namespace {

// Applies one submission atomically. Its queues and objects enter the state during the checks,
// since its jobs may refer to them. The destructor removes them again unless the whole submission
// was accepted.
class SubmissionTransaction {
 public:
  SubmissionTransaction(State& state, Submission submission)
      : state_(state),
        submission_(std::move(submission)),
        checked_items_(submission_.items.size()) {
    for (std::string& warning : submission_.warnings) warnings().Add(std::move(warning));
  }
  SubmissionTransaction(const SubmissionTransaction&) = delete;
  ~SubmissionTransaction() {
    for (auto undo = undo_.rbegin(); undo != undo_.rend(); ++undo) (*undo)();
  }

  absl::StatusOr<v1::SubmitResponse> Run() {
    std::vector<Submission::Item>& items = submission_.items;
    for (const bool with_jobs : {false, true}) {
      for (size_t i = 0; i < items.size(); ++i) {
        if ((Submission::SpecOf(items[i]) != nullptr) != with_jobs) continue;
        RETURN_IF_ERROR(
            std::visit([&](auto& item) { return Check(item, checked_items_[i]); }, items[i]));
      }
    }
    RETURN_IF_ERROR(CheckClusterLimits(state_, new_jobs_, new_names_));
    if (submission_.max_unfinished_jobs > 0 && new_jobs_ > 0)
      RETURN_IF_ERROR(
          CheckJobLimit(state_, submission_.owner, new_jobs_, submission_.max_unfinished_jobs));
    if (submission_.dry_run) {
      for (Submission::Item& item : items) {
        v1::JobSpec* spec = Submission::SpecOf(item);
        if (spec == nullptr) continue;
        if (spec->has_origin()) spec->mutable_origin()->clear_manifest_json();
        *response_.add_jobs() = *spec;
      }
      return response_;
    }
    undo_.clear();
    for (size_t i = 0; i < items.size(); ++i)
      std::visit([&](auto& item) { Create(item, checked_items_[i]); }, items[i]);
    if (!submission_.idempotency_key.empty())
      state_.effects.changes.receipts[{submission_.owner, submission_.idempotency_key}] = response_;
    if (submission_.audit) {
      const auto& references = response_.references();
      submission_.audit->set_detail(
          references.size() <= 50
              ? absl::StrJoin(references, " ")
              : absl::StrCat(references[0], " to ", references[references.size() - 1]));
      state_.effects.changes.audit.push_back(*std::move(submission_.audit));
    }
    return std::move(response_);
  }

 private:
  // The result of checking one item, which committing it needs.
  struct CheckedItem {
    References waits_for;
    std::optional<NameHolder> name_holder;
    bool changed = false;
  };

  Warnings& warnings() { return *response_.mutable_warnings(); }

  absl::Status CheckOwner(const std::string& key) {
    const LiveObject* existing = state_.objects.Find(key);
    if (!submission_.own_only || existing == nullptr ||
        existing->record.owner() == submission_.owner)
      return absl::OkStatus();
    return absl::PermissionDeniedError(key + " belongs to " + existing->record.owner());
  }

  absl::Status CheckNew(const std::string& key) {
    return submission_.must_be_new && state_.objects.Find(key) != nullptr
               ? absl::AlreadyExistsError(key + " already exists")
               : absl::OkStatus();
  }

  absl::Status CheckWork(v1::JobSpec& spec, CheckedItem& checked) {
    const absl::Status admitted = CheckAgainstCluster(state_, spec, submission_.owner, warnings());
    if (!admitted.ok() && spec.has_origin())
      return {admitted.code(), absl::StrCat(KeyOf(spec), ": ", admitted.message())};
    RETURN_IF_ERROR(admitted);
    ASSIGN_OR_RETURN(checked.waits_for, PendingDependencies(state_, spec, submission_));
    return absl::OkStatus();
  }

  absl::Status Check(Submission::Jobs& jobs, CheckedItem& checked) {
    if (jobs.spec.has_origin()) RETURN_IF_ERROR(CheckNew(KeyOf(jobs.spec)));
    ASSIGN_OR_RETURN(checked.name_holder, FindNameHolder(state_, jobs.spec));
    if (checked.name_holder && !checked.name_holder->revised) return absl::OkStatus();
    if (checked.name_holder) RETURN_IF_ERROR(CheckOwner(KeyOf(jobs.spec)));
    if (!checked.name_holder) {
      new_jobs_ += std::max(jobs.array_size, 1);
      new_names_ += jobs.spec.has_origin() ? 1 : 0;
    }
    return CheckWork(jobs.spec, checked);
  }

  absl::Status Check(v1::ExperimentSpec& experiment, CheckedItem& checked) {
    ++new_jobs_;
    return CheckWork(*experiment.mutable_trial(), checked);
  }

  absl::Status Check(v1::Object& object, CheckedItem& checked) {
    RETURN_IF_ERROR(CheckNew(object.key()));
    ASSIGN_OR_RETURN(std::optional<v1::Object> next,
                     NextRecord(state_, object, submission_.owner, warnings()));
    if (!next) return absl::OkStatus();
    RETURN_IF_ERROR(CheckOwner(object.key()));
    // Each firing is checked again when it happens. This check only reports problems early.
    if (object.has_cron())
      RETURN_IF_ERROR(CheckWork(*object.mutable_cron()->mutable_job(), checked));
    checked.changed = true;
    undo_.emplace_back([&state = state_, key = object.key(),
                        previous = std::exchange(state_.objects.FindOrAdd(object.key()).record,
                                                 *std::move(next))] {
      state.objects.at(key).record = previous;
      if (previous.key().empty()) state.objects.Discard(key);
    });
    return absl::OkStatus();
  }

  absl::Status Check(const v1::SetQueueRequest& request, CheckedItem& /*checked*/) {
    std::function<void()> undo = MakeQueueUndo(state_, request);
    if (const absl::Status changed = ChangeQueue(state_, request).status(); !changed.ok())
      return {changed.code(), absl::StrCat("queue/", request.name(), ": ", changed.message())};
    undo_.push_back(std::move(undo));
    return absl::OkStatus();
  }

  void Create(const Submission::Jobs& jobs, const CheckedItem& checked) {
    if (checked.name_holder) {
      if (checked.name_holder->revised)
        Revise(state_, state_.jobs.at(checked.name_holder->job), jobs.spec, submission_.owner);
      return response_.add_references(Reference(checked.name_holder->job).ToString());
    }
    SharedSpec& spec = state_.specs.Share(jobs.spec);
    for (int index = 0; index < std::max(jobs.array_size, 1); ++index) {
      LiveJob& job =
          CreateJob(state_, spec, {submission_.owner, jobs.spec.pool(), jobs.spec.queue()}, nullptr,
                    checked.waits_for);
      if (jobs.array_size > 0) {
        job.record->set_array_index(jobs.array_indexes.empty() ? index
                                                               : jobs.array_indexes.at(index));
        if (!jobs.seeds.empty()) job.record->set_seed(jobs.seeds.at(index));
        if (!jobs.array_indexes.empty()) job.record->set_array_first(job.record->id() - index);
        state_.arrays.AddJob(JobId{ArrayOf(*job.record)});
      }
      if (jobs.array_size > 0 && index == 0) response_.set_array(ArrayReference(job.id()));
      if (jobs.spec.has_origin()) ReserveName(state_, job);
      response_.add_references(Reference(job.id()).ToString());
    }
  }

  void Create(v1::ExperimentSpec& spec, const CheckedItem& checked) {
    response_.add_references(
        Reference(
            CreateExperiment(state_, std::move(spec), submission_.owner, checked.waits_for).id())
            .ToString());
  }

  void Create(const v1::Object& object, const CheckedItem& checked) {
    if (checked.changed) ObjectChanged(state_, state_.objects.at(object.key()));
    response_.add_references(object.key());
  }

  void Create(const v1::SetQueueRequest& request, const CheckedItem& /*checked*/) {
    response_.add_references("queue/" + request.name());
  }

  State& state_;
  Submission submission_;
  std::vector<CheckedItem> checked_items_;
  std::vector<std::function<void()>> undo_;
  size_t new_jobs_ = 0;
  size_t new_names_ = 0;
  v1::SubmitResponse response_;
};

}  // namespace

absl::StatusOr<v1::SubmitResponse> AcceptSubmission(State& state, Submission submission) {
  return SubmissionTransaction(state, std::move(submission)).Run();
}

absl::Status CheckAgainstCluster(State& state, v1::JobSpec& spec, const std::string& owner,
                                 Warnings& warnings) {
  ASSIGN_OR_RETURN(Pool * pool, FindPool(state, spec.pool()));
  RETURN_IF_ERROR(ResolveObjects(state, spec, warnings));
  WarnOfIgnoredSettings(*pool, spec.priority() != 0, spec.weight() != 0 && spec.weight() != 1,
                        warnings);
  if (spec.priority() == 0) spec.set_priority(pool->settings.default_priority);
  if (spec.weight() == 0) spec.set_weight(1);
  if (spec.queue().empty()) spec.set_queue(scheduler::kDefaultQueue);
  return CheckCanRun(state, *pool, spec.queue(), owner, spec, warnings);
}

absl::Status CheckClusterLimits(const State& state, size_t jobs, size_t objects) {
  const auto full = [](size_t limit, const char* what) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the cluster is at its limit of ", limit, what));
  };
  if (state.jobs.size() + jobs > limits::kLiveJobs)
    return full(limits::kLiveJobs, " unfinished jobs");
  if (state.objects.size() + objects > limits::kObjects)
    return full(limits::kObjects, " objects and names of jobs");
  return absl::OkStatus();
}

absl::Status CheckJobLimit(const State& state, const std::string& owner, size_t new_jobs,
                           size_t limit) {
  if (state.jobs.CountOwnedBy(owner) + new_jobs <= limit) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      owner, " would have more than ", limit,
      " unfinished jobs; wait for some, or have an admin raise user_limits.unfinished_jobs"));
}

absl::Status CheckCanRun(const State& state, Pool& pool, const std::string& queue,
                         const std::string& owner, const v1::JobSpec& spec, Warnings& warnings) {
  RETURN_IF_ERROR(CheckOpen(pool, queue));
  if (spec.unmanaged()) return absl::OkStatus();
  if (const v1::Role& role = spec.roles(0);
      spec.roles_size() == 1 && role.replicas() == 1 &&
      (!role.may_span() || role.resources().slots() <= 1) && !role.has_pod() &&
      !std::ranges::all_of(role.placement().constraints(), &v1::Constraint::has_selector)) {
    warnings.Add(
        "warning: a job of one task has no peers of its own; to place separate jobs, give them "
        "--label KEY=VALUE, and the constraint LEVEL:KEY=VALUE");
  }
  for (const scheduler::Demand& demand : MinimumDemands(spec)) {
    const std::optional<std::string> cause = WhyNeverFits(state, pool, demand, queue, owner);
    if (!cause) {
      if (const std::optional<std::string> level = pool.scheduler.UnknownLevelOf(demand);
          level && !pool.settings.autoscaled)
        warnings.Add(absl::StrCat("warning: no agent of pool ", pool.settings.name,
                                  " has the label ", Quote(*level),
                                  ", so a constraint by it has no effect"));
      continue;
    }
    const std::string problem = absl::StrCat(
        "it cannot run in pool ", pool.settings.name, ": ", *cause,
        RunsStandalone(spec.roles(0).container()) ? "; torchrun --standalone keeps it on one node"
                                                  : "");
    // A pool without agents cannot be judged, since its agents may just be starting.
    if (state.settings.launch_error && !pool.settings.autoscaled &&
        (pool.scheduler.node_count() > 0 || pool.settings.max_instances > 0)) {
      return absl::FailedPreconditionError(
          problem + " (with launch_error: false in the master's settings, it would be queued)");
    }
    warnings.Add(absl::StrCat("warning: ", problem, "; it waits until that changes"));
  }
  return absl::OkStatus();
}

void WarnOfIgnoredSettings(const Pool& pool, bool has_priority, bool has_weight,
                           Warnings& warnings) {
  const scheduler::PolicyRules& rules = pool.settings.scheduler.rules();
  const auto warn = [&](const char* what) {
    warnings.Add(absl::StrCat("warning: ", what, " has no effect in pool ", pool.settings.name,
                              ", whose scheduler is ", rules.name));
  };
  if (has_priority && !rules.by_priority) warn("priority");
  if (has_weight && !rules.by_share) warn("weight");
}

}  // namespace drover::core
