#include "agent/health/task_monitor.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "common/base/time.h"
#include "common/os/file_tree.h"

namespace drover::agent {
namespace {

// It holds the task's longest gap, for the next agent.
constexpr char kRhythmFile[] = "rhythm";
// A pod's containers start one after another, and may restart.
constexpr absl::Duration kSearchInterval = absl::Seconds(30);
// Looking for written files may take one part in this many of the time.
constexpr int kWalkCostFactor = 200;
constexpr absl::Duration kMaxActivityInterval = absl::Seconds(5);

}  // namespace

TaskMonitor::TaskMonitor(const AttemptFolder& folder,
                         std::function<std::vector<pid_t>()> find_supervisors)
    : folder_(folder),
      find_supervisors_(std::move(find_supervisors)),
      threshold_(FromProto(folder.start().liveness_threshold())),
      period_(threshold_ > absl::ZeroDuration()
                  ? std::clamp(threshold_ / 20, absl::Milliseconds(250), absl::Seconds(1))
                  : absl::InfiniteDuration()),
      start_time_(SteadyNow()) {}

std::vector<pid_t> TaskMonitor::Supervisors() {
  if (SteadyNow() >= next_search_) {
    supervisors_ = find_supervisors_();
    const bool complete =
        std::ssize(supervisors_) == folder_.container_count() && !folder_.start().has_pod();
    next_search_ = complete ? absl::InfiniteFuture() : SteadyNow() + kSearchInterval;
  }
  return supervisors_;
}

// The working directory tells of writes even where the agent may not read /proc.
std::optional<int64_t> TaskMonitor::FilesStamp(absl::Time now,
                                               const std::vector<ProcessInfo>& processes) {
  if (now < next_walk_ || FromProto(tracker_->Describe(now).quiet()) < threshold_ / 4)
    return std::nullopt;
  const absl::StatusOr<Fd> work = OpenFolderBeneath(folder_.fd(), supervisor::kWorkFolder);
  const absl::StatusOr<FolderSize> size = work.ok() ? MeasureFolder(*work) : work.status();
  uint64_t stamp = size.ok() ? size->stamp : 0;
  for (const ProcessInfo& process : processes) stamp += FileWritesOf(process);
  next_walk_ = now + kWalkCostFactor * (SteadyNow() - now);
  return static_cast<int64_t>(stamp);
}

v1::Liveness TaskMonitor::Sample() {
  static const absl::Duration kTick = absl::Seconds(1) / sysconf(_SC_CLK_TCK);
  const std::lock_guard lock(mutex_);
  LifeSample sample = {
      .time = SteadyNow(), .output_bytes = folder_.TaskOutputBytes(), .gpus_busy = gpus_busy_};
  if (!tracker_) {
    const bool known = absl::ParseDuration(folder_.Read(kRhythmFile).value_or(""), &stored_gap_);
    tracker_.emplace(sample.time, known ? std::optional(stored_gap_) : std::nullopt);
  }
  const std::vector<ProcessInfo> processes = ListDescendants(Supervisors());
  sample.processes_visible = !processes.empty();
  uint64_t stamp = 0;
  for (const ProcessInfo& process : processes) {
    stamp += process.pid + process.cpu_ticks + process.moved_bytes;
    sample.stored_bytes += process.stored_bytes;
    sample.moved_bytes += process.moved_bytes;
    sample.cpu_time += kTick * process.cpu_ticks;
    sample.last_input = std::max(sample.last_input, LastInputOf(process));
    sample.frozen = sample.frozen || process.state == 'T';
  }
  if (std::exchange(activity_stamp_, stamp) != stamp || !sample.processes_visible) active_ = true;
  sample.files_stamp = FilesStamp(SteadyNow(), processes);
  tracker_->Add(sample);
  v1::Liveness liveness = tracker_->Describe(sample.time);
  if (const absl::Duration gap = FromProto(liveness.longest_gap()); gap > stored_gap_)
    ReplaceFile(folder_.path() / kRhythmFile, absl::FormatDuration(stored_gap_ = gap),
                /*sync=*/false)
        .IgnoreError();
  return liveness;
}

v1::Inspection TaskMonitor::Inspect() {
  const std::vector<pid_t> supervisors = [&] {
    const std::lock_guard lock(mutex_);
    return Supervisors();
  }();
  const std::string processes = DescribeProcesses(ListDescendants(supervisors));
  v1::Inspection inspection;
  const v1::Liveness& liveness = *inspection.mutable_liveness() = Sample();
  inspection.set_text(absl::StrCat("no progress for ", RoughDuration(FromProto(liveness.quiet())),
                                   ", and no activity for ",
                                   RoughDuration(FromProto(liveness.inactive())), "\n", processes));
  return inspection;
}

bool TaskMonitor::TakeActivity() {
  const absl::Time now = SteadyNow();
  if (now < next_activity_ || !active_.exchange(false)) return false;
  next_activity_ = now + std::min((now - start_time_) / 20, kMaxActivityInterval);
  return true;
}

bool TaskMonitor::IsNews(const v1::Liveness& now, const v1::Liveness& reported) const {
  const auto changed = [&](auto measure) {
    const absl::Duration length = FromProto((now.*measure)());
    const absl::Duration before = FromProto((reported.*measure)());
    return (length >= threshold_) != (before >= threshold_);
  };
  return changed(&v1::Liveness::quiet) || changed(&v1::Liveness::inactive) ||
         changed(&v1::Liveness::idle) ||
         (now.frozen() != reported.frozen() && FromProto(now.quiet()) >= threshold_);
}

}  // namespace drover::agent
