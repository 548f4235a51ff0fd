#pragma once

#include "master/formats/kubernetes/pod.h"

// Where pods go relative to other pods: affinity, spread, and Volcano's and Kueue's topology.
namespace drover::formats::kubernetes {

Schema PodAffinity();
Schema TopologySpread();
Schema NetworkTopology();

// Gives the role its labels and constraints, from what PodTemplate read at `at`. The template's
// labels and annotations may also change the whole job.
void TranslateConstraints(plugins::Draft& draft, const Json& pod_template, const Cursor& at,
                          const PodNames& names, v1::Role& role);

// Adds what NetworkTopology read. With a `partition_size` it holds for each partition of the role,
// and otherwise for the whole job.
void AddNetworkTopology(const Json& topology, int partition_size, v1::Role& role);

}  // namespace drover::formats::kubernetes
