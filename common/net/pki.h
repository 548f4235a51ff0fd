#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

// Keys and certificates, all as PEM.
namespace drover::pki {

struct KeyPair {
  // The certificate may be followed by the rest of its chain.
  std::string certificate;
  std::string key;
};

struct Subject {
  std::string name;
  std::string public_key;
  // With names or addresses here, the certificate is valid only for a server. Without any, it is
  // valid only for a client.
  std::vector<std::string> hosts;
  absl::Duration lifetime;
};

struct Certificate {
  // Returns the time at which two thirds of the certificate's lifetime have passed.
  absl::Time RenewalTime() const { return start + (end - start) * 2 / 3; }

  std::string pem;
  std::string name;
  std::vector<std::string> hosts;
  // The SHA-256 digests of the certificate and of its public key.
  std::string fingerprint;
  std::string key_digest;
  absl::Time start;
  absl::Time end;
};

// Generates a private key on the curve P-256.
std::string NewKey();
absl::StatusOr<std::string> PublicKeyOf(const std::string& key);

// Returns a certificate for "localhost" that is its own authority. The same 32 bytes always give
// the same pair, so it need not be stored.
KeyPair DeriveSelfSigned(const std::string& seed);

KeyPair NewAuthority();
absl::StatusOr<std::string> Issue(const KeyPair& authority, const Subject& subject);
bool WasIssuedBy(const std::string& certificate, const std::string& authority);

// Parses the first certificate in `pem`.
absl::StatusOr<Certificate> Parse(const std::string& pem);
// Reads a certificate and a private key, and checks that they match.
absl::StatusOr<KeyPair> Load(const std::string& certificate_file, const std::string& key_file);

// Returns the certificate with this fingerprint from the chain that a TLS server presents. Sends
// the server nothing beyond the handshake.
absl::StatusOr<std::string> FetchAuthority(const std::string& address,
                                           const std::string& fingerprint);

}  // namespace drover::pki
