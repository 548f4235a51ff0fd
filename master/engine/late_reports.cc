#include "master/engine/late_reports.h"

#include <absl/time/clock.h>

#include "master/store/history.h"

namespace drover::engine {

LateReports::LateReports(store::Database& database, Engine& engine)
    : database_(database), engine_(engine), thread_([this] { Run(); }) {
  engine.Subscribe([this](core::Effects& effects) {
    for (core::LateReport& late : effects.late_reports) reports_.Put(std::move(late));
  });
}

LateReports::~LateReports() { reports_.Close(); }

void LateReports::Run() {
  while (const auto reports = reports_.Take()) {
    for (const core::LateReport& late : *reports) {
      const absl::StatusOr<bool> handled = Deliver(late);
      if (!handled.ok()) absl::SleepFor(absl::Milliseconds(200));
      if (!handled.value_or(false)) reports_.Put(late);
    }
  }
}

absl::StatusOr<bool> LateReports::Deliver(const core::LateReport& late) {
  const auto lock = engine_.LockFinishedWork();
  absl::StatusOr<std::optional<core::StoredAttempt>> stored =
      store::ReadStoredAttempt(database_, AttemptId{late.report.attempt_id()});
  if (absl::IsUnavailable(stored.status())) return stored.status();
  return engine_.Call<bool>([late, attempt = std::move(stored).value_or(std::nullopt)](
                                core::Core& core) { return core.ReportLate(late, attempt); });
}

}  // namespace drover::engine
