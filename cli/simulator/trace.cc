#include "cli/simulator/trace.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/util/json_util.h>

#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/config/csv.h"
#include "common/model/placement.h"
#include "master/core/queues/constraints.h"
#include "master/core/queues/quota.h"
#include "master/core/queues/shapes.h"
#include "master/formats/specs/job_spec.h"

namespace drover::simulator {
namespace {

constexpr int64_t kMaxCpuMillis = 1'000'000'000;
constexpr int64_t kMaxMib = limits::kGiB / 4;
// Enough for any task, and little enough to add up over all nodes.
constexpr double kUnstatedMib = 1 << 24;
constexpr double kMaxSeconds = 1e11;
// The `qos` value that means best effort in the published traces.
constexpr char kBestEffort[] = "BE";
constexpr int kBestEffortPriority = 80;

// The cell is one field of `message`, as the API writes it in JSON.
void MergeField(const CsvRow& row, const std::string& column, const std::string& field,
                google::protobuf::Message& message) {
  if (row.Text(column).empty()) return;
  const std::unique_ptr<google::protobuf::Message> part(message.New());
  const auto parsed = google::protobuf::util::JsonStringToMessage(
      absl::StrCat("{\"", field, "\":", row.Text(column), "}"), part.get());
  if (!parsed.ok())
    return row.Error(column,
                     "is not valid JSON for this column: " + Quote(std::string(parsed.message())));
  message.MergeFrom(*part);
}

void CheckResources(const CsvRow& row,
                    const google::protobuf::Map<std::string, int64_t>& resources) {
  for (const auto& [name, amount] : resources) {
    if (const absl::Status valid = CheckNamedResource(name, amount); !valid.ok())
      row.Error("resources", valid.message());
  }
}

void CheckPlacement(const CsvRow& row, v1::Placement& placement) {
  auto& constraints = *placement.mutable_constraints();
  const auto selecting = std::remove_if(constraints.begin(), constraints.end(),
                                        std::mem_fn(&v1::Constraint::has_selector));
  if (selecting != constraints.end())
    row.Warn("placement", "a constraint with a selector is left out, since a trace has no labels");
  constraints.erase(selecting, constraints.end());
  v1::JobSpec spec;
  *spec.add_roles()->mutable_placement() = placement;
  // The other roles are in other rows.
  for (v1::Constraint& constraint :
       *spec.mutable_roles(0)->mutable_placement()->mutable_constraints())
    constraint.clear_roles();
  spec.mutable_roles(0)->mutable_container()->add_command("true");
  if (const absl::Status valid = formats::NormalizeJobSpec(spec); !valid.ok())
    row.Error("placement", valid.message());
}

std::optional<v1::Role> ReadRole(const CsvRow& row, const Diagnostics& diagnostics) {
  const size_t errors = diagnostics.error_count();
  const int64_t gpus = row.Integer("num_gpu", limits::kSlots).value_or(0);
  const int64_t share =
      row.Integer("gpu_milli", scheduler::kWholeSlot).value_or(scheduler::kWholeSlot);
  if (gpus == 1 && share == 0) row.Error("gpu_milli", "must be above 0 for a task with a GPU");
  if (gpus != 1 && share % scheduler::kWholeSlot != 0)
    row.Error("gpu_milli", "can be a part of a GPU only if num_gpu is 1");
  v1::Role role;
  v1::Resources& resources = *role.mutable_resources();
  resources.set_slots(gpus == 1 ? static_cast<double>(share) / scheduler::kWholeSlot
                                : static_cast<double>(gpus));
  resources.set_cpu_millis(row.Integer("cpu_milli", kMaxCpuMillis).value_or(0));
  resources.set_memory_bytes(
      std::llround(row.Number("memory_mib", kMaxMib).value_or(0) * limits::kMiB));
  MergeField(row, "resources", "named", resources);
  CheckResources(row, resources.named());
  MergeField(row, "placement", "placement", role);
  if (role.has_placement()) CheckPlacement(row, *role.mutable_placement());
  for (const absl::string_view model :
       absl::StrSplit(row.Text("gpu_spec"), '|', absl::SkipWhitespace())) {
    role.mutable_placement()->add_gpu_models(std::string(absl::StripAsciiWhitespace(model)));
  }
  const int64_t replicas = row.Integer("replicas", limits::kTasksPerJob).value_or(1);
  if (replicas == 0) row.Error("replicas", "must be at least 1");
  if (diagnostics.error_count() > errors) return std::nullopt;
  role.set_replicas(static_cast<int>(replicas));
  // An export names a row after its job and its role.
  role.set_name(row.Text("name").substr(row.Text("name").rfind('/') + 1));
  role.set_may_span(row.Boolean("may_span").value_or(false));
  return role;
}

scheduler::Demand DemandOf(const v1::JobSpec& spec) {
  core::DemandBuilder demand(spec);
  for (int role = 0; role < spec.roles_size(); ++role) {
    for (int replica = 0; replica < spec.roles(role).replicas(); ++replica)
      demand.AddTask(role, replica);
  }
  return std::move(demand).Build();
}

void ReadSchedulingFields(const CsvRow& row, TraceJob& job) {
  job.user = row.Text("user");
  job.queue = row.Text("queue").empty() ? scheduler::kDefaultQueue : row.Text("queue");
  job.experiment = row.Text("experiment");
  const bool best_effort = absl::EqualsIgnoreCase(row.Text("qos"), kBestEffort);
  if (best_effort) job.priority = kBestEffortPriority;
  if (const auto priority = row.Integer("priority", 99)) job.priority = *priority;
  job.weight = row.Number("weight", 1e9).value_or(1);
  if (job.weight < 1e-9) row.Error("weight", "must be above 0");
  job.preemptible = row.Boolean("preemptible").value_or(best_effort);
  if (const auto limit = row.Number("time_limit", kMaxSeconds))
    job.time_limit = absl::Seconds(*limit);
  job.grace = absl::Seconds(row.Number("stop_time", kMaxSeconds).value_or(0));
}

void ReadTimes(const CsvRow& row, TraceJob& job) {
  const std::optional<double> created = row.Number("creation_time", kMaxSeconds);
  const std::optional<double> deleted = row.Number("deletion_time", kMaxSeconds);
  const std::optional<double> scheduled = row.Number("scheduled_time", kMaxSeconds);
  if (!created || !deleted) return;
  job.arrival = absl::UnixEpoch() + absl::Seconds(*created);
  job.length = absl::Seconds(*deleted - scheduled.value_or(*created));
  if (job.length < absl::ZeroDuration()) row.Error("deletion_time", "is before the task's start");
}

}  // namespace

int64_t TraceJob::slot_millis() const {
  int64_t sum = 0;
  for (const scheduler::TaskShape& shape : demand.shapes)
    sum += shape.need.slot_millis * shape.count;
  return sum;
}

int64_t Trace::slot_millis() const {
  int64_t sum = 0;
  for (const v1::AgentInfo& node : nodes) sum += node.devices_size() * scheduler::kWholeSlot;
  return sum;
}

std::vector<v1::AgentInfo> ReadNodes(absl::string_view text, const std::string& file_name,
                                     Diagnostics& diagnostics) {
  std::vector<v1::AgentInfo> nodes;
  absl::flat_hash_set<std::string> names;
  const CsvLayout layout = {
      {"gpu"}, {"sn", "cpu_milli", "memory_mib", "model", "labels", "taints", "resources"}};
  ReadCsv(text, file_name, layout, diagnostics, [&](const CsvRow& row) {
    if (nodes.size() == limits::kTraceNodes)
      return row.Error("", absl::StrCat("the limit is ", limits::kTraceNodes, " nodes"));
    v1::AgentInfo& node = nodes.emplace_back();
    node.set_name(row.Text("sn").empty() ? absl::StrCat("node-", nodes.size()) : row.Text("sn"));
    if (!names.insert(node.name()).second) row.Error("sn", Quote(node.name()) + " is there twice");
    node.add_runtimes("process");
    node.set_cpu_millis(row.Integer("cpu_milli", kMaxCpuMillis).value_or(kMaxCpuMillis));
    node.set_memory_bytes(
        std::llround(row.Number("memory_mib", kMaxMib).value_or(kUnstatedMib) * limits::kMiB));
    const int64_t gpus = row.Integer("gpu", limits::kSlotsPerAgent).value_or(0);
    const std::vector<std::string> models = absl::StrSplit(row.Text("model"), '|');
    if (models.size() > 1 && std::ssize(models) != gpus)
      return row.Error("model", "must name one model, or one for each GPU");
    for (int64_t slot = 0; slot < gpus; ++slot) {
      v1::Device& device = *node.add_devices();
      device.set_kind("cuda");
      device.set_model(models[slot % models.size()]);
    }
    for (const char* field : {"labels", "taints", "resources"}) MergeField(row, field, field, node);
    CheckResources(row, node.resources());
  });
  return nodes;
}

std::vector<TraceJob> ReadJobs(absl::string_view text, const std::string& file_name, bool timed,
                               Diagnostics& diagnostics) {
  CsvLayout layout = {
      {"num_gpu"},
      {"name",      "cpu_milli",      "memory_mib", "gpu_milli", "gpu_spec",    "qos",
       "pod_phase", "scheduled_time", "job",        "replicas",  "may_span",    "user",
       "queue",     "experiment",     "priority",   "weight",    "preemptible", "time_limit",
       "stop_time", "placement",      "resources"}};
  for (const char* column : {"creation_time", "deletion_time"})
    (timed ? layout.required : layout.optional).emplace_back(column);
  std::vector<TraceJob> jobs;
  // The roles of each gang, and its place among the jobs.
  absl::flat_hash_map<std::string, std::pair<v1::JobSpec, size_t>> gangs;
  ReadCsv(text, file_name, layout, diagnostics, [&](const CsvRow& row) {
    if (jobs.size() == limits::kTraceJobs)
      return row.Error("", absl::StrCat("the limit is ", limits::kTraceJobs, " jobs"));
    std::optional<v1::Role> role = ReadRole(row, diagnostics);
    const std::string& gang = row.Text("job");
    TraceJob job = {.name = gang.empty() ? row.Text("name") : gang};
    if (job.name.empty()) job.name = absl::StrCat("task-", jobs.size() + 1);
    ReadSchedulingFields(row, job);
    ReadTimes(row, job);
    if (!role) return;
    v1::JobSpec alone;
    v1::JobSpec& spec =
        gang.empty() ? alone : gangs.try_emplace(gang, alone, jobs.size()).first->second.first;
    if (spec.roles_size() == limits::kRoles)
      return row.Error("job", absl::StrCat("the limit is ", limits::kRoles, " rows"));
    const v1::Role& added = *spec.add_roles() = *std::move(role);
    if ((added.may_span() || spec.roles(0).may_span()) &&
        (spec.roles_size() > 1 || added.replicas() > 1))
      row.Error("may_span", "is only for a job with one task");
    if (gang.empty()) job.demand = DemandOf(spec);
    if (spec.roles_size() == 1) jobs.push_back(std::move(job));
  });
  for (const auto& [name, gang] : gangs) jobs[gang.second].demand = DemandOf(gang.first);
  return jobs;
}

std::unique_ptr<scheduler::Scheduler> MakeScheduler(const Trace& trace,
                                                    const core::PoolSettings& pool) {
  auto result = std::make_unique<scheduler::Scheduler>(pool.scheduler);
  for (size_t i = 0; i < trace.nodes.size(); ++i) {
    result->SetNode(scheduler::NodeId(i),
                    core::NodeSpecOfInfo(trace.nodes[i], pool.max_aux_per_agent));
  }
  absl::flat_hash_set<std::string> queues = {scheduler::kDefaultQueue};
  for (const v1::Queue& queue : pool.queues) {
    result->SetQueue(queue.name(), queue.parent(), core::QuotaOf(queue));
    queues.insert(queue.name());
  }
  for (const TraceJob& job : trace.jobs) {
    if (queues.insert(job.queue).second) result->SetQueue(job.queue, "", {});
  }
  return result;
}

}  // namespace drover::simulator
