// Reports the status of Kubernetes's own kinds: Job, JobSet and Pod.

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/model/reference.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

// The pods of one Job, which is one role.
struct BatchPods {
  int all = 0;
  // How many run at once at most, and how many of those exist now.
  int parallelism = 0;
  int active = 0;
  int ready = 0;
  int failed = 0;
  int restarts = 0;
  // In order.
  std::vector<int> succeeded;
};

class BatchStatus {
 public:
  explicit BatchStatus(const v1::GetJobResponse& response)
      : spec_(response.spec()), job_(response.job()), pods_(spec_.roles_size()) {
    for (const v1::Task& task : job_.tasks()) {
      BatchPods& pods = pods_[task.role()];
      const v1::TaskState state = task.state();
      if (state == v1::TASK_STATE_REMOVED) continue;
      ++pods.all;
      pods.restarts += task.restarts();
      pods.active += state == v1::TASK_STATE_PENDING || state == v1::TASK_STATE_STARTING ||
                     state == v1::TASK_STATE_RUNNING;
      pods.ready += state == v1::TASK_STATE_RUNNING && !task.unready();
      pods.failed += state == v1::TASK_STATE_FAILED;
      if (state == v1::TASK_STATE_SUCCEEDED) pods.succeeded.push_back(task.replica());
    }
    for (int role = 0; role < spec_.roles_size(); ++role) {
      BatchPods& pods = pods_[role];
      const int limit = spec_.roles(role).max_running();
      pods.parallelism = limit > 0 ? std::min(limit, pods.all) : pods.all;
      pods.active = is_suspended() || has_completed() || has_failed()
                        ? 0
                        : std::min(pods.active, std::max(pods.parallelism, pods.ready));
      if (pods.active == 0) pods.ready = 0;
    }
    // A job's record does not say when its phase changed, so the last end of a pod stands for that.
    changed_ = FromProto(job_.create_time());
    for (const v1::Attempt& attempt : response.attempts())
      changed_ = std::max(changed_, FromProto(attempt.end_time()));
    if (job_.has_end_time()) changed_ = FromProto(job_.end_time());
  }

  Json OfJob() const {
    const v1::Role& role = spec_.roles(0);
    const BatchPods& pods = pods_[0];
    Json status = {{"ready", pods.ready}};
    // Under OnFailure a pod is restarted, and under Never it fails and another takes its place.
    const int replaced = role.restart_policy() == v1::RESTART_POLICY_NEVER ? job_.restarts() : 0;
    for (const auto& [key, count] : {std::pair("active", pods.active),
                                     {"succeeded", static_cast<int>(pods.succeeded.size())},
                                     {"failed", pods.failed + replaced}}) {
      if (count > 0) status[key] = count;
    }
    if (role.pod().labels().contains("batch.kubernetes.io/job-completion-index") &&
        !pods.succeeded.empty())
      status["completedIndexes"] = RangesOf(pods.succeeded);
    if (job_.has_start_time() || !is_suspended())
      status["startTime"] =
          Stamp(FromProto(job_.has_start_time() ? job_.start_time() : job_.create_time()));
    if (job_.phase() == v1::PHASE_COMPLETED) status["completionTime"] = Stamp(changed_);

    // The first of each pair is set once the outcome is known, and the second once no pod is left.
    const auto add = [&](const char* type, const std::string& reason) {
      Json condition = Condition(type, reason);
      condition["lastProbeTime"] = condition["lastTransitionTime"];
      status["conditions"].push_back(std::move(condition));
    };
    if (is_suspended()) add("Suspended", "JobSuspended");
    if (!has_completed() && !has_failed()) return status;
    const std::string reason = has_failed()                             ? JobFailureReason()
                               : std::ssize(pods.succeeded) == pods.all ? "CompletionsReached"
                                                                        : "SuccessPolicy";
    add(has_failed() ? "FailureTarget" : "SuccessCriteriaMet", reason);
    if (IsFinished(job_.phase())) add(has_failed() ? "Failed" : "Complete", reason);
    return status;
  }

