// Reports a job's status in the format of its manifest's kind.

#include <absl/strings/ascii.h>
#include <absl/time/time.h>

#include <string>

#include "common/base/time.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

struct PhaseNames {
  const char* kubeflow;
  const char* volcano;
  // Empty where a TrainJob has no condition.
  const char* trainer;
};

PhaseNames PhaseNamesOf(const v1::Job& job) {
  switch (job.phase()) {
    case v1::PHASE_RUNNING:
      return {"Running", "Running", ""};
    case v1::PHASE_RESTARTING:
      return {"Restarting", "Restarting", ""};
    case v1::PHASE_PAUSING:
      return {"Suspended", "Aborting", "Suspended"};
    case v1::PHASE_PAUSED:
      return {"Suspended", "Aborted", "Suspended"};
    case v1::PHASE_COMPLETING:
      return {"Running", "Completing", ""};
    case v1::PHASE_COMPLETED:
      return {"Succeeded", "Completed", "Complete"};
    case v1::PHASE_FAILING:
    case v1::PHASE_FAILED:
      return {"Failed", "Failed", "Failed"};
    case v1::PHASE_CANCELING:
      return {"Failed", "Terminating", "Failed"};
    case v1::PHASE_CANCELED:
      return {"Failed", "Terminated", "Failed"};
    default:
      return {job.has_not_before() ? "Restarting" : "Created", "Pending", ""};
  }
}

struct PodCounts {
  int pending = 0;
  int running = 0;
  int ready = 0;
  int succeeded = 0;
  int failed = 0;
};

// Counts the tasks of the role with this index, or of all roles for -1.
PodCounts CountByState(const v1::Job& job, int role) {
  PodCounts counts;
  for (const v1::Task& task : job.tasks()) {
    if (role >= 0 && task.role() != role) continue;
    const auto is = [&](v1::TaskState state) { return task.state() == state ? 1 : 0; };
    counts.pending += is(v1::TASK_STATE_PENDING) + is(v1::TASK_STATE_STARTING);
    counts.running += is(v1::TASK_STATE_RUNNING);
    counts.ready += task.unready() ? 0 : is(v1::TASK_STATE_RUNNING);
    counts.succeeded += is(v1::TASK_STATE_SUCCEEDED);
    counts.failed += is(v1::TASK_STATE_FAILED);
  }
  return counts;
}

Json ConditionsOf(const std::string& type, const v1::Job& job) {
  if (type.empty()) return Json::array();
  return Json::array({{{"type", type}, {"status", "True"}, {"message", job.reason()}}});
}

void ReportStatus(const v1::GetJobResponse& response, Json& status) {
  const v1::Job& job = response.job();
  const std::string& kind = response.spec().origin().kind();
  const PhaseNames phase_names = PhaseNamesOf(job);
  int minimum = 0;
  for (int i = 0; i < response.spec().roles_size(); ++i) {
    std::string name = response.spec().roles(i).name();
    minimum += response.spec().roles(i).min_replicas();
    const PodCounts pods = CountByState(job, i);
    if (kind == "Job") {
      status["taskStatusCount"][name]["phase"] = {{"Pending", pods.pending},
                                                  {"Running", pods.running},
                                                  {"Succeeded", pods.succeeded},
                                                  {"Failed", pods.failed}};
    } else if (kind == "TrainJob") {
      status["jobsStatus"].push_back({{"name", name},
                                      {"active", pods.running},
                                      {"ready", pods.ready},
                                      {"succeeded", pods.succeeded},
                                      {"failed", pods.failed}});
    } else {
      name[0] = absl::ascii_toupper(name[0]);
      status["replicaStatuses"][name == "Ps" ? "PS" : name] = {
          {"active", pods.running}, {"succeeded", pods.succeeded}, {"failed", pods.failed}};
    }
  }
  if (kind == "Job") {
    const PodCounts pods = CountByState(job, -1);
    return status.update({{"state", {{"phase", phase_names.volcano}, {"message", job.reason()}}},
                          {"minAvailable", minimum},
                          {"retryCount", job.restarts()},
                          {"pending", pods.pending},
                          {"running", pods.running},
                          {"succeeded", pods.succeeded},
                          {"failed", pods.failed}});
  }
  status["conditions"] =
      ConditionsOf(kind == "TrainJob" ? phase_names.trainer : phase_names.kubeflow, job);
  const auto stamp = [](const google::protobuf::Timestamp& time) {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", FromProto(time), absl::UTCTimeZone());
  };
  if (kind != "TrainJob" && job.has_start_time()) status["startTime"] = stamp(job.start_time());
  if (kind != "TrainJob" && job.has_end_time()) status["completionTime"] = stamp(job.end_time());
}

}  // namespace

Plugin StatusPlugin() { return {.name = "status", .status = ReportStatus}; }

}  // namespace drover::plugins
