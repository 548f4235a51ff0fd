#include <map>
#include <string>
#include <vector>

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

using Places = Pool::Places;

Work Selecting(const Selector& selector, double slots = 1) {
  Work work = {.demand = Slots(slots)};
  work.demand.shapes[0].selector = selector;
  return work;
}

NodeSpec Labelled(int slots, const std::map<std::string, std::string>& labels,
                  const std::vector<Taint>& taints = {}) {
  NodeSpec node = Node(slots);
  node.labels = labels;
  node.taints = taints;
  return node;
}

Options WithFitting(Fitting fitting) { return {.fitting = fitting}; }
const std::vector kEveryFitting = {Fitting::kBest, Fitting::kWorst, Fitting::kPacked};

TEST_CASE("best fit fills a node, and worst fit spreads") {
  const Fitting fitting = GENERATE(Fitting::kBest, Fitting::kWorst);
  Pool pool(WithFitting(fitting), {4, 4});
  CHECK((pool.Where(pool.Run()) == pool.Where(pool.Run())) == (fitting == Fitting::kBest));
}

TEST_CASE("packed leaves no GPU without the CPUs that tasks need") {
  const Fitting fitting = GENERATE(Fitting::kBest, Fitting::kPacked);
  Pool pool(WithFitting(fitting), {2});
  NodeSpec roomy = Node(4);
  roomy.capacity.cpu_millis = 64'000;
  pool.Add(roomy);
  const Work usual = {.demand = {{{{kWholeSlot, 4000}}}}};
  for (int i = 0; i < 8; ++i) pool.Finish(pool.Run(usual));
  pool.Run({.demand = {{{{kWholeSlot, 8000}}}}});
  pool.SubmitMany(5, usual);
  pool.Settle();
  CHECK(pool.running.size() == (fitting == Fitting::kPacked ? 6 : 5));
}

TEST_CASE("CPUs, memory, named resources and tasks without slots are counted") {
  const auto [need, cause] = GENERATE(table<Resources, std::string>({
      {{kWholeSlot, 3000}, "lacks 3 free CPUs"},
      {{.slot_millis = kWholeSlot, .memory_bytes = 3 << 20}, "lacks 3 MiB of memory free"},
      {{.slot_millis = kWholeSlot, .named = {{"rdma", 2}}}, "lacks 2 rdma free"},
      {{.aux = 1}, "at max_aux_containers_per_agent"},
  }));
  Pool pool(WithFitting(GENERATE(from_range(kEveryFitting))));
  NodeSpec node = Node(8);
  node.capacity.named = {{"rdma", 5}};
  pool.Add(node);
  pool.SubmitMany(3, {.demand = {{{need}}}});
  pool.Settle();
  CHECK(pool.running.size() == 2);
  CHECK_THAT(pool.Why(JobId{3}), ContainsSubstring(cause));
}

TEST_CASE("fractions share one GPU, and never add up across two") {
  Pool pool(kPriority, {2});
  for (const double part : {0.25, 0.5, 0.75}) pool.Run({.demand = Slots(part)});
  CHECK(pool.running[JobId{1}][0].slots == pool.running[JobId{2}][0].slots);
  CHECK(pool.running.size() == 3);
  CHECK(pool.Why(pool.Run({.demand = Slots(0.5)})) == "0 of 1 node fit: 1 lacks 0.5 of a free GPU");
}

TEST_CASE("the filters say how many nodes each removed") {
  Pool pool({});
  for (int i = 0; i < 40; ++i) pool.Add(Node(8, i < 31 ? "NVIDIA A100-SXM4-80GB" : "NVIDIA A10"));
  for (int i = 0; i < 31; ++i) pool.Run(Selecting({.models = {"a100"}}, 5));
  CHECK(pool.Why(pool.Run(Selecting({.models = {"A100", "H100"}}, 8))) ==
        "0 of 40 nodes fit: 31 lack 8 free GPUs, 9 have the wrong model");
}

TEST_CASE("a MIG instance is chosen by its profile, and not by its GPU's model") {
  Pool pool({});
  NodeSpec node = Node(2, "NVIDIA A100-SXM4-40GB MIG 1g.5gb");
  node.slots[1].model = "NVIDIA A100-SXM4-40GB";
  pool.Add(node);
  CHECK(pool.running[pool.Run(Selecting({.models = {"A100"}}))].at(0).slots == SlotList{1});
  CHECK_FALSE(pool.Runs(pool.Run(Selecting({.models = {"A100"}}))));
  CHECK(pool.Runs(pool.Run(Selecting({.models = {"1g.5gb"}}))));
}