  Json OfJobSet() const {
    Json status = {{"restarts", job_.restarts()}, {"restartsCountTowardsMax", job_.restarts()}};
    Json& list = status["replicatedJobsStatus"];
    for (int index = 0; index < spec_.roles_size(); ++index) {
      const v1::Role& role = spec_.roles(index);
      // The roles of a replicated job are NAME, NAME_1 and so on.
      const std::string name = role.name().substr(0, role.name().find('_'));
      if (list.empty() || list.back()["name"] != name) list.push_back({{"name", name}});
      const auto count = [&](const char* key, bool holds) {
        list.back()[key] = list.back().value(key, 0) + (holds ? 1 : 0);
      };
      const BatchPods& pods = pods_[index];
      const int succeeded = static_cast<int>(pods.succeeded.size());
      const bool exists = role.start_after().empty() || HasBegun(index);
      count("active", exists && pods.active > 0);
      count("ready", pods.active > 0 && pods.ready + succeeded >= pods.parallelism);
      count("succeeded", succeeded == pods.all);
      count("failed", has_failed() && (pods.failed > 0 || (role.failure_limit() > 0 &&
                                                           pods.restarts >= role.failure_limit())));
      count("suspended", exists && is_suspended() && succeeded < pods.all);
    }
    if (is_suspended()) status["conditions"].push_back(Condition("Suspended", "SuspendedJobs"));
    if (!IsFinished(job_.phase())) return status;
    const char* outcome = has_failed() ? "Failed" : "Completed";
    status["terminalState"] = outcome;
    const bool out_of_restarts = job_.restarts() > 0 && job_.restarts() >= spec_.max_restarts();
    status["conditions"].push_back(Condition(outcome, has_completed()   ? "AllJobsCompleted"
                                                      : is_canceled()   ? "Canceled"
                                                      : out_of_restarts ? "ReachedMaxRestarts"
                                                                        : "FailedJobs"));
    return status;
  }

 private:
  bool is_suspended() const {
    return job_.phase() == v1::PHASE_PAUSING || job_.phase() == v1::PHASE_PAUSED;
  }
  bool is_canceled() const {
    return job_.phase() == v1::PHASE_CANCELING || job_.phase() == v1::PHASE_CANCELED;
  }
  bool has_completed() const {
    return job_.phase() == v1::PHASE_COMPLETING || job_.phase() == v1::PHASE_COMPLETED;
  }
  bool has_failed() const {
    return job_.phase() == v1::PHASE_FAILING || job_.phase() == v1::PHASE_FAILED || is_canceled();
  }

  bool HasBegun(int role) const {
    return std::ranges::any_of(job_.tasks(), [&](const v1::Task& task) {
      return task.role() == role && task.attempts() > 0;
    });
  }

  static std::string Stamp(absl::Time time) {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
  }

  // Gives "0-2,5" for 0, 1, 2 and 5. As in Kubernetes, two in a row are not yet a range.
  static std::string RangesOf(const std::vector<int>& indexes) {
    std::string text;
    for (size_t first = 0, last = 0; first < indexes.size(); first = ++last) {
      while (last + 1 < indexes.size() && indexes[last + 1] == indexes[last] + 1) ++last;
      absl::StrAppend(&text, first == 0 ? "" : ",", indexes[first]);
      if (last > first) absl::StrAppend(&text, last == first + 1 ? "," : "-", indexes[last]);
    }
    return text;
  }

  Json Condition(const char* type, const std::string& reason) const {
    return {{"type", type},
            {"status", "True"},
            {"reason", reason},
            {"message", job_.reason().empty() ? "its pods have succeeded" : job_.reason()},
            {"lastTransitionTime", Stamp(changed_)}};
  }

  std::string JobFailureReason() const {
    if (is_canceled()) return "Canceled";
    if (job_.deadline_passed()) return "DeadlineExceeded";
    const v1::Event event = pods_[0].failed > 0 ? v1::EVENT_TASK_FAILED : v1::EVENT_TASK_LOST;
    for (const v1::Policy& policy : spec_.roles(0).policies()) {
      if (policy.event() != event ||
          (!policy.exit_codes().empty() &&
           std::ranges::count(policy.exit_codes(), job_.exit_code()) == 0))
        continue;
      if (policy.action() == v1::ACTION_FAIL) return "PodFailurePolicy";
      break;
    }
    // What is left are Drover's own limits on time, such as drover/starting-timeout.
    return pods_[0].failed > 0 ? "BackoffLimitExceeded" : "DeadlineExceeded";
  }

  const v1::JobSpec& spec_;
  const v1::Job& job_;
  // By role.
  std::vector<BatchPods> pods_;
  absl::Time changed_;
};

void ReportBatchStatus(const v1::GetJobResponse& response, Json& status) {
  const v1::Origin& origin = response.spec().origin();
  if (origin.api_version() == "batch/v1") status = BatchStatus(response).OfJob();
  if (origin.kind() == "JobSet") status = BatchStatus(response).OfJobSet();
  // The Kubernetes API makes the status of every pod itself.
  if (origin.kind() == "Pod") status = Json::object();
}

}  // namespace

Plugin BatchStatusPlugin() { return {.name = "batch-status", .status = ReportBatchStatus}; }

}  // namespace drover::plugins
