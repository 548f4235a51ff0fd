#pragma once

#include "common/net/pki.h"
#include "master/config/master_config.h"

namespace drover::auth {

// The content of the certificate and key files that the settings name. Empty without TLS.
struct Certificates {
  pki::KeyPair server;
  // The authority for agents' certificates. It has a key only if the master issues them.
  pki::KeyPair authority;
  // The authority's fingerprint, if the authority has also issued the server's certificate.
  std::string fingerprint;
};

// Reads the files. A server certificate from the master's own authority is renewed first if it is
// due, or if its hosts differ from the master's addresses.
absl::StatusOr<Certificates> LoadCertificates(const config::MasterConfig& config);

// Returns what the HTTP port of a master without TLS presents to a client that insists on it.
pki::KeyPair FallbackCertificate(const std::string& signing_key);

// Creates the authority, the server's certificate and the key for secrets, where the settings name
// files that do not exist.
absl::Status CreateMissingKeys(const config::MasterConfig& config);

}  // namespace drover::auth
