#pragma once

#include <string>

#include "master/formats/kubernetes/pod.h"

// What the Job of batch/v1 has in common with the Jobs inside a JobSet.
namespace drover::formats::kubernetes {

// The keys of a Job's spec that mean the same in both.
Schema BatchJobSpec();

// Adds the role for a Job that is called `job_name`, from what BatchJobSpec read at `at`. It fills
// in the pods' names, and adds the labels that Kubernetes would.
v1::Role& AddBatchRole(plugins::Draft& draft, const Json& job_spec, const Cursor& at,
                       const std::string& job_name, PodNames names);

// What follows when one of a Job's pods ends badly. Each is a policy without its event.
struct PodFailureActions {
  // The first three answer podFailurePolicy's actions. Count is also the default.
  v1::Policy count;
  v1::Policy ignore;
  v1::Policy fail_job;
  v1::Policy loss;
};
void AddFailurePolicies(plugins::Draft& draft, const Json& job_spec,
                        const PodFailureActions& actions, v1::Role& role);

v1::Policy ActionPolicy(v1::Action action, bool uncounted = false);

}  // namespace drover::formats::kubernetes
