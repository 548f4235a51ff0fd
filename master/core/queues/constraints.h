#pragma once

#include <map>
#include <set>
#include <vector>

#include "drover/v1/job.pb.h"
#include "master/scheduler/types.h"

// Turns the constraints of a job's roles into the scheduler's, which are about shapes.
namespace drover::core {

bool HasConstraints(const v1::JobSpec& spec);

// Returns by role what constraints' selectors test. It is empty if no role has a label.
std::vector<scheduler::Labels> TaskLabelsOf(const v1::JobSpec& spec);

// Builds the demand for some of a job's tasks.
class DemandBuilder {
 public:
  // `spec` must outlive this object.
  explicit DemandBuilder(const v1::JobSpec& spec) : spec_(&spec) {}

  // Adds a task, and returns the index of its shape. A role's tasks are added together, in order.
  int AddTask(int role, int replica);
  void AddRunningTask(int role, int replica, scheduler::NodeId node);
  bool empty() const { return demand_.shapes.empty(); }

  scheduler::Demand Build() &&;

 private:
  struct Task {
    int role;
    int replica;
    scheduler::NodeId node;
  };

  void AddGroupTopologies(int role, int group_size, const scheduler::Constraint& common);
  // `peers` is by role.
  void AddConstraint(int role, const std::vector<bool>& peers, scheduler::Constraint constraint);
  std::vector<int> ShapesOf(const std::vector<bool>& roles) const;
  std::vector<scheduler::NodeId> NodesOf(const std::vector<bool>& roles) const;

  const v1::JobSpec* spec_;
  scheduler::Demand demand_;
  // By shape.
  std::vector<int> first_replicas_;
  std::vector<Task> running_;
  // Constraints that differ only in their subjects are one. The keys have no subjects.
  std::map<scheduler::Constraint, std::set<int>> subjects_;
  std::set<scheduler::Constraint> topologies_;
};

}  // namespace drover::core
