#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/reference.h"
#include "master/store/table.h"

namespace drover::store {
namespace {

using core::Records;

constexpr auto kMapKey = [](const auto& key, const auto& /*record*/) { return key; };
constexpr auto kFirstName = [](const auto& key, const auto& /*record*/) { return key.first; };
constexpr auto kSecondName = [](const auto& key, const auto& /*record*/) { return key.second; };
constexpr auto kWholeRecord = [](const auto& record) -> const auto& { return record; };
constexpr auto kPhase = [](const auto& record) { return PhaseName(record.phase()); };

int64_t Micros(const google::protobuf::Timestamp& time) {
  return absl::ToUnixMicros(FromProto(time));
}

int64_t FileBytesOf(const v1::Job& job) {
  // A sparse file may claim any size.
  auto bytes = static_cast<double>(job.output_bytes());
  for (const v1::SavedFiles& saved : job.saved_files()) bytes += static_cast<double>(saved.bytes());
  return std::llround(std::min(bytes, 1e18));
}

std::string LabelsOf(const v1::JobSpec& spec) {
  return nlohmann::json(std::vector<std::string>(spec.labels().begin(), spec.labels().end()))
      .dump();
}

AnyTable JobsTable() {
  using v1::Job;
  return Table("jobs", &Records::jobs)
      .Frequent()
      .Key("id", &Job::id)
      .Immutable("experiment_id", [](const Job& job) { return job.trial().experiment_id(); })
      .Immutable("owner", &Job::owner)
      .Immutable("workspace", &Job::workspace)
      .Mutable("pool", &Job::pool)
      .Mutable("queue", &Job::queue)
      .Mutable("phase", kPhase)
      .Mutable("live", [](const Job& job) { return !IsFinished(job.phase()) || job.lingering(); })
      .Mutable("spec_digest", &Job::spec_digest)
      .Mutable("record", kWholeRecord)
      .Immutable("array_id", ArrayOf)
      .Immutable("trial_key", [](const Job& job) { return Blob{job.trial().key()}; })
      .Immutable("create_micros", [](const Job& job) { return Micros(job.create_time()); })
      .Mutable("start_micros", [](const Job& job) { return Micros(job.start_time()); })
      .Mutable("end_micros", [](const Job& job) { return Micros(job.end_time()); })
      .Mutable("exit_code", ExitCodeOf)
      .Computed("last_commit", kCommitNumber)
      .Computed("final_commit", absl::StrCat("CASE WHEN NOT live THEN ", kCommitNumber, " END"))
      .Mutable("file_bytes", FileBytesOf)
      .AlsoUpdate("files_dropped = false");
}

int64_t DurationMicros(const google::protobuf::Duration& duration) {
  return absl::ToInt64Microseconds(FromProto(duration));
}

int64_t StartingMicrosOf(const v1::Attempt& attempt) {
  const int64_t until =
      Micros(attempt.has_start_time() ? attempt.start_time() : attempt.end_time());
  return std::max<int64_t>(until - Micros(attempt.create_time()), 0);
}

// Returns the kind of waste that is growing, if any, and since when.
std::pair<std::string, int64_t> CurrentWasteOf(const v1::Attempt& attempt) {
  const v1::Waste& waste = attempt.waste();
  if (!attempt.has_start_time() && !attempt.has_end_time())
    return {"starting", Micros(attempt.create_time())};
  if (waste.has_stalled_since()) return {"stalled", Micros(waste.stalled_since())};
  return {waste.has_idle_since() ? "idle" : "", Micros(waste.idle_since())};
}

AnyTable AttemptsTable() {
  using v1::Attempt;
  return Table("attempts", &Records::attempts)
      .Frequent()
      .Key("id", &Attempt::id)
      .Immutable("job_id", &Attempt::job_id)
      .Immutable("agent", &Attempt::agent)
      .Immutable("owner", &Attempt::owner)
      .Immutable("pool", &Attempt::pool)
      .Immutable("queue", &Attempt::queue)
      .Immutable("slot_millis", &Attempt::slot_millis)
      .Immutable("on_gpus", &Attempt::on_gpus)
      .Immutable("start_micros",
                 [](const Attempt& attempt) { return Micros(attempt.create_time()); })
      .Mutable("end_micros", [](const Attempt& attempt) { return Micros(attempt.end_time()); })
      .Mutable("live", [](const Attempt& attempt) { return !attempt.has_exit(); })
      .Mutable(
          "may_start",
          [](const Attempt& attempt) { return attempt.given_up() && !attempt.has_start_time(); })
      .Mutable("record", kWholeRecord)
      .Mutable("log_bytes", &Attempt::log_bytes)
      .Mutable("starting_micros", StartingMicrosOf)
      .Mutable("idle_micros",
               [](const Attempt& attempt) { return DurationMicros(attempt.waste().idle()); })
      .Mutable("stalled_micros",
               [](const Attempt& attempt) { return DurationMicros(attempt.waste().stalled()); })
      .Mutable("lost_micros",
               [](const Attempt& attempt) { return DurationMicros(attempt.waste().lost()); })
      .Mutable("current_waste",
               [](const Attempt& attempt) { return CurrentWasteOf(attempt).first; })
      .Mutable("waste_since_micros",
               [](const Attempt& attempt) { return CurrentWasteOf(attempt).second; });
}

AnyTable ExperimentsTable() {
  using v1::Experiment;
  return Table("experiments", &Records::experiments)
      .Key("id", &Experiment::id)
      .Immutable("owner", &Experiment::owner)
      .Immutable("workspace", &Experiment::workspace)
      .Immutable("create_micros",
                 [](const Experiment& experiment) { return Micros(experiment.create_time()); })
      .Mutable("pool", &Experiment::pool)
      .Mutable("queue", &Experiment::queue)
      .Mutable("phase", kPhase)
      .Mutable("live", [](const Experiment& experiment) { return !IsFinished(experiment.phase()); })
      .Computed("last_commit", kCommitNumber)
      .Mutable("record", kWholeRecord);
}

AnyTable AgentsTable() {
  return Table("agents", &Records::agents)
      .Key("name", kMapKey)
      .Mutable("record", kWholeRecord)
      .DeleteIfEmpty("record");
}

AnyTable CheckpointsTable() {
  using v1::Checkpoint;
  const auto alias = [](const Checkpoint& checkpoint) {
    return IsUuid(checkpoint.location().name()) ? checkpoint.location().name() : "";
  };
  const auto complete = [](const Checkpoint& checkpoint) {
    return checkpoint.state() != v1::CHECKPOINT_STATE_INCOMPLETE;
  };
  return Table("checkpoints", &Records::checkpoints)
      .Key("id", kMapKey)
      .Immutable("job_id", &Checkpoint::job_id)
      .Immutable("experiment_id", &Checkpoint::experiment_id)
      .Immutable("alias", alias)
      .Computed("owner", "coalesce((SELECT owner FROM jobs WHERE id = job_id), '')")
      .Mutable("sequence", &Checkpoint::sequence)
      .Mutable("attempt_id", &Checkpoint::attempt_id)
      .Mutable("report_offset", &Checkpoint::report_offset)
      .Mutable("step", [](const Checkpoint& checkpoint) { return checkpoint.location().step(); })
      .Mutable("record", kWholeRecord)
      .Mutable("complete", complete)
      .Mutable("bytes", &Checkpoint::bytes)
      .OrderBy("job_id, sequence, attempt_id, report_offset")
      // A different sequence number means new data under the same name, so the checkpoint counts as
      // newly stored.
      .AlsoUpdate(R"(state = CASE excluded.sequence
                       WHEN stored.sequence THEN stored.state ELSE 'stored' END)")
      .AlsoUpdate(R"(position = CASE excluded.sequence
                       WHEN stored.sequence THEN stored.position ELSE excluded.position END)")
      .AlsoUpdate("reviewed = false");
}

AnyTable JobSpecsTable() {
  using Pointer = std::shared_ptr<const v1::JobSpec>;
  constexpr auto kSpec = [](const Pointer& spec) -> const v1::JobSpec& {
    return spec ? *spec : v1::JobSpec::default_instance();
  };
  // -2 means that the master's retention policy applies.
  const auto days = [=](const Pointer& spec) {
    return kSpec(spec).has_log_retention_days() ? spec->log_retention_days() : -2;
  };
  const auto labels = [=](const Pointer& spec) { return LabelsOf(kSpec(spec)); };
  return Table("job_specs", &Records::job_specs)
      .Frequent()
      .Key("digest", kMapKey)
      .Immutable("labels", labels, "::jsonb")
      .Immutable("log_retention_days", days)
      .Immutable("name", [=](const Pointer& spec) { return kSpec(spec).name(); })
      .Immutable("context", [=](const Pointer& spec) { return kSpec(spec).context_digest(); })
      .Immutable("spec", kSpec)
      .DeleteIfEmpty("spec", "(SELECT true FROM jobs WHERE spec_digest = digest LIMIT 1) IS NULL");
}

AnyTable ExperimentSpecsTable() {
  using Pointer = std::shared_ptr<const v1::ExperimentSpec>;
  const auto labels = [](const Pointer& spec) { return LabelsOf(spec->trial()); };
  return Table("experiment_specs", &Records::experiment_specs)
      .Key("id", [](ExperimentId id, const Pointer& /*spec*/) { return Raw(id); })
      .Immutable("labels", labels, "::jsonb")
      .Immutable("metric", [](const Pointer& spec) { return spec->searcher().metric(); })
      .Immutable("name", [](const Pointer& spec) { return spec->trial().name(); })
      .Immutable("context", [](const Pointer& spec) { return spec->trial().context_digest(); })
      .Immutable("warm_start", [](const Pointer& spec) { return spec->warm_start().id(); })
      .Immutable("holds_warm_start", &v1::ExperimentSpec::holds_warm_start)
      .Mutable("spec", [](const Pointer& spec) -> const auto& { return *spec; });
}

AnyTable ReceiptsTable() {
  return Table("receipts", &Records::receipts)
      .Frequent()
      .Key("owner", kFirstName)
      .Key("key", kSecondName)
      .Immutable("record", kWholeRecord);
}

AnyTable QueuesTable() {
  return Table("queues", &Records::queues)
      .Key("pool", kFirstName)
      .Key("name", kSecondName)
      .Mutable("record", kWholeRecord);
}

AnyTable PastUsageTable() {
  return Table("past_usage", &Records::past_usage)
      .Frequent()
      .Key("pool", kFirstName)
      .Key("owner", kSecondName)
      .Mutable("record", kWholeRecord);
}

AnyTable ObjectsTable() {
  return Table("objects", &Records::objects)
      .Key("key", kMapKey)
      .Mutable("record", kWholeRecord)
      .Mutable("context",
               [](const v1::Object& object) { return object.cron().job().context_digest(); })
      .Mutable("owner", &v1::Object::owner)
      .DeleteIfEmpty("record");
}

AnyTable TrashTable() {
  return Table("trash", &Records::trash)
      .Immutable("job_id", &core::Trash::job)
      .Immutable("first_reader", &core::Trash::first_reader)
      .Immutable("last_reader", &core::Trash::last_reader)
      .Immutable("agent", &core::Trash::agent)
      .Immutable("record", &core::Trash::request);
}

AnyTable AuditTable() {
  return Table("audit", &Records::audit)
      .Frequent()
      .Immutable("unix_micros", [](const v1::AuditEntry& entry) { return Micros(entry.time()); })
      .Immutable("name", &v1::AuditEntry::user)
      .Immutable("refused", [](const v1::AuditEntry& /*entry*/) { return false; })
      .Immutable("record", kWholeRecord);
}

AnyTable AlertsTable() {
  return Table("alerts", &Records::alerts)
      .Immutable("workspace", &v1::Alert::workspace)
      .Immutable("reference", &v1::Alert::reference)
      .Immutable("record", kWholeRecord);
}

}  // namespace

const std::vector<AnyTable>& CoreTables() {
  static const std::vector<AnyTable> kTables = {
      JobsTable(),        AttemptsTable(),  ExperimentsTable(),     AgentsTable(),
      CheckpointsTable(), JobSpecsTable(),  ExperimentSpecsTable(), ReceiptsTable(),
      QueuesTable(),      PastUsageTable(), ObjectsTable(),         TrashTable(),
      AuditTable(),       AlertsTable()};
  return kTables;
}

}  // namespace drover::store
