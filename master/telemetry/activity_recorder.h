#pragma once

#include "master/engine/engine.h"
#include "master/store/activity.h"
#include "master/store/database.h"
#include "master/telemetry/change_notifier.h"
#include "master/telemetry/metrics_exporter.h"

namespace drover::telemetry {

// Stores how busy pools and jobs' GPUs are. The samples of each pool or job, its subject, are
// averaged over periods that grow with the subject's age, up to five minutes. So short jobs show
// detail, and long ones take little space.
class ActivityRecorder {
 public:
  static constexpr absl::Duration kPeriod = absl::Seconds(5);

  ActivityRecorder(store::Database& database, engine::Engine& engine, MetricsExporter& metrics,
                   ChangeNotifier& notifier)
      : database_(database), engine_(engine), metrics_(metrics), notifier_(notifier) {}

  // To be called every kPeriod.
  absl::Status Sample(absl::Time now);

 private:
  struct Sums {
    void Add(const v1::Reading& gpu);
    v1::Activity Mean() const;

    double samples = 0;
    double slots = 0;
    double slots_used = 0;
    double readings = 0;
    double utilization = 0;
    double memory_bytes = 0;
  };
  struct Subject {
    int64_t age = 0;
    bool seen = false;
    Sums sums;
  };

  Sums& SumsOf(const std::string& name);

  store::Database& database_;
  engine::Engine& engine_;
  MetricsExporter& metrics_;
  ChangeNotifier& notifier_;

  std::map<std::string, Subject> subjects_;
};

}  // namespace drover::telemetry
