#include "master/background/garbage_collector.h"

#include <spdlog/spdlog.h>

#include "common/base/time.h"
#include "master/store/garbage.h"

namespace drover::background {

GarbageCollector::GarbageCollector(store::Database& database, store::ContextPins& pins,
                                   engine::Engine& engine)
    : database_(database), pins_(pins), engine_(engine), thread_([this] { Run(); }) {}

GarbageCollector::~GarbageCollector() { wakes_.Close(); }

void GarbageCollector::Run() {
  // The first pass waits, so that it does not slow down recovery.
  for (absl::Duration timeout = absl::Minutes(1); wakes_.Take(timeout); timeout = absl::Hours(1)) {
    const absl::Time began = SteadyNow();
    for (const absl::Status& step : {DropSpecs(), DropContexts(), store::DropOrphans(database_)}) {
      if (!step.ok())
        spdlog::warn("the clean-up of the database will try again: {}", MessageOf(step));
    }
    // A pass reads whole tables, so this pause keeps a run of deletions from loading the database.
    absl::SleepFor(4 * (SteadyNow() - began));
  }
}

// Specs are dropped through the core, which alone knows whether it is about to use one again.
absl::Status GarbageCollector::DropSpecs() {
  for (std::string after;;) {
    ASSIGN_OR_RETURN(const std::vector<std::string> digests, store::UnusedSpecs(database_, after));
    if (digests.empty()) return absl::OkStatus();
    after = digests.back();
    RETURN_IF_ERROR(engine_
                        .Call<bool>([digests](core::Core& core) {
                          core.DropSpecs(digests);
                          return true;
                        })
                        .status());
  }
}

absl::Status GarbageCollector::DropContexts() {
  for (std::string after;;) {
    ASSIGN_OR_RETURN(const std::vector<std::string> digests,
                     store::UnusedContexts(database_, after));
    if (digests.empty()) return absl::OkStatus();
    after = digests.back();
    for (const std::string& digest : digests)
      RETURN_IF_ERROR(pins_.DropIfUnused(database_, digest));
  }
}

}  // namespace drover::background
