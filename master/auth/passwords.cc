#include "master/auth/passwords.h"

#include <absl/strings/escaping.h>
#include <crypt.h>
#include <openssl/sha.h>
#include <re2/re2.h>
#include <sodium.h>

#include <array>
#include <memory>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/time.h"

namespace drover::auth {
namespace {

constexpr uint32_t kPasses = 2;
constexpr size_t kMemoryBytes = 19 * limits::kMiB;
constexpr size_t kMaxBuckets = 100'000;
// bcrypt reads no more of a password than this.
constexpr size_t kBcryptBytes = 72;

bool MatchesBcrypt(const std::string& password, const std::string& hash) {
  const auto state = std::make_unique<crypt_data>();
  const char* computed = crypt_rn(password.substr(0, kBcryptBytes).c_str(), hash.c_str(),
                                  state.get(), sizeof(crypt_data));
  // Whatever was imported, a blank password opens no account.
  return computed != nullptr && SecretsAreEqual(computed, hash) && password != Prehash("") &&
         password.size() == size_t{2} * SHA512_DIGEST_LENGTH &&
         password.find('\0') == std::string::npos;
}

bool Matches(const std::string& password, const std::string& hash) {
  if (IsBcryptHash(hash)) return MatchesBcrypt(password, hash);
  return crypto_pwhash_str_verify(hash.c_str(), password.data(), password.size()) == 0;
}

}  // namespace

bool IsBcryptHash(const std::string& hash) {
  // Each step of the cost doubles the time of a check. Determined's is 15.
  static const RE2 kBcrypt(R"(\$2[aby]\$(0[4-9]|1[0-7])\$[./A-Za-z0-9]{53})");
  return RE2::FullMatch(hash, kBcrypt);
}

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
  const bool matches = Matches(password, hash.empty() ? kDummyHash : hash);
  hash_slots_.release();
  if (!matches) return absl::UnauthenticatedError("the name or the password is wrong");
  return Charge(user, address, now, -1);
}

}  // namespace drover::auth
