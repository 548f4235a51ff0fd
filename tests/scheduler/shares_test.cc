#include "master/scheduler/shares.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "tests/support/catch.h"
#include "tests/support/dice.h"

namespace drover::scheduler {
namespace {

// Works out from the quotas alone what a queue deserves, and how many guarantees it has.
std::pair<int64_t, int64_t> CheckSums(const Branch& queue) {
  const auto slots = [](const Amounts& of) { return of.contains("slots") ? of.at("slots") : 0; };
  int64_t below = 0;
  int64_t guarantees = std::ssize(queue.quota.guarantee);
  for (const Branch* child : queue.subqueues) {
    const auto [its_share, its_guarantees] = CheckSums(*child);
    below += its_share;
    guarantees += its_guarantees;
  }
  const int64_t share =
      std::max({below, slots(queue.quota.deserved), slots(queue.quota.guarantee)});
  REQUIRE(slots(queue.deserved) == share);
  REQUIRE(queue.deserved.empty() == (share == 0));
  REQUIRE(slots(queue.guarantees) == guarantees);
  REQUIRE(queue.guarantees.empty() == (guarantees == 0));
  return {share, guarantees};
}

TEST_CASE("quotas add up whatever was changed, moved or removed before") {
  test::Dice dice(1);
  const Options options;
  Shares shares(options);
  std::set<std::string> names;
  for (int step = 0; step < 500; ++step) {
    const std::string name = std::to_string(dice.Below(8));
    const std::string parent = std::to_string(dice.Below(8));
    Quota quota;
    if (dice.OneIn(2)) quota.deserved["slots"] = dice.Below(9);
    if (dice.OneIn(4)) quota.guarantee["slots"] = dice.Below(9);
    if (names.contains(name) && shares.queue(name).subqueues.empty() && dice.OneIn(3)) {
      shares.RemoveQueue(name);
      names.erase(name);
    } else {
      // A parent with a lower name makes no cycle.
      shares.SetQueue(name, parent < name && names.contains(parent) ? parent : "", quota);
      names.insert(name);
    }
    CheckSums(shares.root());
  }
}

}  // namespace
}  // namespace drover::scheduler
