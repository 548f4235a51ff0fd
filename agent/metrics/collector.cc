#include "agent/metrics/collector.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/metrics/collected_file.h"
#include "agent/metrics/report_line.h"
#include "agent/storage/file_changes.h"
#include "agent/storage/job_files.h"
#include "agent/storage/shared_folders.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/pod.h"
#include "common/model/storage_layout.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

using State = v1::CollectorState;

constexpr char kCollectorStateFile[] = "collector";
constexpr absl::Duration kTrialPeriod = absl::Milliseconds(200);
constexpr absl::Duration kJobPeriod = absl::Seconds(1);
// How long a printed value waits for an event file to give the metric instead.
constexpr absl::Duration kEventFileDelay = absl::Seconds(5);
constexpr size_t kScalarsPerCommit = 10'000;
constexpr int kValuesPerEntry = 500;
constexpr int kMaxReportedNames = 1000;

// A task may put anything in a file's place, so no link is followed and only a plain file is read.
std::optional<EventSource> OpenEventFile(const std::map<std::string, Fd>& roots,
                                         const std::string& path) {
  const size_t slash = path.find('/');
  const auto root = roots.find(path.substr(0, slash));
  if (root == roots.end()) return std::nullopt;
  const fs::path within = path.substr(slash + 1);
  const absl::StatusOr<Fd> parent = OpenFolderBeneath(root->second, within.parent_path());
  absl::StatusOr<Fd> file =
      parent.ok() ? OpenAt(*parent, within.filename(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK)
                  : parent.status();
  struct stat info {};
  if (!file.ok() || fstat(file->get(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return EventSource{info.st_size,
                     [fd = std::make_shared<Fd>(*std::move(file))](int64_t offset, size_t length) {
                       return ReadAt(*fd, offset, length).value_or("");
                     }};
}

// Keras has the folders "train" and "validation", and PyTorch's add_scalars one such as "Loss_val"
// for each line of a chart. Returns the scalar's name, and sets its split from such a folder.
std::string NameInFolder(const std::string& tag, const std::string& folder, MetricName& parsed) {
  const std::string chart = absl::StrReplaceAll(tag, {{"/", "_"}}) + "_";
  std::string name =
      folder.starts_with(chart) && IsText(folder) && folder.size() <= limits::kMetricNameBytes
          ? tag + "/" + folder.substr(chart.size())
          : tag;
  parsed = MetricName(name);
  if (const MetricName place(folder); parsed.split == MetricName::Split::kNone &&
                                      place.words.empty() &&
                                      place.split != MetricName::Split::kTest)
    parsed.split = place.split;
  return name;
}

}  // namespace

MetricCollector::MetricCollector(const AttemptFolder& folder, std::function<void()> collected)
    : folder_(folder),
      settings_(folder.start().metric_collection()),
      collected_(std::move(collected)),
      metric_name_(settings_.metric()),
      start_time_(SteadyNow()) {
  if (settings_.from_output()) parser_.emplace(settings_);
  if (!state_.ParseFromString(folder.Read(kCollectorStateFile).value_or(""))) state_.Clear();
  collected_bytes_ = state_.collected_bytes();
  log_offset_ = reads_output() ? state_.log_offset() : INT64_MAX;
}

void MetricCollector::SkipExistingFiles(const Fd& work) {
  if (!folder_.start().has_metric_collection()) return;
  Roots roots = OpenRoots();
  if (!settings_.ignore_event_files())
    roots[supervisor::kWorkFolder] = Fd(fcntl(work.get(), F_DUPFD_CLOEXEC, 0));
  {
    const ScopedStorageUser storage_user(folder_.start());
    FindEventFiles(roots);
    for (auto& [path, position] : *state_.mutable_event_files()) {
      if (const std::optional<EventSource> file = OpenEventFile(roots, path))
        SkipEvents(*file, position);
    }
  }
  next_search_time_ = absl::InfinitePast();
  Commit();
}

void MetricCollector::Follow(const std::stop_token& stop) {
  while (SleepUnlessStopped(stop, settings_.metric().empty() ? kJobPeriod : kTrialPeriod))
    Collect(/*last=*/false);
}

void MetricCollector::Finish() {
  Collect(/*last=*/true);
  if (!state_.has_fallback()) return;
  ReadReports();
  if (state_.source() == State::SOURCE_UNDECIDED && !IsReported(settings_.metric()))
    Add(state_.fallback());
  state_.clear_fallback();
  changed_ = true;
  Commit();
}

void MetricCollector::Collect(bool last) {
  // An attempt from an earlier release has no record of the files that it began with.
  if (!folder_.start().has_metric_collection()) return;
  const Roots roots = OpenRoots();
  if (last || SteadyNow() >= next_search_time_) {
    const ScopedStorageUser storage_user(folder_.start());
    FindEventFiles(roots);
  }
  ReadEventFiles(roots);
  if (reads_output()) ReadOutput(roots, last);
  Commit();
}

MetricCollector::Roots MetricCollector::OpenRoots() const {
  Roots roots;
  const v1::Start& start = folder_.start();
  if (settings_.ignore_event_files()) return roots;
  for (const char* name : {supervisor::kWorkFolder, supervisor::kOutputFolder}) {
    if (absl::StatusOr<Fd> root = OpenFolderBeneath(folder_.fd(), name); root.ok())
      roots[name] = *std::move(root);
  }
  // All tasks of the job see a shared output folder, and only the first reads it.
  const auto& variables = start.container().environment();
  if (!HasOutputInPlace(start) || !variables.contains("DROVER_RANK") ||
      variables.at("DROVER_RANK") != "0" || roots.contains(supervisor::kOutputFolder))
    return roots;
  const ScopedStorageUser storage_user(start);
  if (absl::StatusOr<Fd> root =
          OpenInStorage(start.checkpoint_storage().host_path(), OutputInStorage(start));
      root.ok())
    roots[supervisor::kOutputFolder] = *std::move(root);
  return roots;
}

void MetricCollector::FindEventFiles(const Roots& roots) {
  const absl::Time begin = SteadyNow();
  auto& files = *state_.mutable_event_files();
  TreeFilter finder([&](const TreeEntry& entry) {
    if (entry.is_folder()) return !HasCacheName(entry.path);
    if (!entry.is_file() || !IsEventFile(entry.path) || !IsText(entry.path) ||
        files.contains(entry.path))
      return false;
    if (files.size() >= limits::kEventFiles) {
      if (!std::exchange(warned_of_limit_, true))
        folder_.LogToTask(
            absl::StrCat("warning: only ", limits::kEventFiles, " event files are read"));
      return false;
    }
    // A file that was moved or copied goes on where it was.
    State::EventFile position;
    const std::optional<EventSource> file = OpenEventFile(roots, entry.path);
    for (const auto& [path, other] : files) {
      if (file && fs::path(path).filename() == fs::path(entry.path).filename() &&
          other.offset() > position.offset() && IsContinuation(*file, other))
        position = other;
    }
    files[entry.path] = position;
    changed_ = true;
    return false;
  });
  for (const auto& [name, root] : roots) WalkFolder(root, finder, name + "/").IgnoreError();
  // Searching takes a fiftieth of the time at most, and gets rarer as the task ages.
  const absl::Time end = SteadyNow();
  next_search_time_ =
      end + std::max(50 * (end - begin), std::min((end - start_time_) / 20, absl::Seconds(30)));
}

void MetricCollector::ReadEventFiles(const Roots& roots) {
  for (auto& [path, position] : *state_.mutable_event_files()) {
    std::optional<EventSource> file;
    {
      const ScopedStorageUser storage_user(folder_.start());
      file = OpenEventFile(roots, path);
    }
    if (!file) continue;
    if (!IsContinuation(*file, position)) position.Clear();
    for (bool more = file->size > position.offset(); more;) {
      has_new_events_ = true;
      std::vector<Scalar> scalars;
      const int64_t before = position.offset();
      const absl::Status read = ReadEvents(*file, position, kScalarsPerCommit, scalars);
      changed_ = changed_ || position.offset() != before;
      if (!read.ok() && !position.warned()) {
        folder_.LogToTask(absl::StrCat("warning: the event file ",
                                       Quote(fs::path(path).filename().native()),
                                       " cannot be read in full: ", read.message()));
        position.set_warned(changed_ = true);
      }
      if (!scalars.empty()) AddScalars(path, scalars);
      more = scalars.size() >= kScalarsPerCommit;
      if (more) Commit();
    }
  }
}

void MetricCollector::AddScalars(const std::string& path, const std::vector<Scalar>& scalars) {
  ReadReports();
  const std::string folder = fs::path(path).parent_path().filename();
  const std::string& metric = settings_.metric();
  const MetricName time_name(settings_.time_metric());
  v1::ReportEntry entry;
  const auto flush = [&] {
    if (state_.has_time() && entry.validation().contains(metric))
      entry.mutable_validation()->insert({settings_.time_metric(), state_.time()});
    Add(std::exchange(entry, {}));
  };
  for (const Scalar& scalar : scalars) {
    // Lightning writes this as a placeholder.
    if (scalar.tag == "hp_metric" && scalar.value == -1) continue;
    MetricName parsed("");
    std::string name = NameInFolder(scalar.tag, folder, parsed);
    const bool is_metric = IsMetric(absl::StrCat(static_cast<int>(parsed.split), name), parsed);
    if (!is_metric && name == metric && parsed.is_held_out()) continue;
    if (is_metric) name = metric;
    if (!is_metric && !metric.empty() && parsed == metric_name_ &&
        state_.source() == State::SOURCE_UNDECIDED) {
      state_.mutable_fallback()->set_step(scalar.step);
      (*state_.mutable_fallback()->mutable_validation())[metric] = scalar.value;
    }
    const bool validates = is_metric || parsed.is_held_out();
    if (scalar.step != entry.step() ||
        (validates ? entry.validation() : entry.training()).contains(name) ||
        entry.training().size() + entry.validation().size() >= kValuesPerEntry)
      flush();
    if (!time_name.words.empty() && parsed.words == time_name.words) state_.set_time(scalar.value);
    entry.set_step(scalar.step);
    (*(validates ? entry.mutable_validation() : entry.mutable_training()))[name] = scalar.value;
  }
  flush();
}

// The first scalar that fits the metric's name is the metric from then on.
bool MetricCollector::IsMetric(const std::string& key, const MetricName& name) {
  if (state_.source() != State::SOURCE_UNDECIDED) return key == state_.metric_key();
  const bool fits =
      name.words == metric_name_.words &&
      (name.split == metric_name_.split || (metric_name_.split == MetricName::Split::kNone &&
                                            name.split == MetricName::Split::kValidation));
  if (settings_.metric().empty() || !fits || !settings_.pattern().empty() ||
      (!name.is_held_out() && !settings_.any_tag()))
    return false;
  state_.set_source(State::SOURCE_EVENT_FILES);
  state_.set_metric_key(key);
  if (key.substr(1) != settings_.metric() && !IsReported(settings_.metric()))
    folder_.LogToTask(absl::StrCat("taking ", Quote(key.substr(1)), " of its event files for ",
                                   Quote(settings_.metric())));
  return true;
}

void MetricCollector::ReadOutput(const Roots& roots, bool last) {
  const int64_t size = lseek(folder_.log().get(), 0, SEEK_END);
  ReadReports();
  while (state_.log_offset() < size && reads_output()) {
    const std::string window =
        ReadAt(folder_.log(), state_.log_offset(),
               std::min<size_t>(size - state_.log_offset(), limits::kChunkBytes))
            .value_or("");
    const bool is_final = last && state_.log_offset() + std::ssize(window) == size;
    size_t used = 0;
    while (used < window.size()) {
      size_t end = window.find_first_of("\r\n", used);
      // The next byte shows whether a carriage return ends the line, or redraws it.
      const bool incomplete =
          end == std::string::npos || (window[end] == '\r' && end + 1 == window.size());
      if (incomplete && !is_final && (used > 0 || window.size() < limits::kChunkBytes)) break;
      end = std::min(end, window.size());
      const bool redrawn =
          end + 1 < window.size() && window[end] == '\r' && window[end + 1] != '\n';
      v1::OutputState output = state_.output();
      v1::ReportEntry entry =
          end - used > limits::kMetricLineBytes
              ? v1::ReportEntry()
              : parser_->Parse(window.substr(used, end - used), redrawn, output);
      if (entry.validation().contains(settings_.metric())) {
        if (!MayUseOutput(roots, last)) return;
        Add(std::move(entry));
      } else if (state_.source() == State::SOURCE_UNDECIDED && entry.ByteSizeLong() > 0) {
        *state_.mutable_fallback() = std::move(entry);
      }
      *state_.mutable_output() = output;
      end = std::min(end + 1, window.size());
      state_.set_log_offset(state_.log_offset() + static_cast<int64_t>(end - used));
      changed_ = true;
      used = end;
    }
    if (used == 0) return;
    Commit();
  }
}

bool MetricCollector::MayUseOutput(const Roots& roots, bool last) {
  if (state_.source() == State::SOURCE_OUTPUT) return true;
  if (first_printed_time_ == absl::InfiniteFuture()) {
    first_printed_time_ = SteadyNow();
    {
      const ScopedStorageUser storage_user(folder_.start());
      FindEventFiles(roots);
    }
    ReadEventFiles(roots);
  }
  if (!reads_output() || (has_new_events_ && settings_.pattern().empty() && !last &&
                          SteadyNow() < first_printed_time_ + kEventFileDelay))
    return false;
  state_.set_source(State::SOURCE_OUTPUT);
  return true;
}

void MetricCollector::ReadReports() {
  while (true) {
    std::string window =
        ReadAt(folder_.report(), state_.report_offset(), limits::kReportLineBytes).value_or("");
    if (const size_t end = window.rfind('\n');
        end != std::string::npos || window.size() < limits::kReportLineBytes)
      window.resize(end + 1);
    if (window.empty()) return;
    state_.set_report_offset(state_.report_offset() + std::ssize(window));
    for (const absl::string_view line : absl::StrSplit(window, '\n')) {
      std::vector<std::string> problems;
      const v1::ReportEntry entry = ParseReportLine(line, problems).value_or(v1::ReportEntry());
      for (const auto* values : {&entry.training(), &entry.validation()}) {
        for (const auto& [name, value] : *values) {
          const bool is_metric = name == settings_.metric();
          if (!IsReported(name) && (is_metric ? values == &entry.validation()
                                              : state_.reported_names_size() < kMaxReportedNames))
            state_.add_reported_names(name);
        }
      }
    }
  }
}

bool MetricCollector::IsReported(const std::string& name) const {
  return absl::c_linear_search(state_.reported_names(), name);
}

bool MetricCollector::reads_output() const {
  return settings_.from_output() && state_.source() != State::SOURCE_EVENT_FILES &&
         !IsReported(settings_.metric());
}

void MetricCollector::Add(v1::ReportEntry entry) {
  for (const std::string& name : state_.reported_names()) {
    entry.mutable_training()->erase(name);
    entry.mutable_validation()->erase(name);
  }
  if (!entry.training().empty() || !entry.validation().empty()) AppendCollected(entry, pending_);
}

// After a failure, as on a full disk, the next call tries again.
void MetricCollector::Commit() {
  if (!changed_ && pending_.empty()) return;
  if (!pending_.empty()) {
    const absl::StatusOr<Fd> file =
        OpenAt(folder_.fd(), kCollectedFile, O_WRONLY | O_CREAT | O_NOFOLLOW);
    if (!file.ok() || lseek(file->get(), state_.collected_bytes(), SEEK_SET) < 0 ||
        !WriteAll(file->get(), pending_).ok())
      return;
    state_.set_collected_bytes(state_.collected_bytes() + std::ssize(std::exchange(pending_, {})));
  }
  changed_ =
      !ReplaceFile(folder_.path() / kCollectorStateFile, state_.SerializeAsString(), /*sync=*/false)
           .ok();
  if (changed_) return;
  log_offset_ = reads_output() ? state_.log_offset() : INT64_MAX;
  if (collected_bytes_.exchange(state_.collected_bytes()) != state_.collected_bytes()) collected_();
}

}  // namespace drover::agent
