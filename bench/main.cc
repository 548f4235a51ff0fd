// Measures a running cluster through its API. run.sh starts one for it.

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <future>

#include "cli/shared.h"
#include "common/digest.h"

namespace drover::cli {
namespace {

constexpr int kLatencySamples = 300;
constexpr int kJobs = 10'000;
constexpr int kSubmitters = 8;

using References = std::vector<std::string>;

absl::StatusOr<References> Submit(Client& client, const std::vector<std::string>& command,
                                  int array_size) {
  v1::SubmitJobRequest request;
  request.set_idempotency_key(RandomHex(16));
  request.set_array_size(array_size);
  v1::Role& role = *request.mutable_spec()->add_roles();
  role.mutable_resources()->set_slots(1);
  role.mutable_container()->mutable_command()->Add(command.begin(), command.end());
  ASSIGN_OR_RETURN(const v1::SubmitResponse response,
                   client.Call(&Client::Stub::SubmitJob, request));
  return References(response.references().begin(), response.references().end());
}

// From before the call to the moment that the task reads the same clock.
absl::StatusOr<absl::Duration> TimeOneStart(Client& client) {
  const absl::Time submitted = absl::Now();
  ASSIGN_OR_RETURN(const References references, Submit(client, {"date", "+%s%N"}, 0));
  ASSIGN_OR_RETURN(const Reference job, Reference::Parse(references.at(0)));
  v1::StreamLogsRequest request;
  request.set_job_id(job.id);
  request.set_follow(true);
  std::string output;
  RETURN_IF_ERROR(client.Read(&Client::Stub::StreamLogs, request,
                              [&](const v1::LogChunk& chunk) { output += chunk.data(); }));
  int64_t nanos = 0;
  if (!absl::SimpleAtoi(output, &nanos)) return absl::InternalError("the task printed: " + output);
  return absl::FromUnixNanos(nanos) - submitted;
}

absl::Status MeasureLatency(Client& client) {
  std::vector<double> millis;
  for (int i = 0; i < kLatencySamples; ++i) {
    ASSIGN_OR_RETURN(const absl::Duration taken, TimeOneStart(client));
    millis.push_back(absl::ToDoubleMilliseconds(taken));
    absl::SleepFor(absl::Milliseconds(20));  // Each job finds the cluster idle.
  }
  std::ranges::sort(millis);
  absl::PrintF(
      "submission to first instruction: median %.1f ms, 99th percentile %.1f ms (%d jobs)\n",
      millis[millis.size() / 2], millis[millis.size() * 99 / 100], millis.size());
  return absl::OkStatus();
}

absl::StatusOr<References> SubmitOneByOne(Client& client) {
  const auto submit_share = [&]() -> absl::StatusOr<References> {
    References mine;
    for (int i = 0; i < kJobs / kSubmitters; ++i) {
      ASSIGN_OR_RETURN(const References one, Submit(client, {"true"}, 0));
      mine.push_back(one.at(0));
    }
    return mine;
  };
  std::vector<std::future<absl::StatusOr<References>>> submitters(kSubmitters);
  for (auto& submitter : submitters) submitter = std::async(std::launch::async, submit_share);
  References all;
  for (auto& submitter : submitters) {
    ASSIGN_OR_RETURN(const References share, submitter.get());
    all.insert(all.end(), share.begin(), share.end());
  }
  return all;
}

// From the first submission until the client knows that every job has completed.
absl::Status MeasureThroughput(Client& client, bool as_array) {
  const absl::Time began = absl::Now();
  ASSIGN_OR_RETURN(const References jobs,
                   as_array ? Submit(client, {"true"}, kJobs) : SubmitOneByOne(client));
  ASSIGN_OR_RETURN(const int code, Await(client, {.references = jobs, .timeout = 600}));
  if (code != 0) return absl::InternalError("not every job completed");
  absl::PrintF("no-op jobs, %s: %.0f a second (%d jobs)\n",
               as_array ? "as one array" : "submitted one by one",
               static_cast<double>(jobs.size()) / absl::ToDoubleSeconds(absl::Now() - began),
               jobs.size());
  return absl::OkStatus();
}

absl::Status Measure() {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find({}));
  RETURN_IF_ERROR(MeasureLatency(*client));
  RETURN_IF_ERROR(MeasureThroughput(*client, false));
  return MeasureThroughput(*client, true);
}

}  // namespace
}  // namespace drover::cli

int main() {
  const absl::Status status = drover::cli::Measure();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
