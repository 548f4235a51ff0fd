#pragma once

#include <optional>
#include <string>

#include "drover/v1/agent.pb.h"

namespace drover {

// Returns the registry's host, given an image's name or a registry's address with a slash added.
// Docker Hub has several names, for all of which this returns "docker.io".
std::string RegistryOf(const std::string& name);

// Whether a container engine's message says that the image does not exist, or that access is
// denied. Any other failure of a pull may be transient.
bool IsFinalPullError(const std::string& message);

// Returns the login for the container's image, from the pod's pull secrets or else the container's
// `registry_auth`. Its `auth` is split into user and password. Credentials that are skipped are
// explained in `notes`.
std::optional<v1::RegistryAuth> LoginFor(const v1::Start& start, const v1::Container& container,
                                         std::vector<std::string>& notes);

}  // namespace drover
