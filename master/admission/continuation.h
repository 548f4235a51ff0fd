#pragma once

#include "common/config/yaml.h"
#include "master/admission/pipeline.h"

namespace drover::admission {

// The file name that error messages use for the changes.
inline constexpr char kChangesFileName[] = "changes";

// Returns the admitted spec with which a finished experiment continues: its original config, with
// `changes` merged over it.
absl::StatusOr<v1::ExperimentSpec> AdmitChanges(const Pipeline& pipeline,
                                                const auth::Caller& caller,
                                                const v1::GetExperimentResponse& found,
                                                Node changes, std::vector<std::string>& warnings);

// The command of an imported experiment that could not be admitted, and so never runs.
inline constexpr char kOnlyHistoryScript[] =
    "echo 'Only the history of this experiment was imported.'; exit 1";
bool IsOnlyHistory(const v1::ExperimentSpec& spec);

}  // namespace drover::admission
