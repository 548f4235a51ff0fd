#pragma once

#include <map>
#include <string>

#include "drover/v1/job.pb.h"

// The labels that Kubeflow's operators give to pods.
namespace drover::plugins {

inline constexpr char kJobNameLabel[] = "training.kubeflow.org/job-name";
inline constexpr char kJobRoleLabel[] = "training.kubeflow.org/job-role";
inline constexpr char kOperatorNameLabel[] = "training.kubeflow.org/operator-name";
inline constexpr char kReplicaIndexLabel[] = "training.kubeflow.org/replica-index";
inline constexpr char kReplicaTypeLabel[] = "training.kubeflow.org/replica-type";

// Whether a role of that name leads a job of kubeflow.org. Without one, the first worker does.
bool IsMasterRole(const std::string& role);

// Returns the labels of a task's pod that its role cannot hold, since they do not follow from the
// replica's number by substitution. They override the role's.
std::map<std::string, std::string> ReplicaLabelsOf(const v1::JobSpec& spec, const v1::Task& task);

}  // namespace drover::plugins
