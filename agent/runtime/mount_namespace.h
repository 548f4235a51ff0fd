#pragma once

#include <sys/types.h>

#include "common/os/file.h"

namespace drover::agent {

// Whether this process may create mount namespaces.
bool CanUnshareMounts();

// Whether both processes exist, and are in different mount namespaces.
bool HaveSeparateMounts(pid_t a, pid_t b);

// Mounts `folder` over `target` in the mount namespace of a running process. Needs Linux 5.2.
absl::Status MountOver(pid_t pid, const fs::path& target, const Fd& folder);

}  // namespace drover::agent
