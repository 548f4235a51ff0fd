#pragma once

#include "master/admission/pipeline.h"

namespace drover::admission {

// Parses the request's file, admits each document in it, and adds them to `submission`.
absl::Status AddDocuments(const Pipeline& pipeline, const config::MasterConfig& config,
                          engine::Engine& engine, const auth::Caller& caller,
                          const v1::ApplyRequest& request, core::Submission& submission);

}  // namespace drover::admission
