#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "bench/fake_agent.h"
#include "bench/measures.h"
#include "cli/commands/shared.h"
#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"

namespace drover::bench {
namespace {

// Real agents have processors of their own. Without this limit, the pretend agents' tries to
// connect would take both cores.
constexpr int kMaxConcurrentJoins = 200;

absl::Status RunJobs(const MasterEndpoint& master, int jobs) {
  cli::Client client(master.route, master.user_token);
  v1::SubmitJobRequest request;
  *request.mutable_spec() = ShellJob(":");
  request.set_array_size(jobs);
  request.set_idempotency_key(RandomHex(16));
  ASSIGN_OR_RETURN(const v1::SubmitResponse response,
                   client.Call(&cli::Client::Stub::SubmitJob, request));
  ASSIGN_OR_RETURN(
      const int code,
      Await(client, {.references = {response.references().begin(), response.references().end()},
                     .timeout = 600}));
  return code == 0 ? absl::OkStatus() : absl::InternalError("not every job completed");
}

}  // namespace

Results MeasureFleet(const MasterEndpoint& master, int agents, int connections, int jobs,
                     absl::Duration job_length) {
  // The streams stay open until the process ends.
  static Fleet state;
  static std::deque<FakeAgent> fleet;
  state.token = master.agent_token;
  state.job_length = job_length;
  absl::Time start_time = absl::Now();
  const auto await_joins = [&](int count) {
    while (state.welcomes - state.broken_streams < count && SecondsSince(start_time) < 300)
      absl::SleepFor(absl::Milliseconds(1));
  };
  std::vector<std::vector<std::shared_ptr<grpc::Channel>>> channels(connections);
  for (int number = 0; number < agents; ++number) {
    for (const std::string& address : master.route.addresses) {
      if (number < connections) channels[number].push_back(Dial(address, master.route));
    }
    fleet.emplace_back(channels[number % connections], number, state);
    await_joins(number - kMaxConcurrentJoins);
  }
  await_joins(agents);
  const double join_seconds = SecondsSince(start_time);
  if (state.welcomes < agents)
    return absl::InternalError(absl::StrCat("only ", state.welcomes.load(), " agents joined"));

  std::thread([agents] {
    for (int returning = 0; const auto disconnected = state.disconnected.Take();) {
      for (FakeAgent* agent : *disconnected) {
        while (agents + returning - state.welcomes >= kMaxConcurrentJoins)
          absl::SleepFor(absl::Milliseconds(1));
        ++returning;
        agent->Reconnect();
      }
    }
  }).detach();
  const std::jthread exit_thread([] {
    while (const auto pending_exits = state.pending_exits.Take()) {
      for (const auto& [time, agent, attempt] : *pending_exits) {
        absl::SleepFor(time - absl::Now());
        agent->EndAttempt(attempt);
      }
    }
  });
  start_time = absl::Now();
  absl::Status status;
  for (int left = jobs; left > 0 && status.ok(); left -= limits::kArraySize)
    status = RunJobs(master, std::min(left, limits::kArraySize));
  state.pending_exits.Close();
  RETURN_IF_ERROR(status);
  return nlohmann::json{{"join_seconds", join_seconds},
                        {"jobs", jobs},
                        {"job_seconds", SecondsSince(start_time)},
                        {"agents_away", agents + state.broken_streams - state.welcomes},
                        {"attempts", state.starts.load()},
                        {"last_welcome", static_cast<double>(state.last_welcome_micros) / 1e6},
                        {"break_times", *state.break_times.Take(absl::ZeroDuration())}};
}

}  // namespace drover::bench
