#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "master/scheduler/entities.h"

namespace drover::scheduler {

// The tree of queues and users, with the usage, fair share and limits of each.
//
// Every branch and claimant has a level, and lower is more entitled. The level is the dominant
// share divided by the weight. For a queue with a deserved amount, it runs from -1 to 0 within that
// amount, and above 0 counts only the excess.
class Shares {
 public:
  // A limit that a need would break.
  struct Excess {
    const Branch* scope;
    std::string_view resource;
    int64_t amount;
    // The scope's cap on the resource, or for the root the size of the pool.
    int64_t limit;
    // The part of `limit` that unused guarantees within the scope keep idle.
    int64_t kept_for_others;
  };
  // Returns the usage to count for a scope.
  using Counted = absl::FunctionRef<Resources(const Branch&)>;

  // `options` must outlive this.
  explicit Shares(const Options& options);

  // The parent must exist, and is the root if empty. It may change only while the queue has no job.
  void SetQueue(const std::string& name, const std::string& parent, const Quota& quota);
  // The queue must have no jobs and no subqueues.
  void RemoveQueue(const std::string& name);

  Branch& root() { return root_; }
  const Branch& queue(const std::string& name) const { return *queues_.at(name); }
  // Returns the branch that has the lanes of the user's jobs in the queue, creating it if needed.
  Branch& GroupOf(const std::string& queue, const std::string& user);
  // Returns the user's pool-wide account. Null unless users have shares, or this user has a cap.
  Branch* AccountOf(const std::string& user);
  // Visits children before their parent.
  void ForEachBranch(absl::FunctionRef<void(Branch&)> visit);

  const Resources& total() const { return total_; }
  void AddCapacity(const Resources& amount, int sign) { total_.Add(amount, sign); }

  // Brings past usage up to `now`. It must be called before an account's usage changes.
  void Age(Branch& account, absl::Time now) const;
  void AgeAll(absl::Time now);
  absl::Time aged_at() const { return aged_at_; }

  // Return the level that the branch or claimant would have if its usage were `used`.
  double Level(const Branch& branch, const Resources& used) const;
  double Level(const Claimant& claimant, const Resources& used) const;
  // Returns the level at which a user's `job` competes, if `level` is the user's. A job that has
  // waited for days counts as if its user had no more than an equal share. So it overtakes those
  // who have more, and nobody who has less.
  double LevelFor(const Job& job, double level) const;
  // The same as under fair share, whatever the policy.
  double ShareLevel(const Branch& branch, const Resources& used) const;

  // The scopes that limit a group's jobs, the narrowest first.
  absl::InlinedVector<Branch*, 4> LimitsOn(Branch& group, Branch* account) const;
  // Returns the narrowest limit that `need` would exceed, if any.
  std::optional<Excess> Exceeds(Branch& group, Branch* account, const Resources& need,
                                Counted counted) const;

 private:
  std::unique_ptr<Branch> NewBranch(Branch::Kind kind, const std::string& name);

  const Options& options_;
  Branch root_;
  std::map<std::string, std::unique_ptr<Branch>> queues_;
  std::map<std::string, std::unique_ptr<Branch>> accounts_;
  Resources total_;
  absl::Time aged_at_;
  int64_t last_serial_ = 0;
};

// Whether `branch` is `ancestor` or below it.
bool IsWithin(const Branch* branch, const Branch& ancestor);
// Whether the job counts against the limits of a queue or an account.
bool IsUnder(const Job& job, const Branch& scope);

}  // namespace drover::scheduler
