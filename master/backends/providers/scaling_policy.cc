#include "master/backends/providers/scaling_policy.h"

#include <algorithm>
#include <tuple>

namespace drover::providers {

ScalingActions Scale(const Bounds& bounds, std::vector<Member> members, int wanted,
                     absl::Time now) {
  using State = Member::State;
  ScalingActions actions;
  const int headroom = bounds.max_instances - static_cast<int>(members.size());
  std::erase_if(members, [&](const Member& member) {
    const bool overdue =
        member.state == State::kStarting && now - member.since >= bounds.starting_period;
    if (overdue) actions.overdue.push_back(member.name);
    if (member.state == State::kUnusable) actions.end.push_back(member.name);
    return overdue || member.state > State::kBusy;
  });
  const auto serving = static_cast<int>(members.size());
  const auto busy = static_cast<int>(std::ranges::count(members, State::kBusy, &Member::state));
  const int target = std::clamp(busy + wanted, bounds.min_instances, bounds.max_instances);
  actions.launch = std::max(std::min(target - serving, headroom), 0);

  // Scaling down takes starting instances first, then idle ones, then busy ones, and the oldest of
  // each.
  std::ranges::sort(members, {}, [](const Member& member) {
    return std::tie(member.state, member.since, member.name);
  });
  int left = serving;
  for (const Member& member : members) {
    const bool stale = member.state == State::kIdle && now - member.since >= bounds.idle_period;
    if (left <= (stale ? target : bounds.max_instances)) continue;
    (member.state == State::kStarting ? actions.end : actions.drain).push_back(member.name);
    --left;
  }
  return actions;
}

}  // namespace drover::providers
