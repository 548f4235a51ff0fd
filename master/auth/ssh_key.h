#pragma once

#include <string>

namespace drover::auth {

// A key pair in the formats of OpenSSH's files.
struct SshKey {
  std::string private_file;
  std::string public_file;
};

// Derives an Ed25519 key pair from 32 secret bytes.
SshKey SshKeyFrom(const std::string& seed);

// `type` is "RSA", "ECDSA" or "ED25519".
SshKey NewSshKey(const std::string& type, int rsa_bits);

}  // namespace drover::auth
