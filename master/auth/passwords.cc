#include "master/auth/passwords.h"

#include <absl/strings/escaping.h>
#include <openssl/sha.h>
#include <sodium.h>

#include <array>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/time.h"

namespace drover::auth {
namespace {

constexpr uint32_t kPasses = 2;
constexpr size_t kMemoryBytes = 19 * limits::kMiB;
constexpr size_t kMaxBuckets = 100'000;

}  // namespace

absl::StatusOr<std::string> HashPassword(const std::string& password) {
  if (password.size() < limits::kMinPasswordBytes || password.size() > limits::kNameBytes)
    return Invalid("a password has ", limits::kMinPasswordBytes, " to ", limits::kNameBytes,
                   " characters");
  return HashPrehashed(Prehash(password));
}

std::string Prehash(const std::string& password) {
  const std::string salted = "GubPEmmotfiK9TMD6Zdw" + password;
  std::string digest(SHA512_DIGEST_LENGTH, 0);
  SHA512(reinterpret_cast<const unsigned char*>(salted.data()), salted.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

absl::StatusOr<std::string> HashPrehashed(const std::string& password) {
  if (password.size() != size_t{2} * SHA512_DIGEST_LENGTH)
    return Invalid("a password must not be empty");
  std::array<char, crypto_pwhash_STRBYTES> encoded{};
  if (sodium_init() < 0 ||
      crypto_pwhash_str_alg(encoded.data(), password.data(), password.size(), kPasses, kMemoryBytes,
                            crypto_pwhash_ALG_ARGON2ID13) != 0)
    return ErrnoError("cannot hash the password");
  return encoded.data();
}

absl::Status PasswordChecker::Charge(const std::string& user, const std::string& address,
                                     absl::Time now, int tries) {
  struct Bucket {
    std::string key;
    absl::Duration cost;
    int burst;
  };
  // The first bucket fills long before the third, so one address cannot lock a user out.
  const std::array<Bucket, 3> buckets = {{{Sha256(user) + address, absl::Minutes(1), 5},
                                          {address, absl::Seconds(2), 100},
                                          {Sha256(user), absl::Seconds(10), 50}}};
  const std::lock_guard lock(mutex_);
  if (drained_at_.size() > kMaxBuckets)
    absl::erase_if(drained_at_, [&](const auto& entry) { return entry.second < now; });
  for (const auto& [key, cost, burst] : buckets) {
    const auto drained = drained_at_.find(key);
    if (tries > 0 && drained != drained_at_.end() && drained->second - now > cost * (burst - 1))
      return absl::ResourceExhaustedError(
          "too many failed logins; try again in " +
          RoughDuration(drained->second - now - cost * (burst - 1)));
  }
  for (const Bucket& bucket : buckets)
    drained_at_[bucket.key] = std::max(drained_at_[bucket.key], now) + bucket.cost * tries;
  return absl::OkStatus();
}

absl::Status PasswordChecker::Check(const std::string& user, const std::string& address,
                                    const std::string& password, const std::string& hash,
                                    absl::Time now) {
  static const std::string kDummyHash = HashPassword(RandomHex(16)).value();
  RETURN_IF_ERROR(Charge(user, address, now, 1));
  hash_slots_.acquire();
  const int result = crypto_pwhash_str_verify((hash.empty() ? kDummyHash : hash).c_str(),
                                              password.data(), password.size());
  hash_slots_.release();
  if (result != 0) return absl::UnauthenticatedError("the name or the password is wrong");
  return Charge(user, address, now, -1);
}

}  // namespace drover::auth
