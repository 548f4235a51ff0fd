// The rules for reaching into tasks, and for what a TensorBoard reaches.
#pragma once

#include "master/service/rules.h"

namespace drover::service {

// To be inside a task is to be its owner, with their secrets and their Unix user. So only they and
// admins may, unless it is an endpoint that is shared.
absl::Status CheckAttach(const Parts& parts, const auth::Caller& caller,
                         const v1::AttachRequest& request);
// The same, for endpoints only. Without a port it is the first.
absl::Status CheckEndpoint(const Parts& parts, const auth::Caller& caller, JobId job,
                           std::optional<int> port);
absl::Status CheckShellKey(const Parts& parts, const v1::AttachRequest& request);

// That the caller may see it, or is the task of a TensorBoard that shows it.
absl::Status CheckShown(const Parts& parts, const auth::Caller& caller, Reference reference);

}  // namespace drover::service
