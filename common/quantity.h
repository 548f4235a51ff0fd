#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>

namespace drover {

// Reads "512", "1.5 GiB", "2g" or "64Mi". As in Docker, every unit is a power of 1024.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);

// Such as "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace drover
