#include <memory>
#include <set>

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

// Two blocks of two racks of two nodes of two slots. Racks are numbered within their block.
void AddRacks(Pool& pool) {
  for (int i = 0; i < 8; ++i) {
    NodeSpec node = Node(2);
    node.labels = {{"block", std::to_string(i / 4)},
                   {"rack", std::to_string(i / 2 % 2)},
                   {"name", std::to_string(i)}};
    pool.Add(node);
  }
}

JobId Occupy(Pool& pool, int node, bool preemptible = false) {
  Demand demand = Slots(2);
  demand.shapes[0].selector.required = {
      {"name", Requirement::Operator::kIn, {std::to_string(node)}}};
  return pool.Run({.demand = demand, .preemptible = preemptible});
}

Demand Constrained(Demand demand, Constraint::Kind kind, const std::string& level, int weight = 0) {
  demand.constraints = {
      {.kind = kind, .level = level, .subjects = {0}, .peers = {0}, .weight = weight}};
  return demand;
}

// How many groups of `size` neighbouring nodes the job touches.
size_t Domains(const Pool& pool, JobId id, int size) {
  std::set<int64_t> domains;
  for (const auto& [node, slots] : pool.Where(id)) domains.insert(node / size);
  return domains.size();
}

TEST_CASE("a preferred rack is waited for, and then widens to a block") {
  Pool pool({});
  AddRacks(pool);
  for (const int node : {0, 2, 3, 4, 6}) Occupy(pool, node);
  const JobId id =
      pool.Run({.demand = Constrained(Slots(2, 2), Constraint::Kind::kTopology, "rack", 1)});
  CHECK_THAT(pool.Why(id), ContainsSubstring("preferred topology for another 5m"));
  CHECK(pool.scheduler.wake_time() <= pool.now + absl::Minutes(5));
  pool.Wait(absl::Minutes(5));
  pool.Settle();
  CHECK(pool.Where(id) == Pool::Places{{5, 2}, {7, 2}});
}

TEST_CASE("a preferred rack that comes free within the wait is used") {
  Pool pool({});
  AddRacks(pool);
  std::vector<JobId> others;
  for (const int node : {0, 2, 4, 6}) others.push_back(Occupy(pool, node));
  const JobId id =
      pool.Run({.demand = Constrained(Slots(2, 2), Constraint::Kind::kTopology, "rack", 1)});
  pool.Finish(others[2]);
  pool.Settle();
  CHECK(pool.Where(id) == Pool::Places{{4, 2}, {5, 2}});
}

TEST_CASE("a preference that could never be met is not waited for") {
  Pool pool({});
  AddRacks(pool);
  const JobId id =
      pool.Run({.demand = Constrained(Slots(2, 3), Constraint::Kind::kTopology, "rack", 1)});
  CHECK(Domains(pool, id, 4) == 1);
  CHECK(pool.scheduler.NeverFits(Constrained(Slots(2, 3), Constraint::Kind::kTopology, "rack")) ==
        "no placement on the agents that suit it meets its constraints (all in one rack); the "
        "largest rack has 4 slots on 2 agents");
  CHECK(pool.scheduler.NeverFits(Constrained(Slots(1, 2), Constraint::Kind::kSpread, "zone")) ==
        "no agent has the label \"zone\"");
}

TEST_CASE("a gang without constraints keeps to a block if no rack will do") {
  Pool pool({});
  AddRacks(pool);
  for (const int node : {0, 1}) Occupy(pool, node);
  CHECK(Domains(pool, pool.Run({.demand = Slots(2, 3)}), 4) == 1);
}

TEST_CASE("a job that spans nodes keeps to its topology") {
  Pool pool({});
  AddRacks(pool);
  for (const int node : {0, 2, 4, 6}) Occupy(pool, node);
  CHECK(!pool.Runs(
      pool.Run({.demand = Constrained(Spanning(4), Constraint::Kind::kTopology, "rack")})));
}

TEST_CASE("preferences spread or gather tasks as far as there is room") {
  Pool pool({}, {4, 4, 4});
  const auto nodes_used = [&](Constraint::Kind kind, int tasks) {
    const JobId id = pool.Run({.demand = Constrained(Slots(1, tasks), kind, kHostLevel, 1)});
    const size_t count = Domains(pool, id, 1);
    pool.Finish(id);
    return count;
  };
  pool.Run({.demand = Slots(3)});
  CHECK(nodes_used(Constraint::Kind::kAffinity, 3) == 1);
  CHECK(nodes_used(Constraint::Kind::kAffinity, 9) == 3);
  CHECK(nodes_used(Constraint::Kind::kAntiAffinity, 4) == 3);
  CHECK(nodes_used(Constraint::Kind::kSpread, 3) == 3);
}

