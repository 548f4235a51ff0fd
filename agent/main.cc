// drover-agent runs a node's tasks for the master.

#include <absl/strings/str_format.h>
#include <spdlog/spdlog.h>

#include <iostream>

#include "agent/agent.h"
#include "common/config/settings.h"
#include "common/logging.h"
#include "common/quantity.h"
#include "common/signals.h"
#include "common/status.h"

namespace drover::agent {
namespace {

absl::Status ListDevices(const AgentConfig& config) {
  ASSIGN_OR_RETURN(const Inventory inventory, Discover(config.slots));
  constexpr char kRow[] = "%-4s  %-4s  %-40s  %-9s  %-6s  %-4s  %s\n";
  std::cout << absl::StrFormat(kRow, "SLOT", "KIND", "UUID", "MEMORY", "NVLINK", "NUMA", "MODEL");
  const auto group = [](int number) { return number > 0 ? absl::StrCat(number - 1) : "-"; };
  int slot = 0;
  for (const v1::Device& device : inventory.slots) {
    std::cout << absl::StrFormat(
        kRow, absl::StrCat(slot++), device.kind(), device.uuid(),
        device.memory_bytes() > 0 ? FormatBytes(device.memory_bytes()) : "-",
        group(device.link_group()), group(device.numa_group()), device.model());
  }
  return absl::OkStatus();
}

// Returns only if the agent cannot start.
absl::Status Serve(AgentConfig config, bool stop_tasks) {
  if (stop_tasks) config.slots = {.type = "none"};  // A broken driver must not be in the way.
  if (config.token.empty() && !stop_tasks) {
    return Invalid(
        "agent_token: is required; make one with drover-master --create-agent-token NAME");
  }
  PrepareDaemon();
  const std::unique_ptr<Link> link = MakeGrpcLink(config.master, config.token);
  ASSIGN_OR_RETURN(const std::unique_ptr<Node> node, Node::Open(config, *link));
  Agent agent(*node, *link);
  RETURN_IF_ERROR(agent.Recover(/*to_stop=*/stop_tasks));
  const std::jthread on_signal([] {
    WaitForStopSignal();
    spdlog::info("stopping; tasks run on");
    std::_Exit(0);
  });
  if (!stop_tasks) agent.Run();
  agent.StopTasks(absl::Seconds(5));
  std::_Exit(0);
}

int Main(int argc, char** argv) {
  const Program program = {
      .name = "drover-agent",
      .summary = "Runs this node's share of a Drover cluster's tasks.",
      .default_file = "/etc/drover/agent.yaml",
      .flags = {{"--list-devices", "", "Print the slots that this node would offer, and exit."},
                {"--stop-tasks", "",
                 "While no agent runs here: end its tasks, so that they restart later."}}};
  const Invocation invocation = ReadSettings(program, AgentSchema(), argc, argv);
  if (invocation.exit_code) return *invocation.exit_code;
  SetUpLogging(invocation.settings["log"]["level"], invocation.settings["log"]["color"]);
  const absl::StatusOr<AgentConfig> config = ToAgentConfig(invocation.settings);
  absl::Status status = config.status();
  if (status.ok()) {
    status = invocation.flags.contains("--list-devices")
                 ? ListDevices(*config)
                 : Serve(*config, invocation.flags.contains("--stop-tasks"));
  }
  if (!status.ok()) spdlog::critical("{}", MessageOf(status));
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace drover::agent

int main(int argc, char** argv) { return drover::agent::Main(argc, argv); }
