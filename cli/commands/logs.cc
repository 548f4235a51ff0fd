// drover logs.

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "cli/commands/shared.h"
#include "common/base/limits.h"
#include "common/base/status.h"

namespace drover::cli {
namespace {

// Keeps the lines of several tasks apart.
class LinePrinter {
 public:
  void Print(const v1::LogChunk& chunk) {
    // A progress bar may never end its line.
    constexpr size_t kMaxLineBytes = 64 * limits::kKiB;
    std::string& line = unfinished_[chunk.attempt_id()];
    for (const char byte : chunk.data()) {
      if (line.empty()) line = absl::StrCat("[", chunk.rank(), "] ");
      if (byte != '\n') line += byte;
      if (byte == '\n' || line.size() > kMaxLineBytes) std::cout << std::exchange(line, {}) << '\n';
    }
  }

  void Finish() const {
    for (const auto& [attempt, line] : unfinished_) {
      if (!line.empty()) std::cout << line << '\n';
    }
  }

 private:
  std::map<int64_t, std::string> unfinished_;
};

// Prints each trial's log in turn. When following, it stays with a trial until that has finished.
absl::Status PrintTrialLogs(Client& client, int64_t experiment, const LogsOptions& options) {
  v1::ListJobsRequest request;
  request.set_experiment_id(experiment);
  request.mutable_page()->set_size(1);
  while (true) {
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, client.GetExperiment(experiment));
    ASSIGN_OR_RETURN(const v1::ListJobsResponse page,
                     client.Call(&Client::Stub::ListJobs, request));
    if (page.jobs().empty()) {
      if (!options.follow || IsFinished(found.experiment().phase())) return absl::OkStatus();
      absl::SleepFor(absl::Milliseconds(500));  // The experiment is paused between trials.
      continue;
    }
    const JobId trial{page.jobs(0).id()};
    if (found.experiment().trials_planned() > 1)
      std::cout << "==> " << Reference(trial).ToString() << " <==\n";
    RETURN_IF_ERROR(PrintLogs(client, trial, options.follow, options.rank));
    request.mutable_page()->set_token(page.next_page_token());
  }
}

}  // namespace

absl::Status PrintLogs(Client& client, JobId job, bool follow, std::optional<int> rank) {
  v1::StreamLogsRequest request;
  request.set_job_id(Raw(job));
  request.set_follow(follow);
  if (rank) request.set_rank(*rank);
  LinePrinter lines;
  absl::Status status =
      client.Read(&Client::Stub::StreamLogs, request, [&](const v1::LogChunk& chunk) {
        (*request.mutable_offsets())[chunk.attempt_id()] =
            chunk.offset() + std::ssize(chunk.data());
        if (chunk.has_peers() && !rank) {
          lines.Print(chunk);
        } else {
          std::cout << chunk.data();
        }
        std::cout.flush();
      });
  lines.Finish();
  return status;
}

Outcome Logs(const Globals& globals, const LogsOptions& options) {
  if (globals.json()) return Invalid("logs are plain text; leave out -o json");
  ASSIGN_OR_RETURN(const Target target, FindTarget(globals, options.reference));
  const int64_t id = target.reference.id;
  RETURN_IF_ERROR(target.reference.is_job()
                      ? PrintLogs(*target.client, JobId{id}, options.follow, options.rank)
                      : PrintTrialLogs(*target.client, id, options));
  return 0;
}

}  // namespace drover::cli
