#pragma once

#include <memory>

#include "tests/scheduler/pool.h"
#include "tests/support/dice.h"

namespace drover::scheduler {

// How many seeds a property is tried with: `default_count`, or DROVER_SIMULATION_SEEDS.
int Seeds(int default_count);

Options RandomOptions(test::Dice& dice);
// Returns a pool with nodes of several sizes, models and racks, and a tree of queues.
std::unique_ptr<Pool> RandomPool(test::Dice& dice, const Options& options, bool guarantees);
Constraint RandomConstraint(test::Dice& dice, const Demand& demand);
// Returns a job that may have fractions, gangs, spanning, selectors, a constraint, a time limit or
// an experiment.
Work RandomWork(test::Dice& dice, const Pool& pool);

Resources TotalOf(const Demand& demand);

}  // namespace drover::scheduler
