#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <optional>
#include <string>

namespace drover {

// Reads "512", "1.5 GiB", "2g" or "64Mi". As in Docker, every unit is a power of 1024.
absl::StatusOr<int64_t> ParseBytes(absl::string_view text);

// Reads "2", "500m" or "4Gi" as Kubernetes does, up to 1Pi.
std::optional<double> ParseQuantity(const std::string& text);

// Formats a size for people, such as "1.5 GiB".
std::string FormatBytes(int64_t bytes);

}  // namespace drover
