// drover top.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <memory>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "cli/commands/shared.h"
#include "cli/output/json_output.h"
#include "cli/output/plot.h"
#include "common/base/status.h"

namespace drover::cli {
namespace {

std::string UsageBar(double used, int64_t total) {
  return absl::StrFormat("%s %g/%d", Bar(total > 0 ? used / static_cast<double>(total) : 0, 10),
                         used, total);
}

std::vector<std::string> LoadRow(const v1::Agent& agent) {
  double busy = 0;
  double memory = 0;
  for (const v1::Reading& gpu : agent.readings()) {
    busy += gpu.utilization() / agent.readings_size();
    memory += gpu.memory_bytes();
  }
  std::set<std::string> holders;
  for (const v1::Holder& holder : agent.holders())
    holders.insert(holder.job_id() == 0
                       ? "others"
                       : absl::StrCat("job/", holder.job_id(), " (", holder.owner(), ")"));
  const bool gpus = !agent.readings().empty();
  return {agent.info().name(),
          agent.state() != v1::AGENT_STATE_CONNECTED || DescribeUnavailability(agent).empty()
              ? ToJson(agent)["state"].get<std::string>()
              : Abridged(DescribeUnavailability(agent), 24),
          UsageBar(agent.slots_used(), agent.info().devices_size()),
          gpus ? absl::StrFormat("%s %.0f%%", Bar(busy, 10), 100 * busy) : "",
          gpus ? absl::StrFormat("%.1f GiB", memory / (1 << 30)) : "",
          absl::StrJoin(holders, ", ")};
}

// Returns tables of the pools, the agents and the waiting jobs.
absl::StatusOr<std::array<Table, 3>> FetchTables(Client& client, const std::string& pool_filter) {
  std::array<Table, 3> tables;
  auto& [pools, agents, waiting] = tables;
  pools.Add({"POOL", "SLOTS", "AGENTS", "WAITING"});
  agents.Add({"AGENT", "STATE", "SLOTS", "GPU USE", "GPU MEMORY", "HELD BY"});
  waiting.Add({"WAITING", "OWNER", "PRIORITY", "FOR", "WHY"});
  ASSIGN_OR_RETURN(const auto pool_list, client.Call(&Client::Stub::ListPools, {}));
  if (!pool_filter.empty() &&
      std::ranges::count(pool_list.pools(), pool_filter, &v1::Pool::name) == 0)
    return absl::NotFoundError("there is no pool " + pool_filter);
  for (const v1::Pool& pool : pool_list.pools()) {
    if (!pool_filter.empty() && pool.name() != pool_filter) continue;
    pools.Add({pool.name(), UsageBar(pool.slots_used(), pool.slots()), absl::StrCat(pool.agents()),
               absl::StrCat(pool.jobs_waiting())});
    v1::ListWaitingRequest request;
    request.set_pool(pool.name());
    ASSIGN_OR_RETURN(const auto waiting_list, client.Call(&Client::Stub::ListWaiting, request));
    for (const v1::Waiting& entry : waiting_list.waiting()) {
      const std::string& why = entry.why().explanation();
      waiting.Add({Reference(JobId{entry.job().id()}).ToString(), entry.job().owner(),
                   absl::StrCat(entry.job().priority()), Elapsed(entry.job().create_time(), {}),
                   why.substr(why.find(": ") + 2)});
    }
  }
  v1::ListAgentsRequest request;
  request.set_pool(pool_filter);
  request.set_details(true);
  RETURN_IF_ERROR(client.ForEachPage(&Client::Stub::ListAgents, request,
                                     [&](const v1::ListAgentsResponse& page) {
                                       for (const v1::Agent& agent : page.agents())
                                         tables[1].Add(LoadRow(agent));
                                     }));
  return tables;
}

// Each table gets an equal part of the rows that those before it have left.
std::string FitToScreen(const std::array<Table, 3>& tables, Size size) {
  std::string screen = "\033[H";
  int left = size.rows - 1;
  for (int i = 0; i < 3; ++i) {
    std::ostringstream text;
    tables.at(i).Print(text);
    std::vector<std::string> lines = absl::StrSplit(text.str(), '\n', absl::SkipEmpty());
    if (const int max_rows = std::max(left / (3 - i) - 1, 2); std::ssize(lines) > max_rows) {
      lines[max_rows - 1] = absl::StrCat("and ", std::ssize(lines) - max_rows + 1, " more");
      lines.resize(max_rows);
    }
    for (const std::string& line : lines)
      absl::StrAppend(&screen, &line == lines.data() ? "\033[1m" : "",
                      Abridged(line, size.columns - 1), "\033[m\033[K\n");
    screen += "\033[K\n";
    left -= static_cast<int>(lines.size()) + 1;
  }
  return screen + "\033[J";
}

}  // namespace

Outcome Top(const Globals& globals, const std::string& pool) {
  if (globals.json()) return Invalid("top has no JSON; use drover list");
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  for (;; absl::SleepFor(absl::Seconds(2))) {
    ASSIGN_OR_RETURN(const auto tables, FetchTables(*client, pool));
    if (isatty(STDOUT_FILENO) == 1 && !globals.csv()) {
      std::cout << FitToScreen(tables, ScreenSize()) << std::flush;
      continue;
    }
    for (const Table& table : tables)
      table.Print(std::cout << (&table == tables.data() ? "" : "\n"), globals.csv());
    return 0;
  }
}

}  // namespace drover::cli
