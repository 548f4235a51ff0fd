#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <mutex>
#include <optional>

#include "master/store/audit.h"
#include "master/store/instances.h"

namespace drover::auth {

// The live machines of all providers, held in memory and written through to the database. An agent
// with an instance's name is admitted only until the instance starts to end, so there is nothing to
// revoke. Thread-safe.
class Instances {
 public:
  Instances(store::Database& database, std::string signing_key)
      : database_(database), signing_key_(std::move(signing_key)) {}

  // Returns a random instance name that contains the start of the cluster's identifier.
  static std::string NewName(const std::string& cluster_id);
  // Whether `name` is an instance name of this cluster or, if `cluster_id` is empty, of any
  // cluster.
  static bool IsName(const std::string& name, const std::string& cluster_id = "");

  // Returns the instance's join token. It is derived and not stored, so that a request to the
  // provider can be repeated exactly.
  std::string TokenOf(const std::string& name) const;
  // Checks the token and binds the instance to this key, after which the token works for no other
  // key.
  absl::Status Enroll(const std::string& name, const std::string& token,
                      const std::string& key_digest, const store::AuditHandle& audit);
  // Returns the instance's pool, if the instance may connect with this key.
  absl::StatusOr<std::string> Admit(const std::string& name, const std::string& key_digest);

  absl::StatusOr<std::map<std::string, v1::Instance>> All();
  // Runs `change` on the instance's record, which is empty for a new instance, and stores the
  // record if `change` returns OK.
  absl::Status Change(const std::string& name,
                      absl::FunctionRef<absl::Status(v1::Instance&)> change,
                      const store::AuditHandle& audit = nullptr);

 private:
  absl::Status Load();

  store::Database& database_;
  const std::string signing_key_;
  std::mutex mutex_;
  // Whether `live_` matches the database. False at first, and after a write whose outcome is
  // unknown.
  bool loaded_ = false;
  std::map<std::string, v1::Instance> live_;
};

}  // namespace drover::auth
