#include "master/background/periodic_tasks.h"

#include <spdlog/spdlog.h>

#include "common/base/cron_schedule.h"
#include "common/base/time.h"
#include "master/background/job_deleter.h"
#include "master/store/clock.h"
#include "master/store/retention.h"
#include "master/store/usage.h"
#include "master/telemetry/activity_recorder.h"

namespace drover::background {
namespace {

constexpr absl::Duration kUsageSumsPeriod = absl::Seconds(5);

void WarnIfFailed(const char* task, const absl::Status& status) {
  if (!status.ok()) spdlog::warn("{}: {}", task, MessageOf(status));
}

}  // namespace

void PeriodicTasks::Run(const std::stop_token& stop) {
  WarnIfFailed("user_limits", quota_.Recount(/*factor=*/1));
  absl::Time polled = absl::InfinitePast();
  absl::Time sampled = SteadyNow();
  absl::Time summed = absl::InfinitePast();
  do {
    const absl::Time now = absl::Now();
    if (SteadyNow() - polled >= absl::Minutes(1)) {
      polled = SteadyNow();
      WarnIfFailed("invalidation_uri", external_.Poll());
    }
    if (SteadyNow() - sampled >= telemetry::ActivityRecorder::kPeriod && engine_.serving()) {
      sampled = SteadyNow();
      WarnIfFailed("activity", activity_.Sample(now));
      WarnIfFailed("user_limits", quota_.Recount(/*factor=*/100, absl::Seconds(10)));
    }
    if (SteadyNow() - summed >= kUsageSumsPeriod && engine_.serving()) {
      const absl::StatusOr<bool> more = store::RefreshUsageSums(database_);
      WarnIfFailed("usage", more.status());
      if (!more.value_or(false)) summed = SteadyNow();
    }
    RecordClockIfDue(now);
    ApplyRetentionIfDue(now);
  } while (SleepUnlessStopped(stop, absl::Seconds(1)));
}

void PeriodicTasks::RecordClockIfDue(absl::Time now) {
  const absl::Duration lead = now - SteadyNow();
  if (absl::AbsDuration(lead - clock_lead_) <= absl::Seconds(1) &&
      SteadyNow() - clock_recorded_ <= absl::Minutes(1))
    return;
  // The empty call waits for a turn of the core to be committed, by which time the core has taken
  // any change of the clock into account.
  if (engine_.Call<bool>([](core::Core& /*core*/) { return true; }).ok() &&
      store::WriteClockOffset(database_).ok()) {
    clock_lead_ = lead;
    clock_recorded_ = SteadyNow();
  }
}

void PeriodicTasks::ApplyRetentionIfDue(absl::Time now) {
  retention_applied_ = std::min(retention_applied_, now);  // The clock may have been set back.
  const Json policy = config_->At("/retention_policy");
  if (!policy.contains("schedule") ||
      Schedule::Parse(policy["schedule"], "")->Next(retention_applied_) > now)
    return;
  retention_applied_ = now;
  WarnIfFailed("retention_policy", deleter_.ExpireJobs(now));
  WarnIfFailed("retention_policy",
               store::ApplyRetention(database_, logs_,
                                     {policy["log_retention_days"], policy["metric_retention_days"],
                                      policy["audit_retention_days"]},
                                     now)
                   .status());
}

}  // namespace drover::background
