#pragma once

#include <memory>

#include "tests/scheduler/pool.h"
#include "tests/support/dice.h"

namespace drover::scheduler {

// How many seeds a property is tried with: `usual`, or DROVER_SIMULATION_SEEDS.
int Seeds(int usual);

Options RandomOptions(test::Dice& dice);
// Nodes of several sizes, models and racks, and a tree of queues, with guarantees if asked.
std::unique_ptr<Pool> RandomPool(test::Dice& dice, const Options& options, bool guarantees);
// Fractions, gangs, spanning jobs, selectors, time limits and trials.
Work RandomWork(test::Dice& dice, const Pool& pool);

Resources TotalOf(const Demand& demand);

}  // namespace drover::scheduler
