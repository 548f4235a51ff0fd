// Commands for those who run a cluster.

#include <functional>
#include <utility>

#include "cli/flags/command_line.h"
#include "common/base/limits.h"

namespace drover::cli {
namespace {

void AddLocalCluster(CommandLine& line) {
  constexpr char kDirHelp[] = "Holds all of the cluster's state (default: ~/.local/share/drover)";
  auto& options = line.NewValue<UpOptions>();
  CLI::App& up = line.Add("up", "Start a cluster on this machine, or what has stopped of it",
                          [&] { return Up(options); });
  up.add_option("--dir", options.dir, kDirHelp);
  up.add_option("--agents", options.agents, "How many agents (default: 1)")
      ->check(CLI::Range(0, 1000));
  up.add_option("--slots", options.slots,
                "CPU slots for each agent (default: the GPUs, or one for each CPU)")
      ->check(CLI::Range(0, limits::kSlotsPerAgent));
  up.add_option("--config", options.config,
                "A master.yaml. Its db section counts only with --external-db");
  up.add_flag("--external-db", options.external_db,
              "Use the database that --config names, and start no PostgreSQL. It holds for the "
              "cluster's life");
  up.add_flag("-d,--detach", options.detach, "Return once the cluster is ready");
  line.Add("down", "Stop the local cluster and its tasks, and keep the data",
           [&] { return Down(options.dir); })
      .add_option("--dir", options.dir, kDirHelp);
}

void AddQueues(CommandLine& line) {
  auto& options = line.NewValue<QueueOptions>();
  CLI::App& group = line.AddGroup("queue", "Create, change, open, close or delete a queue");
  const auto add = [&](const char* verb, const char* help,
                       std::function<Outcome()> run) -> CLI::App& {
    CLI::App& command = line.Add(group, verb, help, std::move(run));
    command.add_option("name", options.name, "The queue")->required();
    command.add_option("--pool", options.pool, "Its pool (default: the compute pool)");
    return command;
  };
  CLI::App& set = add("set", "Create a queue, or change what is given",
                      [&] { return SetQueue(line.globals, options); });
  set.footer(
      "An amount is a number of slots, a list such as slots=8,cpus=64,memory=1TiB, or none.");
  set.add_option("--parent", options.parent, "The queue above it, or none");
  set.add_option("--weight", options.weight, "Its part of what nobody deserves (default: 1)");
  set.add_option("--guarantee", options.guarantee, "Kept for it, and never lent");
  set.add_option("--deserved", options.deserved, "Lent while it is idle, and taken back");
  set.add_option("--cap", options.cap, "The most that it may hold");
  set.add_option("--reclaimable", options.reclaimable,
                 "Whether other queues may preempt its jobs (default: true)");
  for (const bool close : {false, true}) {
    add(close ? "close" : "open",
        close ? "Take no new work; what it has goes on" : "Take new work again", [&, close] {
          options.closed = close;
          return SetQueue(line.globals, options);
        });
  }
  add("delete", "Delete a queue that has no unfinished work",
      [&] { return DeleteQueue(line.globals, options); });
}

void AddAgents(CommandLine& line) {
  auto& options = line.NewValue<AvailabilityOptions>();
  CLI::App& group = line.AddGroup("agent", "Invite, drain, disable, enable or revoke an agent");
  for (const auto& [verb, help] :
       {std::pair("drain", "Start nothing new there, and let its tasks finish"),
        {"disable", "Also stop its tasks; their jobs move without using up a restart"},
        {"enable", "Use it again"}}) {
    CLI::App& command = line.Add(group, verb, help, [&, verb = verb] {
      return SetAvailability(line.globals, verb, options);
    });
    command.add_option("name", options.agent, "The agent")->required();
    command.add_option("--slot", options.slots, "Only these slots, from 0")
        ->delimiter(',')
        ->allow_extra_args(false);
    if (command.get_name() == "drain")
      command.add_option("--by", options.by,
                         "Disable it at this time, or after this long. Until then it takes what "
                         "will end in time or can be preempted.");
    if (command.get_name() != "enable")
      command.add_option("--reason", options.reason, "Shown in lists and explanations");
  }
}

void AddUsage(CommandLine& line) {
  auto& options = line.NewValue<UsageOptions>();
  CLI::App& usage = line.Add("usage", "Add up GPU-hours; -o csv gives CSV",
                             [&] { return Usage(line.globals, options); });
  usage
      .add_option("--by", options.by,
                  "What to group by (default: user,queue,pool, and with --goodput user)")
      ->delimiter(',')
      ->check(CLI::IsMember({"user", "queue", "pool", "job", "node", "agent"}));
  usage.add_flag("--goodput", options.goodput,
                 "Divide the hours into useful, starting, idle, stalled and lost");
  usage.add_option("--since", options.since, "A date such as 2026-01-31, or a time ago such as 7d");
  usage.add_option("--until", options.until, "The end of the period (default: now)");
}

void AddSimulator(CommandLine& line) {
  auto& files = line.NewValue<ExportOptions>();
  CLI::App& writer = line.Add("export", "Write a pool's agents and history as a trace",
                              [&] { return Export(line.globals, files); });
  writer.add_option("--nodes", files.nodes, "The CSV file for its agents")->required();
  writer.add_option("--tasks", files.tasks, "The CSV file for its jobs")->required();
  writer.add_option("--pool", files.pool, "The pool (default: the compute pool)");

  auto& options = line.NewValue<SimulateOptions>();
  CLI::App& simulate = line.Add("simulate", "Run the scheduler on a trace, without a cluster",
                                [&] { return Simulate(line.globals, options); });
  simulate.add_option("--nodes", options.nodes, "A CSV file of nodes")->required();
  simulate.add_option("--tasks", options.tasks, "A CSV file of tasks")->required();
  CLI::Option* config = simulate.add_option(
      "--config", options.config, "A master.yaml with the scheduler's settings and queues");
  simulate.add_option("--pool", options.pool, "Which of its pools (default: the compute pool)")
      ->needs(config);
  simulate.add_option("--fit", options.fit, "The fitting policy, instead of the pool's")
      ->check(CLI::IsMember({"best", "worst", "packed"}));
  CLI::Option* placements = simulate.add_option("--placements", options.placements,
                                                "Write where each task went to this CSV file");
  simulate
      .add_option_function<std::vector<std::string>>(
          "--compare",
          [&options](const std::vector<std::string>& settings) { options.compare = settings; },
          "Print one table for several settings: each a master.yaml, a scheduler's type, or its "
          "keys as KEY=VALUE,... (default: the usual ones)")
      ->expected(0, -1)
      ->excludes(placements);
  simulate.add_flag("--preemptible", options.preemptible, "Take every job to be preemptible");
  CLI::Option* fill = simulate.add_flag(
      "--fill", options.fill, "Offer tasks that never end, instead of replaying their times");
  CLI::Option* seed =
      simulate
          .add_option("--seed", options.seed, "First sample the tasks to --load, and shuffle them")
          ->needs(fill);
  simulate
      .add_option("--load", options.load, "GPUs asked for, for each that there is (default: 1.3)")
      ->needs(seed)
      ->check(CLI::Range(0.01, 100.0));
  simulate.add_option("--speed", options.speed, "Let tasks arrive this many times faster")
      ->excludes(fill)
      ->check(CLI::Range(1e-3, 1e9));
}

}  // namespace

void AddOperating(CommandLine& line) {
  AddLocalCluster(line);
  AddQueues(line);
  AddAgents(line);
  AddUsage(line);
  AddSimulator(line);
}

}  // namespace drover::cli
