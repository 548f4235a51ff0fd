#include "master/scheduler/constraints.h"

#include <algorithm>

namespace drover::scheduler {
namespace {

using Kind = Constraint::Kind;

void CountIn(absl::btree_map<int, int>& sizes, int size, int sign) {
  sizes[size] += sign;
  if (sizes[size] == 0) sizes.erase(size);
}

}  // namespace

std::string LevelOf(const Constraint& constraint, const std::vector<std::string>& topology) {
  if (!constraint.level.empty()) return constraint.level;
  return constraint.tier > std::ssize(topology) ? "" : topology[topology.size() - constraint.tier];
}

void RequireWidened(Constraint& constraint, const std::vector<std::string>& topology, int levels) {
  const std::string level = LevelOf(constraint, topology);
  const auto own = std::ranges::find(topology, level);
  if (levels > 0) {
    if ((own == topology.end() && level != kHostLevel) || own - topology.begin() < levels) return;
    constraint.level = *(own - levels);
  }
  constraint.weight = 0;
}

ConstraintTracker::Counts ConstraintTracker::Rule::In(int domain) const {
  const auto found = counts.find(domain);
  return found == counts.end() ? Counts() : found->second;
}

ConstraintTracker::ConstraintTracker(const NodeIndex& index, const Layout& layout,
                                     absl::Span<const Constraint> constraints, const Peers& peers)
    : parts_(layout.size()) {
  for (size_t i = 0; i < constraints.size(); ++i)
    AddRule(index, layout, constraints[i], peers.empty() ? nullptr : &peers[i]);
}

const std::vector<int>& ConstraintTracker::DomainsAt(const NodeIndex& index,
                                                     const std::string& level) {
  std::vector<int>& domains = domains_by_level_[level];
  if (!domains.empty() || index.ids().empty()) return domains;
  domains.resize(Raw(*index.ids().rbegin()) + 1, -1);
  absl::flat_hash_map<std::string, int> numbers;
  for (const NodeId id : index.ids()) {
    if (level.empty() || level == kHostLevel) {
      domains[Raw(id)] = level.empty() ? 0 : static_cast<int>(id);
    } else if (const std::optional<std::string> name = index.DomainOf(id, level)) {
      domains[Raw(id)] = numbers.try_emplace(*name, numbers.size()).first->second;
    }
  }
  return domains;
}

void ConstraintTracker::AddRule(const NodeIndex& index, const Layout& layout,
                                const Constraint& constraint,
                                const std::vector<NodeId>* running_peers) {
  const std::string level = LevelOf(constraint, index.topology());
  Rule rule = {&constraint, constraint.kind, level == kHostLevel, &DomainsAt(index, level)};
  std::vector<std::pair<const Ask*, Part>> parts;
  bool subjects_are_peers = false;
  for (const Ask& ask : layout) {
    Part part = {rules_.size(), std::ranges::binary_search(constraint.subjects, ask.shape),
                 std::ranges::binary_search(constraint.peers, ask.shape)};
    subjects_are_peers = subjects_are_peers || (part.subject && part.peer);
    if (rule.kind == Kind::kTopology || (rule.kind == Kind::kAffinity && part.subject))
      part.peer = false;
    if (part.peer) rule.peers_left += ask.count;
    if (part.subject || part.peer) parts.emplace_back(&ask, part);
  }
  if (rule.kind == Kind::kAffinity && rule.peers_left == 0 &&
      (running_peers == nullptr || running_peers->empty())) {
    if (subjects_are_peers) rule.kind = Kind::kTopology;
    if (!subjects_are_peers && running_peers == nullptr) return;
  }
  const Ask* last = nullptr;
  for (const auto& [ask, part] : parts) {
    parts_[ask->shape].push_back(part);
    if (rule.kind != Kind::kSpread || !part.subject ||
        (last != nullptr && last->need == ask->need && last->match == ask->match))
      continue;
    last = ask;
    for (const NodeId id : index.ids()) {
      const NodeIndex::Node& node = index.at(id);
      if (node.online && rule.DomainOf(id) >= 0 && ask->Allows(id) &&
          !rule.counts.contains(rule.DomainOf(id)) &&
          Room(id, *node.spec, /*all_slots=*/false).Fits(ask->need, *ask->match)) {
        rule.counts.try_emplace(rule.DomainOf(id));
        CountIn(rule.all_sizes, 0, 1);
      }
    }
  }
  for (const NodeId node : running_peers != nullptr ? *running_peers : std::vector<NodeId>()) {
    if (index.ids().contains(node)) Count(rule, rule.DomainOf(node), 0, 1);
  }
  rules_.push_back(std::move(rule));
}

void ConstraintTracker::Count(Rule& rule, int domain, int subjects, int peers) {
  if (domain < 0 || (rule.kind == Kind::kSpread && !rule.counts.contains(domain))) return;
  Counts& counts = rule.counts[domain];
  const auto tally = [&](int sign) {
    if (counts.subjects > 0 && counts.peers == 0) rule.uncovered += sign;
    if (rule.kind != Kind::kSpread) return;
    CountIn(rule.all_sizes, counts.peers, sign);
    if (counts.subjects > 0) CountIn(rule.subject_sizes, counts.peers, sign);
  };
  tally(-1);
  counts.subjects += subjects;
  counts.peers += peers;
  tally(1);
  if (counts == Counts() && rule.kind != Kind::kSpread) rule.counts.erase(domain);
}

void ConstraintTracker::CountTask(int shape, NodeId node, int sign) {
  for (const Part& part : parts_[shape]) {
    Rule& rule = rules_[part.rule];
    Count(rule, rule.DomainOf(node), part.subject ? sign : 0, part.peer ? sign : 0);
    if (part.peer) rule.peers_left -= sign;
  }
}

bool ConstraintTracker::CanBeMet(const Rule& rule) {
  if (!rule.required()) return true;
  if (rule.kind == Kind::kAffinity) return rule.uncovered <= rule.peers_left;
  if (rule.subject_sizes.empty()) return true;
  const int least_allowed = rule.subject_sizes.rbegin()->first - rule.constraint->max_skew;
  int64_t missing = 0;
  for (const auto& [size, domains] : rule.all_sizes)
    missing += int64_t{std::max(least_allowed - size, 0)} * domains;
  return missing <= rule.peers_left;
}

bool ConstraintTracker::Excludes(int shape, NodeId node) const {
  return std::ranges::any_of(parts_[shape], [&](const Part& part) {
    const Rule& rule = rules_[part.rule];
    if (!rule.required()) return false;
    const int domain = rule.DomainOf(node);
    if (rule.kind == Kind::kAntiAffinity) {
      const Counts counts = rule.In(domain);
      return (part.subject && counts.peers > 0) || (part.peer && counts.subjects > 0);
    }
    if (!part.subject) return false;
    if (domain < 0) return true;
    if (rule.kind == Kind::kAffinity) return rule.peers_left == 0 && rule.In(domain).peers == 0;
    const auto own = rule.counts.find(domain);
    if (own == rule.counts.end()) return rule.kind == Kind::kSpread || !rule.counts.empty();
    // Running peers may be in several domains, of which the first subject chooses one.
    return rule.kind == Kind::kTopology && own->second.subjects == 0 &&
           std::ranges::any_of(rule.counts, [](const auto& in) { return in.second.subjects > 0; });
  });
}

bool ConstraintTracker::TryAdd(int shape, NodeId node) {
  if (Excludes(shape, node)) return false;
  CountTask(shape, node, 1);
  if (std::ranges::all_of(parts_[shape],
                          [&](const Part& part) { return CanBeMet(rules_[part.rule]); }))
    return true;
  Remove(shape, node);
  return false;
}

void ConstraintTracker::Remove(int shape, NodeId node) { CountTask(shape, node, -1); }

bool ConstraintTracker::Allows(int shape, NodeId node) {
  if (!TryAdd(shape, node)) return false;
  Remove(shape, node);
  return true;
}

bool ConstraintTracker::IsExclusive(int shape) const {
  return std::ranges::any_of(parts_[shape], [&](const Part& part) {
    const Rule& rule = rules_[part.rule];
    return rule.required() && rule.per_host && rule.kind == Kind::kAntiAffinity && part.subject &&
           part.peer;
  });
}

int64_t ConstraintTracker::Penalty(int shape, NodeId node) const {
  int64_t penalty = 0;
  for (const Part& part : parts_[shape]) {
    const Rule& rule = rules_[part.rule];
    const int64_t weight = rule.constraint->weight;
    const Counts counts = rule.In(rule.DomainOf(node));
    const int met = (part.subject ? counts.peers : 0) + (part.peer ? counts.subjects : 0);
    switch (rule.kind) {
      case Kind::kAffinity:
        penalty -= met > 0 ? weight : 0;
        break;
      case Kind::kAntiAffinity:
        penalty += weight * met;
        break;
      case Kind::kSpread:
        penalty += std::max<int64_t>(weight, 1) * counts.peers;
        break;
      case Kind::kTopology:
        penalty -= counts != Counts() ? weight : 0;
    }
  }
  return penalty;
}

std::vector<ConstraintTracker::Group> ConstraintTracker::OpenTopologies(int shape) const {
  std::vector<Group> open;
  for (const Part& part : parts_[shape]) {
    const Rule& rule = rules_[part.rule];
    if (rule.required() && rule.kind == Kind::kTopology && rule.counts.empty())
      open.push_back({rule.domains, &rule.constraint->subjects});
  }
  return open;
}

std::vector<ConstraintTracker::Group> ConstraintTracker::Followers(int shape) const {
  std::vector<Group> followers;
  for (const Part& part : parts_[shape]) {
    const Rule& rule = rules_[part.rule];
    if (rule.required() && rule.kind == Kind::kAffinity && part.peer)
      followers.push_back({rule.domains, &rule.constraint->subjects});
  }
  return followers;
}

bool ConstraintTracker::Follows(int shape) const {
  return std::ranges::any_of(parts_[shape], [&](const Part& part) {
    return part.subject && rules_[part.rule].kind == Kind::kAffinity;
  });
}

bool ConstraintTracker::AreAlike(NodeId a, NodeId b) const {
  return std::ranges::all_of(rules_, [&](const Rule& rule) {
    const int first = rule.DomainOf(a);
    const int second = rule.DomainOf(b);
    return first == second ||
           (rule.per_host && rule.counts.contains(first) == rule.counts.contains(second) &&
            rule.In(first) == rule.In(second));
  });
}

}  // namespace drover::scheduler
