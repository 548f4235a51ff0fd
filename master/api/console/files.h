#pragma once

#include <string_view>

namespace drover::web {

// The content of one of the console's files, such as "pages/job.js". Empty if there is none.
std::string_view FileNamed(std::string_view name);
// Returns a digest of all the console's files.
std::string_view Digest();

}  // namespace drover::web
