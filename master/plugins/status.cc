// Reports the status of Kubeflow's and Volcano's jobs in the format of their kind. No history of
// conditions is stored: it is derived from the job's times.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/time.h"
#include "master/plugins/plugin.h"
#include "master/plugins/pod_labels.h"

namespace drover::plugins {
namespace {

std::string Rfc3339(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

struct PodCounts {
  int started() const { return running + succeeded + failed; }

  int all = 0;
  // Without a node, and with one.
  int waiting = 0;
  int starting = 0;
  int running = 0;
  int ready = 0;
  int succeeded = 0;
  int failed = 0;
  int stopped = 0;
  int restarts = 0;
};

void CountPod(const v1::Task& task, PodCounts& counts) {
  const auto is = [&](v1::TaskState state) { return task.state() == state ? 1 : 0; };
  counts.all += 1 - is(v1::TASK_STATE_REMOVED);
  counts.restarts += task.restarts();
  counts.waiting += is(v1::TASK_STATE_PENDING);
  counts.starting += is(v1::TASK_STATE_STARTING);
  counts.running += is(v1::TASK_STATE_RUNNING);
  counts.ready += task.unready() ? 0 : is(v1::TASK_STATE_RUNNING);
  counts.succeeded += is(v1::TASK_STATE_SUCCEEDED);
  counts.failed += is(v1::TASK_STATE_FAILED);
  counts.stopped += is(v1::TASK_STATE_STOPPED);
}

// What the statuses of all kinds are made from.
struct JobFacts {
  explicit JobFacts(const v1::GetJobResponse& response)
      : job(response.job()),
        spec(response.spec()),
        by_role(spec.roles_size()),
        created(FromProto(job.create_time())),
        changed(std::max(created, FromProto(job.run_start_time()))) {
    for (const v1::Task& task : job.tasks()) {
      CountPod(task, pods);
      CountPod(task, by_role[task.role()]);
    }
    if (job.has_start_time()) run_started = FromProto(job.run_start_time());
    for (const v1::Attempt& attempt : response.attempts())
      changed = std::max(changed, FromProto(attempt.end_time()));
    // A job gets a queue time when it has been held back, by a pause or by its dependencies. That
    // time is set back by how long the job has run.
    if (job.has_queue_time() && spec.after().empty()) {
      resumed = job.phase() == v1::PHASE_QUEUED
                    ? FromProto(job.queue_time()) + FromProto(job.time_run())
                    : run_started.value_or(changed);
      changed = std::max(changed, *resumed);
    }
    if (job.has_end_time()) changed = FromProto(job.end_time());
  }

  bool is_suspended() const {
    return job.phase() == v1::PHASE_PAUSING || job.phase() == v1::PHASE_PAUSED;
  }
  bool has_completed() const { return job.phase() == v1::PHASE_COMPLETED; }
  // Kubeflow has no word for a job that was canceled.
  bool has_failed() const {
    return job.phase() == v1::PHASE_FAILING || job.phase() == v1::PHASE_FAILED ||
           job.phase() == v1::PHASE_CANCELING || job.phase() == v1::PHASE_CANCELED;
  }
  // Whether tasks that have run are to run again, other than after a pause.
  bool runs_again() const {
    return job.has_start_time() && !job.reason().starts_with("resumed by") &&
           (job.phase() != v1::PHASE_RUNNING || job.has_not_before() ||
            std::any_of(job.tasks().begin(), job.tasks().end(),
                        [](const v1::Task& task) { return task.attempts() > 1; }));
  }
  // Returns a condition's message, which gives the job's own reason if it has one.
  std::string Describe(const char* state, bool with_reason = false) const {
    return absl::StrCat(spec.origin().kind(), " ", spec.name(), " ", state,
                        with_reason && !job.reason().empty() ? ": " + job.reason() : "");
  }

  const v1::Job& job;
  const v1::JobSpec& spec;
  PodCounts pods;
  std::vector<PodCounts> by_role;
  absl::Time created;
  // The last that is known to have happened, which stands for when the job entered its phase.
  absl::Time changed;
  std::optional<absl::Time> run_started;
  std::optional<absl::Time> resumed;
};

// A job of kubeflow.org runs once the role that leads it does.
bool LeaderHasStarted(const JobFacts& facts) {
  // The workers come after any master.
  for (int role = 0; role < facts.spec.roles_size(); ++role) {
    const std::string& name = facts.spec.roles(role).name();
    if ((IsMasterRole(name) || name == "worker") && facts.by_role[role].all > 0)
      return facts.by_role[role].started() > 0;
  }
  return facts.pods.started() > 0;
}

// The last condition is the job's state, and Running and Restarting replace each other.
Json KubeflowConditions(const JobFacts& facts) {
  Json conditions = Json::array();
  const auto add = [&](const char* type, bool holds, const char* reason, const std::string& message,
                       absl::Time time) {
    conditions.push_back({{"type", type},
                          {"status", holds ? "True" : "False"},
                          {"reason", facts.spec.origin().kind() + reason},
                          {"message", message},
                          {"lastUpdateTime", Rfc3339(time)},
                          {"lastTransitionTime", Rfc3339(time)}});
  };
  const v1::Phase phase = facts.job.phase();
  const bool ended = facts.has_completed() || facts.has_failed();
  const bool running =
      phase == v1::PHASE_COMPLETING || (phase == v1::PHASE_RUNNING && LeaderHasStarted(facts));
  const bool restarting = !running && !ended && !facts.is_suspended() && facts.runs_again();
  add("Created", true, "Created", facts.Describe("is created"), facts.created);
  if (facts.run_started && !running && !ended && !restarting &&
      (facts.is_suspended() || facts.job.has_time_run()))
    add("Running", false, "Suspended", facts.Describe("is suspended"), facts.changed);
  if (facts.is_suspended()) {
    add("Suspended", true, "Suspended", facts.Describe("is suspended", true), facts.changed);
    return conditions;
  }
  if (facts.resumed)
    add("Suspended", false, "Resumed", facts.Describe("is resumed"), *facts.resumed);
  if (running || (ended && facts.run_started))
    add("Running", running, "Running", facts.Describe("is running"),
        facts.run_started.value_or(facts.changed));
  if (restarting)
    add("Restarting", true, "Restarting", facts.Describe("is restarting", true), facts.changed);
  if (facts.has_completed())
    add("Succeeded", true, "Succeeded", facts.Describe("has completed"), facts.changed);
  if (facts.has_failed())
    add("Failed", true, "Failed", facts.Describe("has failed", true), facts.changed);
  return conditions;
}

void ReportKubeflowStatus(const JobFacts& facts, Json& status) {
  const v1::Origin& origin = facts.spec.origin();
  status["conditions"] = KubeflowConditions(facts);
  status["replicaStatuses"] = Json::object();
  for (int role = 0; role < facts.spec.roles_size(); ++role) {
    const std::string& name = facts.spec.roles(role).name();
    if (name == "tensorboard") continue;
    PodCounts pods = facts.by_role[role];
    // The training operator counts the pods that still ran when the job succeeded as successes.
    if (facts.has_completed() && origin.api_version() != "kubeflow.org/v2beta1")
      pods.succeeded += pods.stopped + std::exchange(pods.running, 0);
    std::string type = name == "ps" ? "PS" : name;
    type[0] = absl::ascii_toupper(type[0]);
    Json& replicas = status["replicaStatuses"][type] = {
        {"active", pods.running}, {"succeeded", pods.succeeded}, {"failed", pods.failed}};
    replicas["selector"] =
        absl::StrCat(kJobNameLabel, "=", facts.spec.name(), ",", kReplicaTypeLabel, "=", name);
  }
  if (facts.job.has_start_time()) status["startTime"] = Rfc3339(FromProto(facts.job.start_time()));
  if (facts.job.has_end_time()) status["completionTime"] = Rfc3339(facts.changed);
}

Json TrainJobConditions(const JobFacts& facts) {
  Json conditions = Json::array();
  const auto add = [&](const char* type, bool holds, const char* reason, const std::string& message,
                       absl::Time time) {
    conditions.push_back({{"type", type},
                          {"status", holds ? "True" : "False"},
                          {"reason", reason},
                          {"message", message},
                          {"lastTransitionTime", Rfc3339(time)}});
  };
  if (facts.is_suspended()) {
    add("Suspended", true, "Suspended", facts.Describe("is suspended", true), facts.changed);
  } else if (facts.resumed) {
    add("Suspended", false, "Resumed", facts.Describe("is resumed"), *facts.resumed);
  }
  if (facts.has_completed())
    add("Complete", true, "AllJobsCompleted", facts.Describe("has completed"), facts.changed);
  if (facts.has_failed())
    add("Failed", true, facts.job.deadline_passed() ? "DeadlineExceeded" : "FailedJobs",
        facts.Describe("has failed", true), facts.changed);
  return conditions;
}

// `jobsStatus` counts a JobSet's jobs, and not their pods. Each of them is a role, which is called
// NAME or NAME_N after its replicated job.
void ReportTrainJobStatus(const JobFacts& facts, Json& status) {
  status["conditions"] = TrainJobConditions(facts);
  Json& steps = status["jobsStatus"] = Json::array();
  for (int role = 0; role < facts.spec.roles_size(); ++role) {
    const std::string& role_name = facts.spec.roles(role).name();
    const std::string name = role_name.substr(0, role_name.find('_'));
    if (steps.empty() || steps.back()["name"] != name) steps.push_back({{"name", name}});
    const auto count = [&](const char* key, bool holds) {
      steps.back()[key] = steps.back().value(key, 0) + (holds ? 1 : 0);
    };
    const PodCounts& pods = facts.by_role[role];
    const bool succeeded = pods.succeeded == pods.all;
    count("active", pods.starting + pods.running > 0);
    count("ready", !succeeded && pods.ready + pods.succeeded == pods.all);
    count("succeeded", succeeded);
    const int limit = facts.spec.roles(role).failure_limit();
    count("failed",
          facts.has_failed() && (pods.failed > 0 || (limit > 0 && pods.restarts >= limit)));
    count("suspended", facts.is_suspended() && !succeeded);
  }
}

const char* VolcanoPhaseOf(const JobFacts& facts, int minimum) {
  switch (facts.job.phase()) {
    case v1::PHASE_RUNNING:
      return facts.pods.starting > 0 && facts.pods.started() < minimum ? "Pending" : "Running";
    case v1::PHASE_RESTARTING:
      return "Restarting";
    case v1::PHASE_PAUSING:
      return "Aborting";
    case v1::PHASE_PAUSED:
      return "Aborted";
    case v1::PHASE_COMPLETING:
      return "Completing";
    case v1::PHASE_COMPLETED:
      return "Completed";
    case v1::PHASE_FAILING:
    case v1::PHASE_FAILED:
      return "Failed";
    case v1::PHASE_CANCELING:
      return "Terminating";
    case v1::PHASE_CANCELED:
      return "Terminated";
    default:
      return "Pending";
  }
}

// Each phase that the job has been in is listed once, in the order in which it last entered them.
Json VolcanoConditions(const JobFacts& facts, const std::string& phase) {
  Json conditions = Json::array();
  const auto add = [&](const std::string& entered, absl::Time time) {
    conditions.push_back({{"status", entered}, {"lastTransitionTime", Rfc3339(time)}});
  };
  if (phase != "Pending") add("Pending", facts.created);
  if (phase != "Running" && facts.run_started && (phase != "Pending" || facts.job.has_time_run()))
    add("Running", *facts.run_started);
  add(phase, phase == "Running" ? facts.run_started.value_or(facts.changed)
             : phase == "Pending" && !facts.job.has_time_run() ? facts.created
                                                               : facts.changed);
  return conditions;
}

void ReportVolcanoStatus(const JobFacts& facts, Json& status) {
  // An aborted job's tasks wait to run again, while Volcano has no pods for them.
  const auto pending = [&](const PodCounts& pods) {
    return pods.starting + (facts.is_suspended() ? 0 : pods.waiting);
  };
  int minimum = 0;
  for (int role = 0; role < facts.spec.roles_size(); ++role) {
    minimum += facts.spec.roles(role).min_replicas();
    const PodCounts& pods = facts.by_role[role];
    for (const auto& [phase, count] : {std::pair("Pending", pending(pods)),
                                       {"Running", pods.running},
                                       {"Succeeded", pods.succeeded},
                                       {"Failed", pods.failed}}) {
      if (count > 0)
        status["taskStatusCount"][facts.spec.roles(role).name()]["phase"][phase] = count;
    }
  }
  const std::string phase = VolcanoPhaseOf(facts, minimum);
  const Json conditions = VolcanoConditions(facts, phase);
  status.update({{"state",
                  {{"phase", phase},
                   {"message", facts.job.reason()},
                   {"lastTransitionTime", conditions.back()["lastTransitionTime"]}}},
                 {"conditions", conditions},
                 {"minAvailable", minimum},
                 {"retryCount", facts.job.restarts()},
                 {"pending", pending(facts.pods)},
                 {"running", facts.pods.running},
                 {"succeeded", facts.pods.succeeded},
                 {"failed", facts.pods.failed}});
  if (facts.job.has_end_time())
    status["runningDuration"] =
        absl::FormatDuration(absl::Trunc(facts.changed - facts.created, absl::Seconds(1)));
}

void ReportStatus(const v1::GetJobResponse& response, Json& status) {
  const std::string& version = response.spec().origin().api_version();
  if (version.starts_with("kubeflow.org/")) ReportKubeflowStatus(JobFacts(response), status);
  if (version.starts_with("trainer.kubeflow.org/"))
    ReportTrainJobStatus(JobFacts(response), status);
  if (version.starts_with("batch.volcano.sh/")) ReportVolcanoStatus(JobFacts(response), status);
}

}  // namespace

Plugin StatusPlugin() { return {.name = "status", .status = ReportStatus}; }

}  // namespace drover::plugins
