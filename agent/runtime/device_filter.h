#pragma once

#include <absl/status/status.h>

#include <vector>

#include "common/os/file.h"

namespace drover::agent {

// Denies the processes of a cgroup v2 access to these character devices. Version 2 has no file for
// this, so a BPF program is attached, which lasts as long as the cgroup.
absl::Status DenyDevices(const fs::path& cgroup, const std::vector<dev_t>& devices);

}  // namespace drover::agent
