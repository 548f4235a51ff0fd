#include "master/scheduler/shares.h"

#include <algorithm>
#include <cmath>

namespace drover::scheduler {
namespace {

// After this much waiting in all, a job is overdue. See LevelFor.
constexpr absl::Duration kOverdueWait = absl::Hours(5 * 24);
// How much a user's average share in the past counts, beside the present one. It is what lets a
// user who seldom needs much have a burst of jobs served quickly.
constexpr double kPastWeight = 3;

void SetDepth(Branch& branch) {
  branch.depth = branch.parent->depth + 1;
  if (branch.own) SetDepth(*branch.own);
  for (Branch* queue : branch.subqueues) SetDepth(*queue);
  for (const auto& [name, user] : branch.users) SetDepth(*user);
}

void Visit(Branch& branch, absl::FunctionRef<void(Branch&)> visit) {
  if (branch.own) Visit(*branch.own, visit);
  for (Branch* queue : branch.subqueues) Visit(*queue, visit);
  for (const auto& [name, user] : branch.users) Visit(*user, visit);
  visit(branch);
}

void Add(Amounts& sums, const Amounts& more, int sign) {
  for (const auto& [name, amount] : more) {
    sums[name] += sign * amount;
    if (sums[name] == 0) sums.erase(name);
  }
}

void AddUpQuotas(Branch& queue) {
  queue.deserved = queue.deserved_below;
  for (const Amounts* own : {&queue.quota.deserved, &queue.quota.guarantee}) {
    for (const auto& [name, amount] : *own) {
      if (amount > 0) queue.deserved[name] = std::max(queue.deserved[name], amount);
    }
  }
  queue.guarantees = queue.guarantees_below;
  for (const auto& [name, amount] : queue.quota.guarantee) ++queue.guarantees[name];
}

// With -1, takes a queue and its ancestors out of their parents' sums. With 1, recomputes their
// quotas and adds them back.
void CountUpwards(Branch& from, int sign) {
  for (Branch* queue = &from; queue != nullptr; queue = queue->parent) {
    if (sign > 0) AddUpQuotas(*queue);
    if (queue->parent == nullptr) return;
    Add(queue->parent->deserved_below, queue->deserved, sign);
    Add(queue->parent->guarantees_below, queue->guarantees, sign);
  }
}

void Detach(Branch& queue) {
  CountUpwards(queue, -1);
  std::erase(queue.parent->subqueues, &queue);
  CountUpwards(*queue.parent, 1);
}

// How much of a resource the unused guarantees in a queue's subtree keep idle, if `group` used
// `more` than it does.
int64_t IdleGuarantee(const Branch& queue, std::string_view resource, const Branch& group,
                      int64_t more, Shares::Counted counted) {
  if (!queue.guarantees.contains(resource)) return 0;
  int64_t below = 0;
  for (const Branch* subqueue : queue.subqueues)
    below += IdleGuarantee(*subqueue, resource, group, more, counted);
  const auto own = queue.quota.guarantee.find(resource);
  if (own == queue.quota.guarantee.end()) return below;
  return std::max(below,
                  own->second - counted(queue).Of(resource) - (IsWithin(&group, queue) ? more : 0));
}

}  // namespace

bool IsWithin(const Branch* branch, const Branch& ancestor) {
  while (branch != nullptr && branch != &ancestor) branch = branch->parent;
  return branch != nullptr;
}

bool IsUnder(const Job& job, const Branch& scope) {
  return job.claimant->account == &scope || IsWithin(job.claimant->group, scope);
}

Shares::Shares(const Options& options) : options_(options) { SetQueue(kDefaultQueue, "", {}); }

std::unique_ptr<Branch> Shares::NewBranch(Branch::Kind kind, const std::string& name) {
  return std::make_unique<Branch>(Branch{.kind = kind, .name = name, .serial = ++last_serial_});
}

void Shares::SetQueue(const std::string& name, const std::string& parent, const Quota& quota) {
  std::unique_ptr<Branch>& queue = queues_[name];
  if (!queue) {
    queue = NewBranch(Branch::Kind::kQueue, name);
    queue->own = NewBranch(Branch::Kind::kQueue, name);
    queue->own->parent = queue.get();
  } else {
    Detach(*queue);
  }
  Branch& above = parent.empty() ? root_ : *queues_.at(parent);
  CountUpwards(above, -1);
  queue->parent = &above;
  above.subqueues.push_back(queue.get());
  queue->quota = quota;
  SetDepth(*queue);
  CountUpwards(*queue, 1);
}

void Shares::RemoveQueue(const std::string& name) {
  const std::unique_ptr<Branch> queue = std::move(queues_.extract(name).mapped());
  for (const auto& [user, group] : queue->own->users)
    std::erase(group->account->groups, group.get());
  Detach(*queue);
}

Branch& Shares::GroupOf(const std::string& queue, const std::string& user) {
  Branch& own = *queues_.at(queue)->own;
  if (!options_.share_by_user) return own;
  std::unique_ptr<Branch>& group = own.users[user];
  if (!group) {
    group = NewBranch(Branch::Kind::kUser, user);
    group->parent = &own;
    group->account = AccountOf(user);
    group->account->groups.push_back(group.get());
    SetDepth(*group);
  }
  return *group;
}

Branch* Shares::AccountOf(const std::string& user) {
  const auto listed = options_.users.find(user);
  const Quota& quota = listed != options_.users.end() ? listed->second : options_.any_user;
  if (!options_.share_by_user && quota.cap.empty()) return nullptr;
  std::unique_ptr<Branch>& account = accounts_[user];
  if (!account) {
    account = NewBranch(Branch::Kind::kAccount, user);
    account->quota = quota;
  }
  return account.get();
}

void Shares::ForEachBranch(absl::FunctionRef<void(Branch&)> visit) { Visit(root_, visit); }

void Shares::Age(Branch& account, absl::Time now) const {
  PastUsage& past = account.past;
  if (options_.usage_half_life == absl::ZeroDuration() || now <= past.time) return;
  const double share = account.usage.staying.Plus(account.usage.leaving).DominantShare(total_);
  const double kept = std::exp2(-absl::FDivDuration(now - past.time, options_.usage_half_life));
  past = {kept * past.share + (1 - kept) * share, now};
}

void Shares::AgeAll(absl::Time now) {
  for (const auto& [name, account] : accounts_) Age(*account, now);
  aged_at_ = now;
  for (const auto& [name, queue] : queues_) {
    double weights = 0;
    double sum = 0;
    for (const auto& [user_name, user] : queue->own->users) {
      if (user->jobs == 0) continue;
      weights += user->account->quota.weight;
      sum += user->account->quota.weight * Level(*user, user->usage.staying);
    }
    queue->own->mean_level = weights > 0 ? sum / weights : 0;
  }
}

double Shares::Level(const Branch& branch, const Resources& used) const {
  if (branch.kind != Branch::Kind::kUser) return ShareLevel(branch, used);
  if (options_.rules().by_cost) return branch.account->past.share / branch.account->quota.weight;
  return options_.rules().by_users_share ? ShareLevel(branch, used) : 0;
}

double Shares::LevelFor(const Job& job, double level) const {
  const absl::Duration waited = (job.run ? job.run->start : aged_at_) - job.waiting_since();
  return waited < kOverdueWait ? level : std::min(level, job.claimant->group->parent->mean_level);
}

double Shares::ShareLevel(const Branch& branch, const Resources& used) const {
  if (const Branch* account = branch.account)
    return (used.DominantShare(total_) + kPastWeight * account->past.share) / account->quota.weight;
  if (branch.deserved.empty()) return used.DominantShare(total_) / branch.quota.weight;
  double within = 0;
  double beyond = 0;
  for (const auto& [name, deserved] : branch.deserved) {
    const auto amount = static_cast<double>(used.Of(name));
    within = std::max(within, amount / static_cast<double>(deserved));
    beyond = std::max(beyond, (amount - static_cast<double>(deserved)) /
                                  static_cast<double>(std::max<int64_t>(total_.Of(name), 1)));
  }
  return beyond > 0 ? beyond / branch.quota.weight : within - 1;
}

double Shares::Level(const Claimant& claimant, const Resources& used) const {
  return options_.rules().by_share ? used.DominantShare(total_) / claimant.settings.weight : 0;
}

absl::InlinedVector<Branch*, 4> Shares::LimitsOn(Branch& group, Branch* account) const {
  absl::InlinedVector<Branch*, 4> scopes;
  if (account != nullptr && !account->quota.cap.empty()) scopes.push_back(account);
  for (Branch* branch = &group; branch != nullptr; branch = branch->parent) {
    if (!branch->quota.cap.empty() || (branch == &root_ && !root_.guarantees.empty()))
      scopes.push_back(branch);
  }
  return scopes;
}

std::optional<Shares::Excess> Shares::Exceeds(Branch& group, Branch* account, const Resources& need,
                                              Counted counted) const {
  for (const Branch* scope : LimitsOn(group, account)) {
    const Resources used = counted(*scope);
    for (const auto& [resource, cap] : scope == &root_ ? root_.guarantees : scope->quota.cap) {
      const int64_t more = need.Of(resource);
      if (more == 0) continue;
      const int64_t idle = IdleGuarantee(*scope, resource, group, more, counted);
      // Without idle guarantees, the pool's size is enforced by fitting jobs on nodes.
      if (scope == &root_ && idle == 0) continue;
      const int64_t limit = scope == &root_ ? total_.Of(resource) : cap;
      const int64_t excess = used.Of(resource) + more + idle - limit;
      // A need that its own queue's guarantee covers takes nothing from anyone.
      if (excess > 0 && more + idle > IdleGuarantee(*scope, resource, group, 0, counted)) {
        return Excess{scope, resource, excess, limit, idle};
      }
    }
  }
  return std::nullopt;
}

}  // namespace drover::scheduler
