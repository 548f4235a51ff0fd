// drover export: a pool's agents and history, as a trace for drover simulate.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "cli/commands/shared.h"
#include "cli/output/json_output.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/config/csv.h"
#include "common/model/dependency.h"

namespace drover::cli {
namespace {

// Returns one field in protobuf's JSON, or an empty string if it is not set.
std::string JsonCell(const google::protobuf::Message& message, const char* field) {
  std::string text;
  std::ignore = google::protobuf::util::MessageToJsonString(message, &text);
  const nlohmann::json fields = nlohmann::json::parse(text);
  return fields.contains(field) ? fields[field].dump() : "";
}

std::string MibCell(int64_t bytes) {
  return absl::StrFormat("%.15g", static_cast<double>(bytes) / limits::kMiB);
}
std::string SecondsCell(absl::Duration duration) {
  return absl::StrFormat("%.3f", absl::ToDoubleSeconds(duration));
}

std::string NodeLine(const v1::AgentInfo& info) {
  std::vector<std::string> models;
  for (const v1::Device& device : info.devices()) models.push_back(device.model());
  if (std::ranges::adjacent_find(models, std::not_equal_to()) == models.end()) models.resize(1);
  return CsvLine({info.name(), absl::StrCat(info.cpu_millis()), MibCell(info.memory_bytes()),
                  absl::StrCat(info.devices_size()), absl::StrJoin(models, "|"),
                  JsonCell(info, "labels"), JsonCell(info, "taints"), JsonCell(info, "resources")});
}

class HistoryWriter {
 public:
  // Jobs come in order of identifier.
  void Add(const v1::GetJobResponse& entry) {
    const v1::Job& job = entry.job();
    const v1::JobSpec& spec = entry.spec();
    if (entry.attempts().empty()) {
      ++never_started_;
      return;
    }
    const std::string name = Reference(JobId{job.id()}).ToString();
    const std::string experiment =
        job.has_trial() ? Reference(ExperimentId{job.trial().experiment_id()}).ToString() : "";
    // The simulator knows no dependencies, so a job arrives once they have ended.
    absl::Time arrival = FromProto(job.create_time());
    for (const std::string& other : spec.after())
      arrival = std::max(arrival, ends_[Dependency::Parse(other)->TargetName()]);
    const absl::Time start = FromProto(entry.attempts(0).create_time());
    absl::Time end = start;
    absl::Duration held;
    absl::Duration longest_stop;
    for (const v1::Attempt& attempt : entry.attempts()) {
      const absl::Time until =
          std::max(end, attempt.has_end_time() ? FromProto(attempt.end_time()) : now_);
      held +=
          std::max(until - std::max(end, FromProto(attempt.create_time())), absl::ZeroDuration());
      end = until;
      if (attempt.stop_reason().starts_with("preempted")) {
        longest_stop = std::max(
            longest_stop, until - FromProto(attempt.kill_time()) + FromProto(spec.grace_period()));
      }
    }
    ends_[name] = end;
    ends_[experiment] = std::max(ends_[experiment], end);
    if (job.has_array_index()) {
      absl::Time& array_end = ends_[ArrayReference(JobId{ArrayOf(job)})];
      array_end = std::max(array_end, end);
    }

    for (const v1::Role& role : spec.roles()) {
      const v1::Resources& resources = role.resources();
      text_ += CsvLine({absl::StrCat(name, "/", role.name()),
                        absl::StrCat(resources.cpu_millis()),
                        MibCell(resources.memory_bytes()),
                        absl::StrCat(std::ceil(resources.slots())),
                        absl::StrCat(std::llround(1000 * std::min(resources.slots(), 1.0))),
                        SecondsCell(arrival - absl::UnixEpoch()),
                        SecondsCell(start - absl::UnixEpoch()),
                        SecondsCell(start + held - absl::UnixEpoch()),
                        name,
                        absl::StrCat(role.replicas()),
                        role.may_span() ? "true" : "false",
                        job.owner(),
                        job.queue(),
                        experiment,
                        absl::StrCat(job.priority()),
                        absl::StrCat(job.weight()),
                        spec.preemptible() ? "true" : "false",
                        spec.has_time_limit() ? SecondsCell(FromProto(spec.time_limit())) : "",
                        SecondsCell(longest_stop),
                        JsonCell(role, "placement"),
                        JsonCell(resources, "named")});
    }
    ++written_;
  }

  const std::string& text() const { return text_; }
  int64_t written() const { return written_; }
  int64_t never_started() const { return never_started_; }

 private:
  absl::Time now_ = absl::Now();
  std::map<std::string, absl::Time> ends_;
  int64_t written_ = 0;
  int64_t never_started_ = 0;
  std::string text_ = CsvLine(
      {"name",           "cpu_milli",     "memory_mib", "num_gpu",  "gpu_milli",   "creation_time",
       "scheduled_time", "deletion_time", "job",        "replicas", "may_span",    "user",
       "queue",          "experiment",    "priority",   "weight",   "preemptible", "time_limit",
       "stop_time",      "placement",     "resources"});
};

absl::StatusOr<std::string> ExportedPool(Client& client, const std::string& requested) {
  ASSIGN_OR_RETURN(const v1::ListPoolsResponse response, client.Call(&Client::Stub::ListPools, {}));
  for (const v1::Pool& pool : response.pools()) {
    if (requested.empty() ? pool.default_compute() : pool.name() == requested) return pool.name();
  }
  return Invalid("there is no pool ", Quote(requested), "; name one with --pool");
}

}  // namespace

Outcome Export(const Globals& globals, const ExportOptions& options) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  v1::ListAgentsRequest agents;
  ASSIGN_OR_RETURN(*agents.mutable_pool(), ExportedPool(*client, options.pool));
  std::string nodes =
      CsvLine({"sn", "cpu_milli", "memory_mib", "gpu", "model", "labels", "taints", "resources"});
  int64_t node_count = 0;
  RETURN_IF_ERROR(client->ForEachPage(&Client::Stub::ListAgents, agents,
                                      [&](const v1::ListAgentsResponse& page) {
                                        for (const v1::Agent& agent : page.agents()) {
                                          if (agent.state() == v1::AGENT_STATE_LOST) continue;
                                          nodes += NodeLine(agent.info());
                                          ++node_count;
                                        }
                                      }));
  v1::ListHistoryRequest jobs;
  jobs.mutable_filter()->set_pool(agents.pool());
  HistoryWriter history;
  RETURN_IF_ERROR(client->ForEachPage(&Client::Stub::ListHistory, jobs,
                                      [&](const v1::ListHistoryResponse& page) {
                                        for (const v1::GetJobResponse& entry : page.jobs())
                                          history.Add(entry);
                                      }));
  RETURN_IF_ERROR(WriteOutputFile(options.nodes, nodes));
  RETURN_IF_ERROR(WriteOutputFile(options.tasks, history.text()));
  if (globals.json()) {
    PrintJson({{"nodes", node_count},
               {"jobs", history.written()},
               {"never_started", history.never_started()}});
  } else {
    std::cout << "wrote " << Count(node_count, "node") << " and " << Count(history.written(), "job")
              << ", leaving out " << history.never_started() << " that never started\n";
  }
  return 0;
}

}  // namespace drover::cli
