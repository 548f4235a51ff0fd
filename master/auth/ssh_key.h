#pragma once

#include <string>

namespace drover::auth {

// As OpenSSH's files hold them.
struct SshKey {
  std::string private_file;
  std::string public_file;
};

// The Ed25519 pair for 32 secret bytes.
SshKey SshKeyFrom(const std::string& seed);

// `type` is "RSA", "ECDSA" or "ED25519".
SshKey NewSshKey(const std::string& type, int rsa_bits);

}  // namespace drover::auth
