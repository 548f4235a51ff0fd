#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "cli/simulator/fill.h"
#include "cli/simulator/replay.h"

// The figures of a simulation. docs/operating/simulator.md defines them.
namespace drover::simulator {

nlohmann::ordered_json Summarize(const Trace& trace, const FillResult& result);
nlohmann::ordered_json Summarize(const Trace& trace, const ReplayResult& result);

// A header, and the row name,node,gpus for each task.
std::string PlacementsCsv(const Trace& trace, const std::vector<scheduler::Placement>& placements);

}  // namespace drover::simulator
