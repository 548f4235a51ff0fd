#pragma once

#include <absl/status/status.h>
#include <netinet/in.h>

namespace drover::agent {

// In the calling thread's network namespace, sets `address` as the source of all packets that leave
// by `link`.
absl::Status AddSourceNat(uint32_t link, in_addr address);

}  // namespace drover::agent
