#pragma once

#include <string>

namespace drover {

// Returns a git remote's URL without a user, a password, a query or a fragment.
std::string WithoutCredentials(std::string url);

}  // namespace drover
