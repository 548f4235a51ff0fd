#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "drover/v1/job.pb.h"

namespace drover::formats {

// The scripts that Drover starts tasks with.

// The content of a file in the folder "launchers".
std::string Launcher(const std::string& name);

// Sets the first role's command to `words`, to run after the working directory's startup-hook.sh if
// there is one. With `user_token`, it also gets the variables that Determined's package logs in by.
void SetHookedCommand(const std::vector<std::string>& words, v1::JobSpec& spec);

// Turns a spec with `interactive` into a job that runs that notebook, TensorBoard or shell. The
// idle timeout must be set.
absl::Status AddLauncher(v1::JobSpec& spec);

// The user name in a container that runs sshd, since its image may have no entry for the task's
// user.
inline constexpr char kSshUser[] = "drover";

}  // namespace drover::formats
