#pragma once

#include "master/auth/certificates.h"
#include "master/auth/tokens.h"

namespace drover::auth {

inline constexpr absl::Duration kInvitationLifetime = absl::Hours(1);

// Makes `token` a join token, with the command that uses it.
absl::StatusOr<v1::Token> Invite(const config::MasterConfig& config,
                                 const Certificates& certificates, Tokens& tokens, v1::Token token,
                                 absl::Duration lifetime,
                                 const store::AuditHandle& audit = nullptr);

std::string JoinCommand(const std::string& addresses, const std::string& token,
                        const Certificates& certificates);

// All masters, as HOST:PORT with commas.
std::string AddressesOf(const config::MasterConfig& config);

}  // namespace drover::auth
