#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <mutex>
#include <semaphore>
#include <string>

namespace drover::auth {

// Hashes a password with Argon2id and a new salt. A password that is too short or too long is an
// error.
absl::StatusOr<std::string> HashPassword(const std::string& password);

// Returns the hash that Determined's clients send instead of a password. Every password goes
// through it first, so that one stored hash serves both kinds of client.
std::string Prehash(const std::string& password);
absl::StatusOr<std::string> HashPrehashed(const std::string& password);

// Whether this is a hash as Determined stores them: bcrypt of the prehashed password. An imported
// user has one until their password is changed.
bool IsBcryptHash(const std::string& hash);

// Checks passwords, and rate-limits failures to make guessing impractical. Thread-safe.
class PasswordChecker {
 public:
  // `hash` is empty for a user who cannot log in with a password. That check fails, but takes just
  // as long. After too many failures, returns RESOURCE_EXHAUSTED without checking.
  absl::Status Check(const std::string& user, const std::string& address,
                     const std::string& password, const std::string& hash, absl::Time now);

 private:
  // Charges `tries` to three leaky buckets: the user's, the address's, and that of the two
  // together. Fails if one is full. A negative `tries` refunds a successful try.
  absl::Status Charge(const std::string& user, const std::string& address, absl::Time now,
                      int tries);

  std::mutex mutex_;
  // When each bucket will have drained.
  absl::flat_hash_map<std::string, absl::Time> drained_at_;
  // Limits concurrent checks, since each takes 19 MiB.
  std::counting_semaphore<> hash_slots_{4};
};

}  // namespace drover::auth
