#pragma once

#include <absl/functional/function_ref.h>

#include "master/scheduler/entities.h"

namespace drover::scheduler {

// The tree of queues and users: what each holds, how that stands against its share, and its limits.
//
// Everyone has a level, and lower is more entitled. It is the dominant share divided by the
// weight. For a queue with a deserved share it runs from -1 to 0 within that, and counts only the
// excess beyond.
class Shares {
 public:
  // A limit that a need would break.
  struct Excess {
    const Branch* scope;
    std::string_view resource;
    int64_t amount;
    // What the scope could have of it. Guarantees within the scope are among what is taken.
    int64_t limit;
    int64_t kept_for_others;
  };
  // What counts as in use by a scope.
  using Counted = absl::FunctionRef<Resources(const Branch&)>;

  // `options` must outlive this.
  explicit Shares(const Options& options);

  // The parent must exist, and is the root if empty. It may change only while the queue has no job.
  void SetQueue(const std::string& name, const std::string& parent, const Quota& quota);
  // It must have no job and no queue below it.
  void RemoveQueue(const std::string& name);

  Branch& root() { return root_; }
  const Branch& queue(const std::string& name) const { return *queues_.at(name); }
  // Where the lanes of a user's jobs in a queue are.
  Branch& GroupOf(const std::string& queue, const std::string& user);
  // Null unless users have shares, or this one has a cap.
  Branch* AccountOf(const std::string& user);
  // Children come before their parent.
  void ForEachBranch(absl::FunctionRef<void(Branch&)> visit);

  const Resources& total() const { return total_; }
  void AddCapacity(const Resources& amount, int sign) { total_.Add(amount, sign); }

  // Brings past usage up to `now`. It must be called before an account's usage changes.
  void Age(Branch& account, absl::Time now) const;
  void AgeAll(absl::Time now);

  double Level(const Branch& branch, const Resources& used) const;
  double Level(const Claimant& claimant, const Resources& used) const;

  // The scopes that limit a group's jobs, the narrowest first.
  absl::InlinedVector<Branch*, 4> LimitsOn(Branch& group, Branch* account) const;
  std::optional<Excess> Exceeds(Branch& group, Branch* account, const Resources& need,
                                Counted counted) const;

 private:
  std::unique_ptr<Branch> NewBranch(Branch::Kind kind, const std::string& name);

  const Options& options_;
  Branch root_;
  std::map<std::string, std::unique_ptr<Branch>> queues_;
  std::map<std::string, std::unique_ptr<Branch>> accounts_;
  Resources total_;
  int64_t last_serial_ = 0;
};

// Whether `branch` is `ancestor` or below it.
bool IsWithin(const Branch* branch, const Branch& ancestor);

}  // namespace drover::scheduler
