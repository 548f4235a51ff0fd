#pragma once

#include "common/findings.h"
#include "master/auth/certificates.h"

namespace drover::service {

// What the master can check of itself without leading.
void CheckOwnSettings(const config::MasterConfig& config, const auth::Certificates& certificates,
                      Checklist& list);

}  // namespace drover::service
