#include "master/auth/invitation.h"

#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/net/route.h"

namespace drover::auth {

std::string AddressesOf(const config::MasterConfig& config) {
  return absl::StrJoin(SplitAddresses(absl::StrJoin(config.addresses, ","), config.grpc_port), ",");
}

std::string JoinCommand(const std::string& addresses, const std::string& token,
                        const Certificates& certificates) {
  return absl::StrCat("drover-agent --join ", addresses, " --token ", token,
                      certificates.fingerprint.empty() ? "" : " --fingerprint ",
                      certificates.fingerprint);
}

absl::StatusOr<v1::Token> Invite(const config::MasterConfig& config,
                                 const Certificates& certificates, Tokens& tokens, v1::Token token,
                                 absl::Duration lifetime, const store::AuditHandle& audit) {
  if (certificates.authority.key.empty())
    return absl::FailedPreconditionError(
        "to issue certificates, the master needs security.tls, and client_ca and client_ca_key in "
        "resource_manager");
  if (!token.pool().empty() && !config.task_defaults.contains(token.pool()))
    return absl::NotFoundError("there is no pool " + Quote(token.pool()));
  token.set_kind("join");
  ASSIGN_OR_RETURN(token, tokens.Create(token, lifetime, audit));
  token.set_join_command(JoinCommand(AddressesOf(config), token.secret(), certificates));
  return token;
}

}  // namespace drover::auth
