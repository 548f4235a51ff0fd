#pragma once

#include <absl/status/status.h>
#include <netinet/in.h>

namespace drover::agent {

// In the calling thread's network namespace, gives what leaves by this link this source address.
absl::Status TranslateSource(uint32_t link, in_addr address);

}  // namespace drover::agent
