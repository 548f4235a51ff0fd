#include "master/telemetry/activity_recorder.h"

namespace drover::telemetry {
namespace {

struct PoolSnapshot {
  std::vector<v1::Pool> pools;
  std::map<std::string, std::string> pool_of_agent;
};

}  // namespace

void ActivityRecorder::Sums::Add(const v1::Reading& gpu) {
  // Clamps the values, since an agent may report numbers that do not fit their columns.
  const auto clamp = [](double value, double max) {
    return value > 1e-9 ? std::min(value, max) : 0;
  };
  readings += gpu.has_utilization() ? 1 : 0;
  utilization += clamp(gpu.utilization(), 1);
  memory_bytes += clamp(gpu.memory_bytes(), 1e15);
}

v1::Activity ActivityRecorder::Sums::Mean() const {
  v1::Activity mean;
  mean.set_slots(slots / samples);
  mean.set_slots_used(slots_used / samples);
  mean.set_memory_bytes(memory_bytes / samples);
  if (readings > 0) mean.set_utilization(utilization / readings);
  return mean;
}

ActivityRecorder::Sums& ActivityRecorder::SumsOf(const std::string& name) {
  Subject& subject = subjects_[name];
  if (!std::exchange(subject.seen, true)) ++subject.sums.samples;
  return subject.sums;
}

absl::Status ActivityRecorder::Sample(absl::Time now) {
  ASSIGN_OR_RETURN(PoolSnapshot snapshot, engine_.Call<PoolSnapshot>([](core::Core& core) {
    return PoolSnapshot{core.Pools(), core.PoolsOfAgents()};
  }));
  for (const v1::Pool& pool : snapshot.pools) {
    Sums& sums = SumsOf("pool/" + pool.name());
    sums.slots += static_cast<double>(pool.slots());
    sums.slots_used += pool.slots_used();
  }
  for (const auto& [agent, readings] : metrics_.Readings()) {
    for (const v1::Reading& gpu : readings.gpus()) {
      SumsOf("pool/" + snapshot.pool_of_agent[agent]).Add(gpu);
      for (const int64_t job : gpu.job_ids()) SumsOf(Reference(JobId{job}).ToString()).Add(gpu);
    }
  }
  store::Activities due;
  for (auto& [name, subject] : subjects_) {
    const auto period =
        static_cast<double>(std::min<int64_t>(subject.age++ / 50, absl::Minutes(5) / kPeriod));
    if (subject.sums.samples > (subject.seen ? period : 0))
      due[name] = std::exchange(subject.sums, {}).Mean();
  }
  std::erase_if(subjects_, [](const auto& entry) { return !entry.second.seen; });
  for (auto& [name, subject] : subjects_) subject.seen = false;
  if (due.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(store::WriteActivity(database_, now, due));
  std::vector<Reference> jobs;
  for (const auto& [name, mean] : due) {
    if (const absl::StatusOr<Reference> job = Reference::Parse(name); job.ok())
      jobs.push_back(*job);
  }
  notifier_.Notify(jobs);
  return absl::OkStatus();
}

}  // namespace drover::telemetry
