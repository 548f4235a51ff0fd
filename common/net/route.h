#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "common/net/pki.h"

namespace drover {

// How to reach a cluster's masters, of which one serves at a time.
struct Route {
  // Each as HOST:PORT.
  std::vector<std::string> addresses;
  bool tls = false;
  // The certificate authority to trust, as PEM. If empty, the system's authorities are trusted.
  std::string authority;
  // The name that the master's certificate must have, if it differs from the host.
  std::string server_name;
  bool skip_verify = false;
  // The client's certificate and key, if it has any.
  pki::KeyPair identity;
};

// Splits a list such as "a,b:9000", and adds `default_port` to each address that has no port.
std::vector<std::string> SplitAddresses(const std::string& text, int default_port);

// Whether this host, or HOST:PORT, is a loopback address.
bool IsLoopback(const std::string& address);

// Calls pki::FetchAuthority on each of the route's addresses until one answers.
absl::StatusOr<std::string> FindAuthority(const Route& route, const std::string& fingerprint);

}  // namespace drover
