#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "drover/v1/agent.pb.h"

namespace drover::auth {

// Keeps secrets out of the database and the core: they are sealed on arrival, and opened only on
// the way to an agent. Thread-safe.
class Vault {
 public:
  // Without a key file, the vault refuses any value that needs a key.
  static absl::StatusOr<Vault> Open(const std::string& key_file, std::string cluster_id);

  // Encrypts the secret values in `message`, in place. Equal secrets give equal ciphertexts, so
  // applying a secret again changes nothing.
  absl::Status Seal(google::protobuf::Message& message) const;
  // Decrypts the values in a command for an agent, in place. Returns false if that fails, and the
  // command must then not be sent. A Start that cannot be decrypted gets a `problem` instead.
  bool Unseal(v1::MasterMessage& message) const;
  // Decrypts one value of this job in place, or derives it if it is the job's SSH key. Returns
  // false on failure.
  bool Reveal(int64_t job, v1::Value& value) const;

 private:
  std::string Derive(const std::string& purpose) const;

  std::string key_;
  std::string cluster_id_;
};

}  // namespace drover::auth
