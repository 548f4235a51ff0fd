#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace drover::cli {

// A command's exit code.
using Outcome = absl::StatusOr<int>;

// The flags that every command takes.
struct Globals {
  std::string master;
  // "table", "json" or "csv".
  std::string output = "table";

  bool json() const { return output == "json"; }
  bool csv() const { return output == "csv"; }
};

}  // namespace drover::cli
