#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <mutex>
#include <semaphore>
#include <string>

namespace drover::auth {

// With Argon2id and a new salt. A short password is an error.
absl::StatusOr<std::string> HashPassword(const std::string& password);

// What Determined's clients send instead of a password. Every password goes through it first, so
// that one serves for both kinds of client.
std::string Prehash(const std::string& password);
absl::StatusOr<std::string> HashPrehashed(const std::string& password);

// Checks passwords at a pace that makes guessing useless. Thread-safe.
class PasswordChecker {
 public:
  // `hash` is empty for a user who cannot log in so, which takes as long to find out. While there
  // have been too many failures, it gives RESOURCE_EXHAUSTED without looking.
  absl::Status Check(const std::string& user, const std::string& address,
                     const std::string& password, const std::string& hash, absl::Time now);

 private:
  // Each try adds to a key's debt, which time pays off and a success takes back.
  absl::Status Charge(const std::string& user, const std::string& address, absl::Time now,
                      int tries);

  std::mutex mutex_;
  absl::flat_hash_map<std::string, absl::Time> paid_off_;
  // Each check takes 19 MiB.
  std::counting_semaphore<> turns_{4};
};

}  // namespace drover::auth
