#include "master/core/queues/constraints.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <utility>

#include "common/base/time.h"
#include "common/model/placement.h"
#include "master/core/queues/shapes.h"

namespace drover::core {
namespace {

using ConstraintKind = scheduler::Constraint::Kind;

// Keeps a selector to its own workspace. No user's label has a space in its key.
constexpr char kWorkspaceLabel[] = "in workspace";

// Returns the constraint without its subjects and peers.
scheduler::Constraint RuleOf(const v1::Constraint& constraint, const std::string& workspace) {
  static_assert(static_cast<int>(ConstraintKind::kTopology) == v1::CONSTRAINT_KIND_TOPOLOGY);
  const std::string& level = constraint.level();
  scheduler::Constraint rule = {.kind = static_cast<ConstraintKind>(constraint.kind()),
                                .level = IsHostLevel(level) ? scheduler::kHostLevel : level,
                                .tier = constraint.tier(),
                                .weight = constraint.weight(),
                                .max_skew = std::max(constraint.max_skew(), 1)};
  if (constraint.has_wait())
    rule.wait_seconds = absl::ToDoubleSeconds(FromProto(constraint.wait()));
  if (constraint.has_selector()) {
    rule.selector = TermOf(constraint.selector().requirements());
    rule.selector->push_back({kWorkspaceLabel, scheduler::Requirement::Operator::kIn, {workspace}});
  }
  return rule;
}

bool AreInSameGroups(const v1::Role& role, int replica, int other) {
  return std::ranges::all_of(role.placement().constraints(), [&](const v1::Constraint& constraint) {
    const int size = constraint.group_size();
    return size == 0 || replica / size == other / size;
  });
}

}  // namespace

bool HasConstraints(const v1::JobSpec& spec) {
  return std::ranges::any_of(
      spec.roles(), [](const v1::Role& role) { return !role.placement().constraints().empty(); });
}

std::vector<scheduler::Labels> TaskLabelsOf(const v1::JobSpec& spec) {
  scheduler::Labels of_job;
  for (const std::string& label : spec.labels()) {
    if (label.find('=') != std::string::npos)
      of_job.insert(
          std::pair<std::string, std::string>(absl::StrSplit(label, absl::MaxSplits('=', 1))));
  }
  if (of_job.empty() &&
      std::ranges::all_of(spec.roles(), [](const v1::Role& role) { return role.labels().empty(); }))
    return {};
  std::vector<scheduler::Labels> by_role;
  for (const v1::Role& role : spec.roles()) {
    scheduler::Labels& labels = by_role.emplace_back(role.labels().begin(), role.labels().end());
    // As in Kubernetes, a pod does not have its job's labels.
    if (!role.has_pod()) labels.insert(of_job.begin(), of_job.end());
    labels[kWorkspaceLabel] = spec.workspace();
  }
  return by_role;
}

int DemandBuilder::AddTask(int role, int replica) {
  const v1::Role& settings = spec_->roles(role);
  std::vector<scheduler::TaskShape>& shapes = demand_.shapes;
  if (shapes.empty() || shapes.back().role != role ||
      !AreInSameGroups(settings, replica, first_replicas_.back())) {
    shapes.emplace_back(ShapeOf(settings, 0)).role = role;
    first_replicas_.push_back(replica);
    demand_.may_span = settings.may_span() && settings.resources().slots() > 1;
    demand_.apart = settings.one_per_agent();
  }
  ++shapes.back().count;
  return static_cast<int>(shapes.size()) - 1;
}

void DemandBuilder::AddRunningTask(int role, int replica, scheduler::NodeId node) {
  running_.push_back({role, replica, node});
}

std::vector<int> DemandBuilder::ShapesOf(const std::vector<bool>& roles) const {
  std::vector<int> shapes;
  for (int shape = 0; shape < std::ssize(demand_.shapes); ++shape) {
    if (roles[demand_.shapes[shape].role]) shapes.push_back(shape);
  }
  return shapes;
}

std::vector<scheduler::NodeId> DemandBuilder::NodesOf(const std::vector<bool>& roles) const {
  std::vector<scheduler::NodeId> nodes;
  for (const Task& task : running_) {
    if (roles[task.role]) nodes.push_back(task.node);
  }
  return nodes;
}

void DemandBuilder::AddGroupTopologies(int role, int group_size,
                                       const scheduler::Constraint& common) {
  std::map<int, scheduler::Constraint> groups;
  for (int shape = 0; shape < std::ssize(demand_.shapes); ++shape) {
    if (demand_.shapes[shape].role == role)
      groups.try_emplace(first_replicas_[shape] / group_size, common)
          .first->second.subjects.push_back(shape);
  }
  for (const Task& task : running_) {
    if (const auto group = groups.find(task.replica / group_size);
        task.role == role && group != groups.end())
      group->second.placed.push_back(task.node);
  }
  for (auto& [number, group] : groups) topologies_.insert(std::move(group));
}

void DemandBuilder::AddConstraint(int role, const std::vector<bool>& peers,
                                  scheduler::Constraint constraint) {
  std::vector<bool> own(peers.size());
  own[role] = true;
  if (constraint.kind == ConstraintKind::kTopology) {
    std::vector<bool> members = peers;
    members[role] = true;
    constraint.subjects = ShapesOf(members);
    constraint.placed = NodesOf(members);
    if (!constraint.subjects.empty()) topologies_.insert(std::move(constraint));
    return;
  }
  const auto add = [&](const scheduler::Constraint& rule, const std::vector<int>& subjects) {
    if (!subjects.empty()) subjects_[rule].insert(subjects.begin(), subjects.end());
  };
  // The role's running tasks keep their peers away, unless the rule below does so already.
  if (constraint.kind == ConstraintKind::kAntiAffinity && !running_.empty()) {
    scheduler::Constraint reverse = constraint;
    reverse.selector.reset();
    reverse.placed = NodesOf(own);
    std::vector<bool> others = peers;
    others[role] = false;
    if (!reverse.placed.empty()) add(reverse, ShapesOf(others));
  }
  constraint.peers = ShapesOf(peers);
  if (!constraint.selector) constraint.placed = NodesOf(peers);
  add(constraint, ShapesOf(own));
}

scheduler::Demand DemandBuilder::Build() && {
  if (!HasConstraints(*spec_)) return std::move(demand_);
  const std::vector<scheduler::Labels> labels = TaskLabelsOf(*spec_);
  for (int role = 0; role < spec_->roles_size(); ++role) {
    for (const v1::Constraint& constraint : spec_->roles(role).placement().constraints()) {
      const scheduler::Constraint rule = RuleOf(constraint, spec_->workspace());
      if (constraint.group_size() > 0) {
        AddGroupTopologies(role, constraint.group_size(), rule);
        continue;
      }
      const std::set<std::string> named(constraint.roles().begin(), constraint.roles().end());
      std::vector<bool> peers;
      for (const v1::Role& other : spec_->roles()) {
        peers.push_back(rule.selector
                            ? !labels.empty() && Holds(*rule.selector, labels[peers.size()])
                            : named.empty() || named.contains(other.name()));
      }
      AddConstraint(role, peers, rule);
    }
  }
  demand_.constraints.assign(topologies_.begin(), topologies_.end());
  for (const auto& [rule, subjects] : subjects_)
    demand_.constraints.emplace_back(rule).subjects.assign(subjects.begin(), subjects.end());
  // A search for a lone task without peers would look at every node for nothing.
  if (demand_.shapes.size() == 1 && demand_.shapes[0].count == 1 && !demand_.may_span) {
    std::erase_if(demand_.constraints, [](const scheduler::Constraint& rule) {
      return rule.weight > 0 && rule.placed.empty() && !rule.selector;
    });
  }
  return std::move(demand_);
}

}  // namespace drover::core
