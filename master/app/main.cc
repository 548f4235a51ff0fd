// drover-master.

#include <malloc.h>
#include <spdlog/spdlog.h>

#include "common/base/logging.h"
#include "master/app/lead.h"
#include "master/app/set_up.h"
#include "master/config/master_schema.h"

// jemalloc's settings. Without the background thread, an idle master would not return freed memory
// to the system.
// NOLINTNEXTLINE(readability-identifier-naming,cppcoreguidelines-avoid-non-const-global-variables)
const char* malloc_conf = "background_thread:true,dirty_decay_ms:2000";

// conda-forge's jemalloc lacks aligned_alloc, and its free() would crash on memory from glibc's
// version.
void* aligned_alloc(size_t alignment, size_t size) noexcept { return memalign(alignment, size); }

namespace drover {
namespace {

absl::StatusOr<int> Main(int argc, char** argv) {
  const Program program = {
      .name = "drover-master",
      .summary =
          "Schedules jobs and searches over a cluster's agents, and keeps them in PostgreSQL.",
      .default_file = "/etc/drover/master.yaml",
      .flags = SetUpFlags()};
  const Invocation invocation = ReadSettings(program, config::MasterSchema(), argc, argv);
  if (invocation.exit_code) return *invocation.exit_code;
  SetUpLogging(invocation.settings["log"]["level"], invocation.settings["log"]["color"]);
  ASSIGN_OR_RETURN(config::MasterConfig config, config::ToMasterConfig(invocation.settings));
  if (std::optional<absl::StatusOr<int>> done = RunSetUp(config, invocation.flags))
    return *std::move(done);
  return Lead(std::move(config),
              [&] { return ReadLayers(program, config::MasterSchema(), invocation.flags); });
}

}  // namespace
}  // namespace drover

int main(int argc, char** argv) {
  const absl::StatusOr<int> code = drover::Main(argc, argv);
  if (!code.ok()) spdlog::critical("{}", drover::MessageOf(code.status()));
  return code.value_or(1);
}
