#pragma once

#include <absl/strings/string_view.h>

#include <map>
#include <string>

namespace drover::test {

// Each gives arbitrary bytes to one of Drover's parsers, and uses the result as the programs do. It
// throws if something that must hold does not.
using FuzzTarget = void (*)(absl::string_view);

const std::map<std::string, FuzzTarget>& FuzzTargets();

}  // namespace drover::test
