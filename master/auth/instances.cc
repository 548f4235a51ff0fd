#include "master/auth/instances.h"

#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include "common/base/digest.h"

namespace drover::auth {
namespace {

bool IsActive(const v1::Instance& instance) {
  return !instance.name().empty() && instance.state() < v1::INSTANCE_STATE_ENDING;
}

}  // namespace

std::string Instances::NewName(const std::string& cluster_id) {
  return absl::StrCat("instance-", cluster_id.substr(0, 8), "-", RandomHex(6));
}

bool Instances::IsName(const std::string& name, const std::string& cluster_id) {
  static const RE2 kName("instance-[0-9a-f]{8}-[0-9a-f]{12}");
  return RE2::FullMatch(name, kName) && name.starts_with("instance-" + cluster_id.substr(0, 8));
}

std::string Instances::TokenOf(const std::string& name) const {
  return "drover_instance_" + absl::BytesToHexString(Hmac(signing_key_, "instance " + name));
}

absl::Status Instances::Enroll(const std::string& name, const std::string& token,
                               const std::string& key_digest, const store::AuditHandle& audit) {
  if (!SecretsAreEqual(token, TokenOf(name)))
    return absl::UnauthenticatedError("this name is for an instance, with its own token");
  return Change(
      name,
      [&](v1::Instance& instance) {
        if (!IsActive(instance) ||
            (!instance.key_digest().empty() && instance.key_digest() != key_digest))
          return absl::UnauthenticatedError("the token has been used, or its instance has ended");
        instance.set_key_digest(key_digest);
        return absl::OkStatus();
      },
      audit);
}

absl::StatusOr<std::string> Instances::Admit(const std::string& name,
                                             const std::string& key_digest) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Load());
  const auto found = live_.find(name);
  if (found == live_.end() || !IsActive(found->second) || found->second.key_digest() != key_digest)
    return absl::UnauthenticatedError(name + " has ended");
  return found->second.pool();
}

absl::StatusOr<std::map<std::string, v1::Instance>> Instances::All() {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Load());
  return live_;
}

absl::Status Instances::Change(const std::string& name,
                               absl::FunctionRef<absl::Status(v1::Instance&)> change,
                               const store::AuditHandle& audit) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Load());
  v1::Instance instance = live_.contains(name) ? live_[name] : v1::Instance();
  RETURN_IF_ERROR(change(instance));
  loaded_ = false;
  RETURN_IF_ERROR(store::CommitAudited(database_, audit, [&](store::Database& transaction) {
    return store::WriteInstance(transaction, instance);
  }));
  loaded_ = true;
  live_.erase(name);
  if (!instance.has_end_time()) live_[name] = std::move(instance);
  return absl::OkStatus();
}

absl::Status Instances::Load() {
  if (loaded_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<v1::Instance> stored, store::ReadLiveInstances(database_));
  live_.clear();
  for (const v1::Instance& instance : stored) live_[instance.name()] = instance;
  loaded_ = true;
  return absl::OkStatus();
}

}  // namespace drover::auth
