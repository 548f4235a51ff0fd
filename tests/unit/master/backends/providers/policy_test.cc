#include <absl/time/time.h>

#include <string>
#include <vector>

#include "master/backends/providers/scaling_policy.h"
#include "tests/support/catch.h"

namespace drover::providers {
namespace {

using State = Member::State;
using Names = std::vector<std::string>;

constexpr absl::Time kNow = absl::FromUnixSeconds(1'800'000'000);
constexpr Bounds kUpToFour = {0, 4, absl::Minutes(10), absl::Minutes(20)};

Member MemberAged(int minutes, State state, const std::string& name = "") {
  return {name, state, kNow - absl::Minutes(minutes)};
}

TEST_CASE("a pool grows by what is wanted, less what is coming or idle, up to its maximum",
          "[master/backends/providers]") {
  CHECK(Scale(kUpToFour, {}, 0, kNow).launch == 0);
  CHECK(Scale(kUpToFour, {}, 9, kNow).launch == 4);
  CHECK(Scale(kUpToFour, {MemberAged(1, State::kStarting), MemberAged(1, State::kIdle)}, 3, kNow)
            .launch == 1);
  CHECK(Scale(kUpToFour, {MemberAged(1, State::kBusy)}, 2, kNow).launch == 2);
  // An instance that is draining or ending is replaced, and still counts towards the maximum.
  CHECK(Scale(kUpToFour, {MemberAged(1, State::kDraining), MemberAged(1, State::kEnding)}, 9, kNow)
            .launch == 2);
}

TEST_CASE("idle instances are drained in time, oldest first, down to what is needed",
          "[master/backends/providers]") {
  const std::vector<Member> members = {MemberAged(9, State::kIdle, "fresh"),
                                       MemberAged(11, State::kIdle, "old"),
                                       MemberAged(30, State::kIdle, "oldest")};
  CHECK(Scale(kUpToFour, members, 0, kNow).drain == Names{"oldest", "old"});
  CHECK(Scale(kUpToFour, members, 2, kNow).drain == Names{"oldest"});
  Bounds kept = kUpToFour;
  kept.min_instances = 3;
  CHECK(Scale(kept, members, 0, kNow).drain.empty());
  CHECK(Scale(kept, {}, 0, kNow).launch == 3);
}

TEST_CASE("one that has not joined in time, or is spent, is replaced",
          "[master/backends/providers]") {
  const ScalingActions actions =
      Scale(kUpToFour,
            {MemberAged(21, State::kStarting, "late"), MemberAged(19, State::kStarting),
             MemberAged(0, State::kUnusable, "spent")},
            2, kNow);
  CHECK(actions.overdue == Names{"late"});
  CHECK(actions.end == Names{"spent"});
  CHECK(actions.launch == 1);
}

TEST_CASE("under a lower maximum, busy instances go last and are only drained",
          "[master/backends/providers]") {
  Bounds one = kUpToFour;
  one.max_instances = 1;
  const ScalingActions actions =
      Scale(one,
            {MemberAged(2, State::kBusy, "a"), MemberAged(1, State::kBusy, "b"),
             MemberAged(1, State::kIdle, "idle"), MemberAged(1, State::kStarting, "new")},
            5, kNow);
  CHECK(actions.end == Names{"new"});
  CHECK(actions.drain == Names{"idle", "a"});
  CHECK(actions.launch == 0);
}

}  // namespace
}  // namespace drover::providers
