#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <mutex>
#include <optional>

#include "master/store/audit.h"
#include "master/store/instances.h"

namespace drover::auth {

// The live machines of all providers, in memory and written through. An agent with such a name is
// admitted only while its instance is wanted, so there is nothing to revoke. Thread-safe.
class Instances {
 public:
  Instances(store::Database& database, std::string signing_key)
      : database_(database), signing_key_(std::move(signing_key)) {}

  // A name has the start of its cluster's identifier in it.
  static std::string NewName(const std::string& cluster_id);
  // Of any cluster, if `cluster_id` is empty.
  static bool IsName(const std::string& name, const std::string& cluster_id = "");

  // It is derived and not stored, so that a request can be repeated word for word.
  std::string TokenOf(const std::string& name) const;
  // Uses the token up, for this key.
  absl::Status Enroll(const std::string& name, const std::string& token,
                      const std::string& key_digest, const store::AuditHandle& audit);
  // The pool of the instance, if it may connect with this key.
  absl::StatusOr<std::string> Admit(const std::string& name, const std::string& key_digest);

  absl::StatusOr<std::map<std::string, v1::Instance>> All();
  // `change` gets an empty record if there is none, and it is stored if that returns OK.
  absl::Status Change(const std::string& name,
                      absl::FunctionRef<absl::Status(v1::Instance&)> change,
                      const store::AuditHandle& audit = nullptr);

 private:
  absl::Status Load();

  store::Database& database_;
  const std::string signing_key_;
  std::mutex mutex_;
  // False at first, and after a write whose outcome is not known.
  bool current_ = false;
  std::map<std::string, v1::Instance> live_;
};

}  // namespace drover::auth
