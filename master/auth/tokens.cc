#include "master/auth/tokens.h"

#include <absl/strings/escaping.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/time.h"

namespace drover::auth {
namespace {

constexpr size_t kMaxCachedTokens = 100'000;

}  // namespace

absl::StatusOr<v1::Token> Tokens::Create(v1::Token token, absl::Duration lifetime,
                                         const store::AuditHandle& audit) {
  ASSIGN_OR_RETURN(std::vector<v1::Token> existing, store::ListTokens(database_, token.name()));
  std::erase_if(existing, [&](const v1::Token& other) { return other.kind() != token.kind(); });
  if (std::ssize(existing) >= limits::kTokensPerUser) {
    if (token.kind() != "session")
      return absl::ResourceExhaustedError(
          absl::StrCat("a user may have ", limits::kTokensPerUser, " tokens; revoke some"));
    RETURN_IF_ERROR(Revoke({existing.front().id()}));
  }
  const std::string secret = absl::StrCat("drover_", token.kind(), "_", RandomHex(24));
  token.set_id(RandomHex(8));
  *token.mutable_create_time() = ToProto(absl::Now());
  if (lifetime != absl::InfiniteDuration())
    *token.mutable_expire_time() = ToProto(absl::Now() + lifetime);
  if (audit) {
    audit->entry.set_detail("token " + token.id());
    // A login has no authenticated caller, so the entry gets the token's user.
    if (audit->entry.user().empty()) audit->entry.set_user(token.name());
  }
  RETURN_IF_ERROR(store::CommitAudited(database_, audit, [&](store::Database& transaction) {
    return store::WriteToken(transaction, Sha256(secret), token);
  }));
  token.set_secret(secret);
  return token;
}

absl::StatusOr<std::shared_ptr<const v1::Token>> Tokens::Find(absl::string_view secret) {
  const std::string digest = Sha256(secret);
  std::unique_lock lock(mutex_);
  const auto cached = by_digest_.find(digest);
  std::shared_ptr<const v1::Token> token = cached != by_digest_.end() ? cached->second : nullptr;
  const int64_t revocations = revocations_;
  lock.unlock();
  if (!token) {
    ASSIGN_OR_RETURN(const std::vector<v1::Token> stored, store::ReadToken(database_, digest));
    if (stored.empty()) return absl::UnauthenticatedError("the token is not valid");
    token = std::make_shared<const v1::Token>(stored.front());
    lock.lock();
    if (by_digest_.size() >= kMaxCachedTokens) by_digest_.clear();
    // The token is not cached if it may have been revoked since it was read.
    if (revocations == revocations_) by_digest_[digest] = token;
  }
  if (store::ExpiryOf(*token) <= absl::Now())
    return absl::UnauthenticatedError("the token has expired");
  return token;
}

std::shared_ptr<const v1::Token> Tokens::FindCached(absl::string_view secret) {
  const std::string digest = Sha256(secret);
  const std::lock_guard lock(mutex_);
  const auto cached = by_digest_.find(digest);
  return cached != by_digest_.end() ? cached->second : nullptr;
}

absl::Status Tokens::Revoke(const std::vector<std::string>& ids, const store::AuditHandle& audit) {
  absl::Status deleted = store::CommitAudited(database_, audit, [&](store::Database& transaction) {
    return store::DeleteTokens(transaction, ids);
  });
  const std::lock_guard lock(mutex_);
  ++revocations_;
  absl::erase_if(by_digest_, [&](const auto& entry) {
    return std::ranges::count(ids, entry.second->id()) > 0;
  });
  return deleted;
}

void Tokens::Forget(const std::string& name) {
  const std::lock_guard lock(mutex_);
  ++revocations_;
  absl::erase_if(by_digest_, [&](const auto& entry) { return entry.second->name() == name; });
}

std::string TaskToken(const std::string& signing_key, AttemptId attempt) {
  const std::string claim = absl::StrCat("drover_task_", Raw(attempt), "_");
  return claim + absl::BytesToHexString(Hmac(signing_key, claim));
}

std::string OwnerToken(const std::string& signing_key, AttemptId attempt) {
  const std::string claim = absl::StrCat(kOwnerTokenPrefix, Raw(attempt), "_");
  return claim + absl::BytesToHexString(Hmac(signing_key, claim));
}

std::string PodToken(const std::string& signing_key, const std::string& pod) {
  return absl::StrCat(kPodTokenPrefix, pod, "_",
                      absl::BytesToHexString(Hmac(signing_key, "pod " + pod)));
}

}  // namespace drover::auth
