#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "drover/v1/job.pb.h"

namespace drover::formats {

// The scripts that Drover starts tasks with.

// The content of a file in the folder "launchers".
std::string Launcher(const std::string& name);

// Has the command run after the working directory's startup-hook.sh, if there is one.
void SetHookedCommand(const std::vector<std::string>& words, v1::Container& container);

// Makes a spec with `interactive` the job that it stands for. Its idle timeout must be set.
absl::Status AddLauncher(v1::JobSpec& spec);

// For a container that runs sshd as somebody whom its image may not know.
inline constexpr char kSshUser[] = "drover";

}  // namespace drover::formats
