#pragma once

#include <cstdint>

namespace drover {

// A collected entry's offset is this plus its end in the agent's file. So it never equals the
// offset of a line in the report file.
inline constexpr int64_t kCollectedOffsetBase = -(int64_t{1} << 60);

}  // namespace drover
