#include "master/service/chores.h"

#include <spdlog/spdlog.h>

#include "common/schedule.h"
#include "master/service/activity.h"
#include "master/store/retention.h"

namespace drover::service {

std::jthread StartChores(const Parts& parts) {
  return std::jthread([&parts](const std::stop_token& stop) {
    const auto note = [](const char* chore, const absl::Status& status) {
      if (!status.ok()) spdlog::warn("{}: {}", chore, MessageOf(status));
    };
    absl::Time polled = absl::InfinitePast();
    absl::Time swept = absl::Now();
    absl::Time sampled = absl::Now();
    ActivityRecorder activity(parts);
    for (; !stop.stop_requested(); absl::SleepFor(absl::Seconds(1))) {
      const absl::Time now = absl::Now();
      if (absl::AbsDuration(now - polled) >= absl::Minutes(1)) {
        polled = now;
        note("invalidation_uri", parts.authenticator.external().Poll());
      }
      if (absl::AbsDuration(now - sampled) >= ActivityRecorder::kPeriod && parts.engine.serving()) {
        sampled = now;
        note("activity", activity.Sample(now));
      }
      const Json policy = parts.config->At("/retention_policy");
      if (!policy.contains("schedule") ||
          Schedule::Parse(policy["schedule"], "")->Next(swept) > now)
        continue;
      swept = now;
      note("retention_policy",
           store::ApplyRetention(parts.database, parts.logs,
                                 {policy["log_retention_days"], policy["metric_retention_days"],
                                  policy["audit_retention_days"]},
                                 now));
    }
  });
}

}  // namespace drover::service
