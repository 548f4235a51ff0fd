#pragma once

#include "master/auth/certificates.h"
#include "master/auth/tokens.h"

namespace drover::auth {

inline constexpr absl::Duration kInvitationLifetime = absl::Hours(1);

// Stores `token` as a join token, and returns it with its secret and the command that uses it.
absl::StatusOr<v1::Token> Invite(const config::MasterConfig& config,
                                 const Certificates& certificates, Tokens& tokens, v1::Token token,
                                 absl::Duration lifetime,
                                 const store::AuditHandle& audit = nullptr);

std::string JoinCommand(const std::string& addresses, const std::string& token,
                        const Certificates& certificates);

// Returns the addresses of all masters, as HOST:PORT separated by commas.
std::string AddressesOf(const config::MasterConfig& config);

}  // namespace drover::auth
