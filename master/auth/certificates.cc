#include "master/auth/certificates.h"

#include <absl/time/clock.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/net/route.h"
#include "common/os/file.h"

namespace drover::auth {
namespace {

constexpr absl::Duration kServerLifetime = absl::Hours(24 * 365);

std::vector<std::string> HostsOf(const config::MasterConfig& config) {
  std::set<std::string> hosts = {"localhost", "127.0.0.1"};
  for (const std::string& configured : config.addresses) {
    std::string host;
    for (const std::string& address : SplitAddresses(configured, 0)) {
      RE2::FullMatch(address, R"(\[?(.*?)\]?:\d+)", &host);
      hosts.insert(host);
    }
  }
  return {hosts.begin(), hosts.end()};
}

// Appends the authority to the chain, so that a client can find and trust it by its fingerprint
// alone.
absl::Status WriteServerCertificate(const config::MasterConfig& config,
                                    const pki::KeyPair& authority) {
  ASSIGN_OR_RETURN(const std::string key, ReadFile(config.tls.key));
  ASSIGN_OR_RETURN(const std::string public_key, pki::PublicKeyOf(key));
  ASSIGN_OR_RETURN(
      const std::string issued,
      pki::Issue(authority, {"drover-master", public_key, HostsOf(config), kServerLifetime}));
  spdlog::info("writing a new certificate to {}", config.tls.certificate);
  return ReplaceFile(config.tls.certificate, issued + authority.certificate);
}

absl::Status CreateIfMissing(const fs::path& path, const std::string& content) {
  if (path.empty() || Exists(path)) return absl::OkStatus();
  RETURN_IF_ERROR(CreateFolders(path.parent_path()));
  return ReplaceFile(path, content);
}

}  // namespace

absl::StatusOr<Certificates> LoadCertificates(const config::MasterConfig& config) {
  const config::TlsSettings& tls = config.tls;
  Certificates loaded;
  if (tls.certificate.empty()) return loaded;
  if (!Exists(tls.certificate))
    return absl::NotFoundError("there is no " + tls.certificate +
                               "; drover-master --init makes it");
  ASSIGN_OR_RETURN(loaded.server, pki::Load(tls.certificate, tls.key));
  if (tls.authority.empty()) return loaded;
  ASSIGN_OR_RETURN(loaded.authority.certificate, ReadFile(tls.authority));
  const absl::StatusOr<pki::Certificate> authority = pki::Parse(loaded.authority.certificate);
  if (!authority.ok()) return Invalid(tls.authority, ": ", authority.status().message());
  if (tls.authority_key.empty()) return loaded;
  ASSIGN_OR_RETURN(loaded.authority, pki::Load(tls.authority, tls.authority_key));
  if (!pki::WasIssuedBy(loaded.server.certificate, loaded.authority.certificate)) return loaded;

  loaded.fingerprint = authority->fingerprint;
  const pki::Certificate server = pki::Parse(loaded.server.certificate).value();
  if (server.RenewalTime() < absl::Now() || server.hosts != HostsOf(config)) {
    RETURN_IF_ERROR(WriteServerCertificate(config, loaded.authority));
    ASSIGN_OR_RETURN(loaded.server, pki::Load(tls.certificate, tls.key));
  }
  return loaded;
}

pki::KeyPair FallbackCertificate(const std::string& signing_key) {
  return pki::DeriveSelfSigned(Hmac(signing_key, "fallback certificate"));
}

absl::Status CreateMissingKeys(const config::MasterConfig& config) {
  const config::TlsSettings& tls = config.tls;
  RETURN_IF_ERROR(CreateIfMissing(config.secret_key_file, RandomHex(32) + "\n"));
  if (tls.authority_key.empty()) return absl::OkStatus();
  if (!Exists(tls.authority)) {
    const pki::KeyPair created = pki::NewAuthority();
    RETURN_IF_ERROR(CreateIfMissing(tls.authority_key, created.key));
    RETURN_IF_ERROR(CreateIfMissing(tls.authority, created.certificate));
  }
  if (Exists(tls.certificate)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const pki::KeyPair authority, pki::Load(tls.authority, tls.authority_key));
  RETURN_IF_ERROR(CreateIfMissing(tls.key, pki::NewKey()));
  return WriteServerCertificate(config, authority);
}

}  // namespace drover::auth
