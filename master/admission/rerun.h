#pragma once

#include "master/auth/rights.h"
#include "master/authz/authorizer.h"
#include "master/config/master_config.h"
#include "master/core/types.h"
#include "master/store/database.h"

namespace drover::admission {

// Translates a request with `rerun` into the jobs to submit. They have yet to pass the pipeline.
absl::StatusOr<core::Submission::Jobs> TranslateRerun(const config::MasterConfig& config,
                                                      const authz::Authorizer& authorizer,
                                                      store::Database& database,
                                                      const auth::Caller& caller,
                                                      const v1::SubmitJobRequest& request,
                                                      std::vector<std::string>& warnings);

}  // namespace drover::admission
