// drover wait, and the progress of a followed search.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "cli/commands/shared.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::cli {
namespace {

constexpr int kTimedOut = 124;
// Enough for the end of a Python traceback.
constexpr int kLinesOfFailure = 10;

// A line for each trial that finishes. On a terminal, a status line below them stays current.
class ProgressView {
 public:
  explicit ProgressView(Client& client) : client_(client) {}

  void Update(const v1::WatchResponse& event) {
    for (const v1::Experiment& experiment : event.experiments())
      experiments_[experiment.id()] = experiment;
    Clear();
    for (const v1::Job& job : event.jobs()) {
      if (job.phase() == v1::PHASE_RUNNING) {
        running_.insert(job.id());
      } else {
        running_.erase(job.id());
      }
      if (IsFinished(job.phase()) && job.has_trial() && shown_.insert(job.id()).second)
        ShowTrial(job);
    }
    if (terminal_) ShowStatus();
    std::cout.flush();
  }

  void Clear() const {
    if (terminal_) std::cout << "\r\033[K";
  }

 private:
  void ShowTrial(const v1::Job& job) {
    const v1::Trial& trial = job.trial();
    std::string result = "no validation";
    if (trial.has_best_value()) {
      result = absl::StrFormat("%s %-9.6g at %-5g", experiments_[trial.experiment_id()].metric(),
                               trial.best_value(), trial.time());
    }
    if (job.phase() != v1::PHASE_COMPLETED) result = job.reason();
    if (job.phase() == v1::PHASE_FAILED)
      absl::StrAppend(&result, "; see drover logs job/", job.id());
    std::cout << absl::StrFormat("%-8s %-13s  %s  %s\n", Reference(JobId{job.id()}).ToString(),
                                 DescribeJobPhase(job), Printable(result),
                                 Abridged(DescribeHparams(trial.hparams_json()), 80));
    if (job.phase() == v1::PHASE_FAILED && !std::exchange(failure_shown_, true)) ShowFailure(job);
  }

  // Trials often all fail for one reason, such as a missing package, which only their output gives.
  void ShowFailure(const v1::Job& job) {
    std::cout << "Its output ends with:\n";
    const absl::Status printed = PrintLogs(client_, JobId{job.id()}, {.tail = kLinesOfFailure});
    if (!printed.ok()) std::cout << Printable(printed.message()) << '\n';
    std::cout << '\n';
  }

  void ShowStatus() const {
    std::string line = absl::StrCat(running_.size(), " running");
    for (const auto& [id, experiment] : experiments_) {
      if (experiment.id() == 0 || IsFinished(experiment.phase())) continue;
      absl::StrAppend(&line, ", ", DescribeProgress(experiment));
      if (experiment.has_best_value())
        absl::StrAppend(&line, ", best ", experiment.metric(), " ", experiment.best_value());
    }
    winsize size{};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    std::cout << Abridged(line, size.ws_col > 10 ? size.ws_col - 1 : 79);
  }

  Client& client_;
  const bool terminal_ = isatty(STDOUT_FILENO) == 1;
  std::map<int64_t, v1::Experiment> experiments_;
  std::set<int64_t> running_;
  std::set<int64_t> shown_;
  bool failure_shown_ = false;
};

absl::Status PrintResult(Client& client, int64_t experiment) {
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, client.GetExperiment(experiment));
  Table table;
  RETURN_IF_ERROR(DescribeBestTrial(client, found, table));
  std::cout << '\n'
            << Reference(ExperimentId{experiment}).ToString() << " "
            << PhaseName(found.experiment().phase()) << ": " << DescribeProgress(found.experiment())
            << '\n';
  table.Print(std::cout);
  return absl::OkStatus();
}

}  // namespace

Outcome Await(Client& client, const WaitOptions& options) {
  struct LastSeen {
    v1::Phase phase = v1::PHASE_UNSPECIFIED;
    std::string reason;
  };
  std::map<Reference, LastSeen> last_seen;
  v1::WatchRequest request;
  request.set_include_trials(options.progress);
  ASSIGN_OR_RETURN(const std::vector<std::string> texts, ExpandArrays(client, options.references));
  for (const std::string& text : texts) {
    // `apply` prints queues and objects too, and there is nothing to wait for in those.
    if (text.starts_with("queue/")) continue;
    ASSIGN_OR_RETURN(const std::string resolved, ResolveName(client, text));
    const absl::StatusOr<Reference> reference = Reference::Parse(resolved);
    if (!reference.ok()) continue;
    last_seen[*reference];
    request.add_references(resolved);
  }
  if (last_seen.empty()) return 0;
  // Even a timeout of zero leaves time to fetch the current state once.
  if (options.timeout) client.SetTimeout(absl::Seconds(std::max(*options.timeout, 0.5)));

  ProgressView view(client);
  const auto remember = [&](Reference reference, const auto& record) {
    if (last_seen.contains(reference)) last_seen[reference] = {record.phase(), record.reason()};
  };
  const absl::Status watched =
      client.Read(&Client::Stub::Watch, request, [&](const v1::WatchResponse& event) {
        for (const v1::Job& job : event.jobs()) remember(JobId{job.id()}, job);
        for (const v1::Experiment& experiment : event.experiments())
          remember(ExperimentId{experiment.id()}, experiment);
        if (options.progress) view.Update(event);
      });
  if (options.progress) view.Clear();
  const bool timed_out = absl::IsDeadlineExceeded(watched);
  if (!timed_out) RETURN_IF_ERROR(watched);

  client.SetTimeout(absl::InfiniteDuration());
  int code = timed_out ? kTimedOut : 0;
  for (const auto& [reference, seen] : last_seen) {
    if (options.progress && !reference.is_job() && !timed_out)
      RETURN_IF_ERROR(PrintResult(client, reference.id));
    if (seen.phase == v1::PHASE_COMPLETED) continue;
    code = std::max(code, 1);
    std::cerr << "drover: " << reference.ToString()
              << (IsFinished(seen.phase)
                      ? absl::StrCat(" ", PhaseName(seen.phase), ": ", Printable(seen.reason))
                      : " had not finished when the time was up")
              << '\n';
  }
  return code;
}

Outcome Wait(const Globals& globals, const WaitOptions& options) {
  if (!options.references.at(0).starts_with("queue/"))
    RETURN_IF_ERROR(CheckReferenceOrArray(options.references[0]));
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  return Await(*client, options);
}

}  // namespace drover::cli
