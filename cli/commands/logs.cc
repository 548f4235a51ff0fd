// drover logs.

#include <unistd.h>

#include <iostream>
#include <span>

#include "cli/commands/arguments.h"
#include "cli/commands/commands.h"
#include "cli/commands/shared.h"
#include "cli/output/log_printer.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/time.h"

namespace drover::cli {
namespace {

// Leaves the last `lines` lines of the chunks. Returns false if they have no more than those.
bool KeepLastLines(std::vector<v1::LogChunk>& chunks, int64_t lines) {
  int64_t breaks = chunks.empty() || chunks.back().data().ends_with('\n') ? -1 : 0;
  for (size_t index = chunks.size(); index-- > 0;) {
    std::string& data = *chunks[index].mutable_data();
    for (size_t at = data.size(); at-- > 0;) {
      if (data[at] != '\n' || ++breaks < lines) continue;
      data.erase(0, at + 1);
      chunks.erase(chunks.begin(), chunks.begin() + static_cast<ptrdiff_t>(index));
      return true;
    }
  }
  return false;
}

// Returns the last lines of the log as it is now, and sets `request` to go on after them.
absl::StatusOr<std::vector<v1::LogChunk>> ReadTail(Client& client, v1::StreamLogsRequest& request,
                                                   int64_t lines) {
  for (int64_t bytes = 16 * limits::kKiB;; bytes *= 8) {
    v1::StreamLogsRequest tail = request;
    tail.set_follow(false);
    tail.set_tail_bytes(bytes);
    std::vector<v1::LogChunk> chunks;
    // The attempts whose beginning is missing, each with the first offset that was read.
    std::map<int64_t, int64_t> cut;
    RETURN_IF_ERROR(client.Read(&Client::Stub::StreamLogs, tail, [&](const v1::LogChunk& chunk) {
      if (!tail.offsets().contains(chunk.attempt_id()) && chunk.offset() > 0)
        cut[chunk.attempt_id()] = chunk.offset();
      (*tail.mutable_offsets())[chunk.attempt_id()] = chunk.offset() + std::ssize(chunk.data());
      chunks.push_back(chunk);
    }));
    std::ranges::stable_sort(chunks, {},
                             [](const v1::LogChunk& chunk) { return FromProto(chunk.time()); });
    if (lines == 0) chunks.clear();
    const bool enough = lines == 0 || KeepLastLines(chunks, lines);
    const auto begins_cut = [&](const v1::LogChunk& chunk) {
      return cut.contains(chunk.attempt_id()) && cut[chunk.attempt_id()] == chunk.offset();
    };
    if (!cut.empty() &&
        (!enough || (!chunks.empty() && std::any_of(chunks.begin() + 1, chunks.end(), begins_cut))))
      continue;
    *request.mutable_offsets() = tail.offsets();
    return chunks;
  }
}

absl::StatusOr<absl::Time> SinceOf(const LogsOptions& options) {
  if (options.since.empty()) return absl::InfinitePast();
  return ParseTimeFlag("--since", options.since);
}

LogPrinter MakeLogPrinter(const LogsOptions& options) {
  return LogPrinter(std::cout, {.ranks = !options.rank,
                                .timestamps = options.timestamps,
                                .terminal = isatty(STDOUT_FILENO) == 1});
}

void PrintHeading(int64_t job) {
  std::cout << "==> " << Reference(JobId{job}).ToString() << " <==\n";
}

// Prints the jobs' logs as they are now, each under a heading, with one call.
absl::Status PrintWholeLogs(Client& client, std::span<const int64_t> jobs,
                            const LogsOptions& options) {
  ASSIGN_OR_RETURN(const absl::Time since, SinceOf(options));
  v1::StreamLogsRequest request;
  request.set_job_id(jobs.front());
  request.mutable_more_job_ids()->Add(jobs.begin() + 1, jobs.end());
  if (options.rank) request.set_rank(*options.rank);
  std::optional<LogPrinter> printer;
  size_t begun = 0;
  const auto advance_to = [&](int64_t job) {
    while (begun < jobs.size() && jobs[begun] <= job) {
      if (printer) printer->Finish();
      PrintHeading(jobs[begun++]);
      printer.emplace(MakeLogPrinter(options));
    }
  };
  advance_to(jobs.front());
  const absl::Status status =
      client.Read(&Client::Stub::StreamLogs, request, [&](const v1::LogChunk& chunk) {
        (*request.mutable_offsets())[chunk.attempt_id()] =
            chunk.offset() + std::ssize(chunk.data());
        advance_to(chunk.job_id());
        // After a reconnection, a running job whose turn is over may have more.
        if (chunk.job_id() < jobs[begun - 1]) return;
        if (printer && FromProto(chunk.time()) >= since) printer->Print(chunk);
      });
  if (status.ok()) advance_to(jobs.back());
  if (printer) printer->Finish();
  return status;
}

// Prints each job's log in turn. When following, it stays with a job until that has finished.
absl::Status PrintPageOfLogs(Client& client, const v1::ListJobsResponse& page, bool with_headings,
                             const LogsOptions& options) {
  std::vector<int64_t> whole;
  for (const v1::Job& job : page.jobs()) {
    if (with_headings && !options.tail && (!options.follow || IsFinished(job.phase()))) {
      whole.push_back(job.id());
      continue;
    }
    if (!whole.empty()) RETURN_IF_ERROR(PrintWholeLogs(client, std::exchange(whole, {}), options));
    if (with_headings) PrintHeading(job.id());
    RETURN_IF_ERROR(PrintLogs(client, JobId{job.id()}, options));
  }
  return whole.empty() ? absl::OkStatus() : PrintWholeLogs(client, whole, options);
}

absl::Status PrintEachLog(Client& client, v1::ListJobsRequest request, const LogsOptions& options) {
  request.mutable_page()->set_size(limits::kLogsPerStream);
  while (true) {
    v1::Experiment experiment;
    if (request.experiment_id() != 0) {
      ASSIGN_OR_RETURN(const v1::GetExperimentResponse found,
                       client.GetExperiment(request.experiment_id()));
      experiment = found.experiment();
    }
    ASSIGN_OR_RETURN(const v1::ListJobsResponse page,
                     client.Call(&Client::Stub::ListJobs, request));
    if (page.jobs().empty()) {
      if (experiment.id() == 0 && request.page().token().empty())
        return absl::NotFoundError("there is no " + request.array());
      if (!options.follow || experiment.id() == 0 || IsFinished(experiment.phase()))
        return absl::OkStatus();
      absl::SleepFor(absl::Milliseconds(500));  // The experiment is paused between trials.
      continue;
    }
    RETURN_IF_ERROR(PrintPageOfLogs(
        client, page, experiment.id() == 0 || experiment.trials_planned() > 1, options));
    request.mutable_page()->set_token(absl::StrCat(page.jobs().rbegin()->id()));
  }
}

}  // namespace

absl::Status PrintLogs(Client& client, JobId job, const LogsOptions& options) {
  ASSIGN_OR_RETURN(const absl::Time since, SinceOf(options));
  v1::StreamLogsRequest request;
  request.set_job_id(Raw(job));
  request.set_follow(options.follow);
  if (options.rank) request.set_rank(*options.rank);
  LogPrinter printer = MakeLogPrinter(options);
  const auto print = [&](const v1::LogChunk& chunk) {
    if (FromProto(chunk.time()) >= since) printer.Print(chunk);
  };
  if (options.tail) {
    ASSIGN_OR_RETURN(const std::vector<v1::LogChunk> chunks,
                     ReadTail(client, request, *options.tail));
    std::ranges::for_each(chunks, print);
  }
  absl::Status status;
  if (!options.tail || options.follow) {
    status = client.Read(&Client::Stub::StreamLogs, request, [&](const v1::LogChunk& chunk) {
      (*request.mutable_offsets())[chunk.attempt_id()] = chunk.offset() + std::ssize(chunk.data());
      print(chunk);
    });
  }
  printer.Finish();
  return status;
}

Outcome Logs(const Globals& globals, const LogsOptions& options) {
  if (globals.json()) return Invalid("logs are plain text; leave out -o json");
  v1::ListJobsRequest listing;
  if (options.reference.starts_with("array/")) {
    listing.set_array(ToText(options.reference));
    ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
    RETURN_IF_ERROR(PrintEachLog(*client, listing, options));
    return 0;
  }
  ASSIGN_OR_RETURN(const Target target, FindTarget(globals, options.reference));
  listing.set_experiment_id(target.reference.id);
  RETURN_IF_ERROR(target.reference.is_job()
                      ? PrintLogs(*target.client, JobId{target.reference.id}, options)
                      : PrintEachLog(*target.client, listing, options));
  return 0;
}

}  // namespace drover::cli
