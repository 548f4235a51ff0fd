#include "master/core/jobs/rendezvous.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>

namespace drover::core {

bool RunsStandalone(const v1::Container& container) {
  static const RE2 kCommand(
      R"(\b(torchrun|torch\.distributed\.(run|launch))(\s+-\S+(\s+[^-\s]\S*)?)*\s+--standalone\b)");
  return RE2::PartialMatch(absl::StrJoin(container.command(), " "), kCommand);
}

void AddRendezvous(const v1::Job& job, const v1::Attempt& attempt, int tasks, int port,
                   v1::Container& container) {
  auto& environment = *container.mutable_environment();
  // Sets a variable unless it is set. Returns the value in effect, so that a job's own MASTER_PORT
  // is also torchrun's.
  const auto set_default = [&](const char* name, const absl::AlphaNum& value) {
    return std::string(environment.insert({name, absl::StrCat(value)}).first->second);
  };
  const int processes = std::max(attempt.slots_size(), 1);
  // torchrun takes each of its flags from a variable PET_*, and so does `accelerate launch`.
  if (processes > 1) set_default("PET_NPROC_PER_NODE", processes);
  if (tasks == 1 || RunsStandalone(container)) {
    // Tasks may share their host's network, where only one can have torchrun's usual port.
    if (port != 0) set_default("PET_MASTER_PORT", port);
    return;
  }
  set_default("PET_NNODES", tasks);
  set_default("PET_NODE_RANK", set_default("NODE_RANK", attempt.rank()));
  set_default("PET_MASTER_ADDR", set_default("MASTER_ADDR", job.chief_address()));
  set_default("PET_MASTER_PORT", set_default("MASTER_PORT", job.chief_port()));
  // For a command that is itself the task's one process. Launchers replace these for their own.
  set_default("RANK", attempt.rank());
  set_default("WORLD_SIZE", tasks);
  // Lightning takes this as a sign that it need not start a process for each further device.
  if (processes == 1) set_default("LOCAL_RANK", 0);
  // Lightning's Trainer and Fabric, which would otherwise assume one node.
  set_default("PL_TRAINER_NUM_NODES", tasks);
  set_default("LT_NUM_NODES", tasks);
}

}  // namespace drover::core
