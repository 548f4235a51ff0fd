#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <deque>
#include <utility>

#include "bench/measures.h"
#include "common/base/status.h"
#include "master/core/core.h"
#include "master/formats/specs/job_spec.h"

namespace drover::bench {
namespace {

constexpr int kAgents = 1000;
constexpr int kUsers = 20;
constexpr int kJobsInArray = 500;
constexpr int kRounds = 50'000;

// A full cluster in which jobs end, oldest first, and as many are submitted.
class BusyCore {
 public:
  absl::Status Join() {
    for (int agent = 0; agent < kAgents; ++agent) {
      v1::Hello hello;
      *hello.mutable_info() = GpuAgent(agent);
      RETURN_IF_ERROR(core_.Connect(SessionId{agent}, hello));
    }
    return absl::OkStatus();
  }

  absl::Status Submit(int array_size) {
    v1::JobSpec spec = ShellJob(":");
    spec.set_pool("default");
    spec.mutable_roles(0)->mutable_resources()->set_slots(1 << (++submissions_ % 3));
    RETURN_IF_ERROR(formats::NormalizeJobSpec(spec));
    RETURN_IF_ERROR(core_
                        .Submit({.owner = absl::StrCat("user-", submissions_ % kUsers),
                                 .items = {core::Submission::Jobs{std::move(spec), array_size}}})
                        .status());
    Settle();
    return absl::OkStatus();
  }

  void FinishOldest() {
    v1::Report report;
    report.set_attempt_id(running_.front().second);
    report.mutable_exit()->set_reason(v1::EXIT_REASON_EXITED);
    core_.Report(running_.front().first, report);
    running_.pop_front();
    Settle();
  }

  int64_t queued() const { return core_.Pools().at(0).jobs_waiting(); }

 private:
  void Settle() {
    core_.Settle();
    for (const auto& [session, message] : core_.TakeEffects().commands) {
      if (message.has_start()) running_.emplace_back(session, message.start().attempt_id());
    }
  }

  core::Core core_{{{{.name = "default", .scheduler = {.share_by_user = true}}}}, {}, absl::Now()};
  std::deque<std::pair<SessionId, int64_t>> running_;
  int submissions_ = 0;
};

}  // namespace

Results MeasureEvents(int queued) {
  // Leaked on purpose: exiting frees a million jobs faster than their destructors do.
  static BusyCore& core = *new BusyCore;
  RETURN_IF_ERROR(core.Join());
  while (core.queued() < queued) RETURN_IF_ERROR(core.Submit(kJobsInArray));
  const absl::Time start_time = absl::Now();
  for (int round = 0; round < kRounds; ++round) {
    core.FinishOldest();
    RETURN_IF_ERROR(core.Submit(0));
  }
  return nlohmann::json{{"microseconds", 1e6 * SecondsSince(start_time) / (2 * kRounds)},
                        {"queued", core.queued()}};
}

}  // namespace drover::bench