TEST_CASE("victims are chosen so that the constraint can be met") {
  Pool pool(kPreempting);
  AddRacks(pool);
  for (int node = 0; node < 8; ++node) Occupy(pool, node, node % 2 == 0 || node == 5);
  const JobId id = pool.Run(
      {.demand = Constrained(Slots(2, 2), Constraint::Kind::kTopology, "rack"), .priority = 1});
  CHECK(pool.Where(id) == Pool::Places{{4, 2}, {5, 2}});
  CHECK(pool.evictions == 2);
}

TEST_CASE("a gang of unequal roles preempts, although only one arrangement fits") {
  Pool pool(kPreempting, {10, 10});
  pool.SubmitMany(2, {.demand = Slots(10)});
  pool.Settle();
  Demand demand;
  for (const int slots : {5, 4, 4, 3, 2, 2}) demand.shapes.push_back(Slots(slots).shapes[0]);
  CHECK(pool.Runs(pool.Run({.demand = demand, .priority = 1})));
}

Demand NextTo(const std::string& app, int slots) {
  Demand demand = Slots(slots);
  demand.constraints = {{.level = kHostLevel,
                         .subjects = {0},
                         .selector = Term{{"app", Requirement::Operator::kIn, {app}}}}};
  return demand;
}

TEST_CASE("a job neither preempts nor moves the peer that it needs") {
  Pool pool(kPreempting, {2, 2});
  pool.scheduler.SetLabels(pool.Submit({.priority = 80}),
                           std::make_shared<std::vector<Labels>>(1, Labels{{"app", "x"}}));
  pool.Settle();
  const JobId id = pool.Run({.demand = NextTo("x", 2), .priority = 1});
  CHECK((pool.evictions == 0 && !pool.Runs(id)));
}

TEST_CASE("a job whose peer does not exist keeps no room under a cap, and has no guess") {
  Pool pool({}, {4});
  pool.SetQueue(kDefaultQueue, {.cap = SlotQuota(2)});
  const JobId first = pool.Run({.preemptible = false});
  const JobId lonely = pool.Run({.demand = NextTo("nobody", 2)});
  CHECK(pool.Runs(pool.Run({.preemptible = false})));
  pool.Wait(absl::Minutes(1));
  pool.Finish(first);
  CHECK(!pool.scheduler.GuessStart(lonely));
  CHECK(pool.scheduler.NodesWanted({Node(4), 5}) == 0);
}

TEST_CASE("a spanning job is spread among the nodes of the size that it uses") {
  Pool pool(kPreempting);
  for (const auto& [slots, rack] : {std::pair(4, "a"), {4, "a"}, {4, "b"}, {4, "b"}, {8, "c"}}) {
    NodeSpec node = Node(slots);
    node.labels = {{"rack", rack}};
    pool.Add(node);
  }
  pool.SubmitMany(6, {.demand = Slots(4)});
  pool.Settle();
  CHECK(pool.Runs(pool.Run(
      {.demand = Constrained(Spanning(16), Constraint::Kind::kSpread, "rack"), .priority = 1})));
}

TEST_CASE("a task goes where its followers have room, however many other domains there are") {
  Pool pool({});
  for (int i = 0; i < 2002; ++i) {
    NodeSpec node = Node(i < 2000 ? 1 : 8);
    node.labels = {{"rack", std::to_string(i / 2)}};
    pool.Add(node);
  }
  const Demand demand = {.shapes = {Slots(1).shapes[0], Slots(8).shapes[0]},
                         .constraints = {{.level = "rack", .subjects = {1}, .peers = {0}}}};
  CHECK(!pool.scheduler.NeverFits(demand));
}

TEST_CASE("a selector finds the tasks of other jobs, even within one plan") {
  Pool pool({}, {4, 4});
  const auto submit = [&](Constraint::Kind kind, const std::string& own,
                          const std::string& wanted) {
    Demand demand = Slots(1);
    demand.constraints = {{.kind = kind,
                           .level = kHostLevel,
                           .subjects = {0},
                           .selector = Term{{"app", Requirement::Operator::kIn, {wanted}}}}};
    const JobId id = pool.Submit({.demand = demand});
    pool.scheduler.SetLabels(id, std::make_shared<std::vector<Labels>>(1, Labels{{"app", own}}));
    return id;
  };
  const JobId client = submit(Constraint::Kind::kAffinity, "client", "db");
  for (int i = 0; i < 2; ++i) submit(Constraint::Kind::kAntiAffinity, "db", "db");
  const JobId third = submit(Constraint::Kind::kAntiAffinity, "db", "db");
  std::map<JobId, NodeId> nodes;
  for (const Placement& placement : pool.scheduler.Schedule().placements)
    nodes[placement.job] = placement.grants[0].node;
  CHECK((nodes.contains(client) && !nodes.contains(third)));
  CHECK(nodes.at(JobId{2}) != nodes.at(JobId{3}));
  CHECK(pool.scheduler.Advise(third).blockers == std::vector{JobId{2}, JobId{3}});
}

}  // namespace
}  // namespace drover::scheduler
