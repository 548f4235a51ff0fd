#include "master/authz/concurrency_limiter.h"

#include <absl/strings/str_cat.h>

namespace drover::authz {

absl::StatusOr<ConcurrencyLimiter::Permit> ConcurrencyLimiter::Acquire(const std::string& holder) {
  std::unique_lock lock(mutex_);
  Account& account = accounts_[holder];
  const auto has_room = [&] { return account.held < limit_.per_caller; };
  if (timeout_.count() > 0) {
    ++account.waiting;
    account.freed.wait_for(lock, timeout_, has_room);
    --account.waiting;
  }
  if (!has_room() || held_ >= limit_.all) {
    if (account.held == 0 && account.waiting == 0) accounts_.erase(holder);
    return absl::UnavailableError(absl::StrCat("the limit for ", what_, " is ", limit_.per_caller,
                                               " for one caller, and ", limit_.all,
                                               " in all; try again shortly"));
  }
  ++account.held;
  ++held_;
  return Permit(this, [holder](ConcurrencyLimiter* self) { self->Release(holder); });
}

void ConcurrencyLimiter::Release(const std::string& holder) {
  const std::lock_guard lock(mutex_);
  Account& account = accounts_.at(holder);
  --held_;
  account.freed.notify_one();
  if (--account.held == 0 && account.waiting == 0) accounts_.erase(holder);
}

}  // namespace drover::authz
