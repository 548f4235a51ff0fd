#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "drover/v1/agent.pb.h"

namespace drover::auth {

// Keeps secrets out of the database and the core: they are sealed on arrival, and opened only on
// the way to an agent. Thread-safe.
class Vault {
 public:
  // Without a key file, it refuses whatever would need one.
  static absl::StatusOr<Vault> Open(const std::string& key_file, std::string cluster_id);

  // Equal secrets give equal ciphertexts, which is how applying one again changes nothing.
  absl::Status Seal(google::protobuf::Message& message) const;
  // Returns false for a command that cannot be opened and must not be sent. A Start that cannot be
  // opened gets a `problem` instead.
  bool Unseal(v1::MasterMessage& message) const;
  // Opens one value of this job. Returns whether it could.
  bool Reveal(int64_t job, v1::Value& value) const;

 private:
  std::string Derive(const std::string& purpose) const;

  std::string key_;
  std::string cluster_id_;
};

}  // namespace drover::auth
