#pragma once

#include "drover/v1/job.pb.h"

namespace drover::core {

// Whether the container's command runs torchrun with --standalone, which looks for no peers on
// other nodes.
bool RunsStandalone(const v1::Container& container);

// Adds the variables by which PyTorch and the libraries on top of it find a job's other processes.
// Variables that the container sets itself are kept. Pods get theirs from their kind's plugins
// instead.
void AddRendezvous(const v1::Job& job, const v1::Attempt& attempt, int tasks, int port,
                   v1::Container& container);

}  // namespace drover::core
