#pragma once

#include "master/service/parts.h"

namespace drover::service {

// Reads the request's file, and adds what it holds to the submission, ready for the core.
absl::Status AddDocuments(const Parts& parts, const auth::Caller& caller,
                          const v1::ApplyRequest& request, core::Submission& submission);

}  // namespace drover::service
