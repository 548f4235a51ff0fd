#pragma once

#include <absl/strings/str_cat.h>

#include <string>

// Names in checkpoint storage. Clusters may share that storage, so each cluster has its own folder.
namespace drover {

inline std::string ClusterFolder(const std::string& cluster_id) { return cluster_id.substr(0, 8); }

// The remaining names are inside the cluster's folder. This one is the folder for an attempt's
// checkpoints, or for those of a whole run.
inline std::string CheckpointsName(int64_t job, int64_t attempt) {
  return absl::StrCat("job-", job, "-attempt-", attempt);
}

// The name of an attempt's SavedFiles.
inline std::string SavedFilesName(int64_t job, int64_t attempt) {
  return CheckpointsName(job, attempt) + "-files";
}

// DROVER_OUTPUT_DIR, where storage is a file system.
inline std::string OutputName(int64_t job) { return absl::StrCat("job-", job, "-output"); }

// Whether TensorBoard would read a file of this name.
inline bool IsEventFile(absl::string_view path) {
  return path.substr(path.rfind('/') + 1).find("tfevents") != absl::string_view::npos;
}

}  // namespace drover