TEST_CASE("labels, preferences and taints choose the node") {
  using enum Requirement::Operator;
  const auto [selector, node] = GENERATE(table<Selector, int>({
      {{.required = {{"zone", kIn, {"b", "x"}}}}, 1},
      {{.required = {{"zone", kNotIn, {"a"}}, {"nvme", kDoesNotExist}}}, 3},
      {{.required = {{"nvme", kGreater, {"2"}}}}, 1},
      {{.alternatives = {{{"zone", kIn, {"x"}}}, {{"nvme", kLess, {"2"}}}}}, 0},
      {{.preferred = {{1, {{"zone", kIn, {"a"}}}}, {5, {{"zone", kIn, {"b"}}}}}}, 1},
      {{.required = {{"zone", kIn, {"c"}}}}, 3},
      {{.preferred = {{1, {{"spot", kExists}}}}, .tolerations = {{"team", "red"}}}, 2},
  }));
  Pool pool(WithFitting(GENERATE(from_range(kEveryFitting))));
  pool.Add(Labelled(2, {{"zone", "a"}, {"nvme", "1"}}));
  pool.Add(Labelled(2, {{"zone", "b"}, {"nvme", "4"}}));
  pool.Add(Labelled(2, {{"zone", "c"}, {"spot", ""}}, {{"team", "red"}}));
  pool.Add(Labelled(2, {{"zone", "c"}, {"spot", ""}}, {{"old", "", /*soft=*/true}}));
  CHECK(pool.Where(pool.Run(Selecting(selector))) == Places{{node, 1}});
}

TEST_CASE("GPUs that share NVLink or a NUMA node go together") {
  Pool pool(WithFitting(GENERATE(from_range(kEveryFitting))));
  NodeSpec node = Node(8);
  for (int slot = 0; slot < 8; ++slot)
    node.slots[slot] = {"A100", true, 1 + slot / 2, 1 + slot / 4};
  pool.Add(node);
  const auto slots_for = [&](int count) {
    return pool.running[pool.Run({.demand = Slots(count)})].at(0).slots;
  };
  CHECK(slots_for(1) == SlotList{0});
  CHECK(slots_for(4) == SlotList{4, 5, 6, 7});
  CHECK(slots_for(2) == SlotList{2, 3});
}

TEST_CASE("a gang stays in one rack if it can") {
  Pool pool(WithFitting(GENERATE(from_range(kEveryFitting))));
  for (const char* rack : {"a", "b", "c", "b", "d"}) pool.Add(Labelled(4, {{"rack", rack}}));
  CHECK(pool.Where(pool.Run({.demand = Slots(4, 2)})) == Places{{1, 4}, {3, 4}});
  CHECK(pool.Runs(pool.Run({.demand = Slots(4, 2)})));
}

TEST_CASE("a job larger than one agent takes whole, equal agents") {
  Pool pool({}, {4, 2, 4, 2, 2});
  CHECK(pool.Where(pool.Run({.demand = Spanning(8), .preemptible = false})) ==
        Places{{0, 4}, {2, 4}});
  CHECK(pool.Where(pool.Run({.demand = Spanning(6)})) == Places{{1, 2}, {3, 2}, {4, 2}});
  CHECK(pool.scheduler.NeverFits(Slots(8)) == "0 of 5 nodes fit: 5 lack 8 GPUs");
}

TEST_CASE("unequal parts need allow_heterogeneous_fits") {
  Pool strict({}, {10, 10, 10});
  CHECK_THAT(strict.scheduler.NeverFits(Spanning(12)).value_or(""),
             ContainsSubstring("a multiple of 10 up to 30") &&
                 ContainsSubstring("allow_heterogeneous_fits"));
  Pool loose({.heterogeneous_fits = true}, {10, 10, 10});
  CHECK(loose.Where(loose.Run({.demand = Spanning(12)})) == Places{{2, 10}, {1, 2}});
}

TEST_CASE("a gang that does not fit whole holds nothing") {
  Pool pool({.policy = Policy::kRoundRobin, .reservations = 0}, {2, 2});
  pool.Submit();
  const JobId gang = pool.Submit({.demand = Slots(2, 2)});
  CHECK(pool.Runs(pool.Run({.demand = Slots(2)})));
  CHECK_FALSE(pool.Runs(gang));
}

}  // namespace
}  // namespace drover::scheduler
