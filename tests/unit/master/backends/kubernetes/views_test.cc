#include <string>
#include <tuple>
#include <vector>

#include "master/backends/kubernetes/node_view.h"
#include "master/backends/kubernetes/pod_view.h"
#include "tests/support/catch.h"

namespace drover::kubernetes {
namespace {

Json Requesting(const char* cpu) { return {{"resources", {{"requests", {{"cpu", cpu}}}}}}; }

Json ManagedPodWith(const Json& status) {
  const Json assignment = PodAssignment{.pool = "p", .node = "n", .job = 1, .attempt = 2};
  return {{"metadata",
           {{"name", "pod"},
            {"labels", {{kClusterLabel, "ours"}}},
            {"annotations", {{kAssignmentAnnotation, assignment.dump()}}}}},
          {"spec", {{"nodeName", "n"}}},
          {"status", status}};
}

TEST_CASE("a pod's requests count as Kubernetes's scheduler counts them",
          "[master/backends/kubernetes]") {
  Json sidecar = Requesting("500m");
  sidecar["restartPolicy"] = "Always";
  Json pod = {{"metadata", {{"name", "pod"}}},
              {"spec",
               {{"initContainers", Json::array({sidecar, Requesting("2")})},
                {"containers", Json::array({Requesting("1")})},
                {"overhead", {{"cpu", "100m"}}}}}};
  CHECK(ViewOf(pod, "ours").requests.at("cpu") == 2600);
  pod["spec"]["containers"].push_back(Requesting("3"));
  CHECK(ViewOf(pod, "ours").requests.at("cpu") == 4600);
  pod["status"]["phase"] = "Succeeded";
  CHECK(ViewOf(pod, "ours").requests.empty());
}

TEST_CASE("only this cluster's unfinished pods are taken over", "[master/backends/kubernetes]") {
  Json pod = ManagedPodWith(Json::object());
  CHECK(ViewOf(pod, "ours").assignment.value().attempt == 2);
  CHECK_FALSE(ViewOf(pod, "theirs").assignment.has_value());
  pod["metadata"]["labels"][kFinishedLabel] = "true";
  CHECK_FALSE(ViewOf(pod, "ours").assignment.has_value());
}

TEST_CASE("an evicted pod is lost, and one with a bad image name fails",
          "[master/backends/kubernetes]") {
  const PodView evicted =
      ViewOf(ManagedPodWith({{"phase", "Failed"}, {"reason", "Evicted"}}), "ours");
  CHECK(evicted.failure.value().reason() == v1::EXIT_REASON_LOST);

  const auto waiting = [](const char* reason, const char* message) {
    const Json container = {{"name", "c"},
                            {"state", {{"waiting", {{"reason", reason}, {"message", message}}}}}};
    return ViewOf(ManagedPodWith({{"containerStatuses", Json::array({container})}}), "ours");
  };
  CHECK(waiting("InvalidImageName", "invalid reference format").failure.value().reason() ==
        v1::EXIT_REASON_IMAGE_NOT_FOUND);
  const PodView throttled = waiting("ErrImagePull", "429 Too Many Requests");
  CHECK_FALSE(throttled.failure.has_value());
  CHECK(throttled.stall.value().reason() == v1::EXIT_REASON_LOST);
}

TEST_CASE("a node is an agent for each part that a pod may fill, without others' GPUs",
          "[master/backends/kubernetes]") {
  const Amounts amounts = {{"cpu", 32'000}, {"nvidia.com/gpu", 8}};
  const NodeView node = {.name = "n", .capacity = amounts, .allocatable = amounts};
  config::PodDefaults pool = {.slot_type = "cuda", .max_slots = 4};
  const std::vector<v1::AgentInfo> agents =
      AgentsOfNode(node, "p", pool, {{"cpu", 2000}, {"nvidia.com/gpu", 1}}, {{"p:n:1", {3}}});

  REQUIRE(agents.size() == 2);
  CHECK(std::tuple(agents[0].name(), agents[0].devices_size(), agents[0].cpu_millis()) ==
        std::tuple("p:n", 4, 15'000));
  std::vector<std::string> taken;
  for (const v1::AgentInfo& agent : agents) {
    for (const v1::Device& device : agent.devices()) {
      if (device.taken()) taken.push_back(device.uuid());
    }
  }
  CHECK(taken == std::vector<std::string>{"n-cuda-6"});

  pool.with_gpus = {{"spec", {{"nodeSelector", {{"team", "vision"}}}}}};
  CHECK(AgentsOfNode(node, "p", pool, {}, {}).empty());
}

}  // namespace
}  // namespace drover::kubernetes
