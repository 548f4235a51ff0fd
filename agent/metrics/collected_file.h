#pragma once

#include <string>

#include "common/os/file.h"
#include "drover/v1/experiment.pb.h"

namespace drover::agent {

// The file in an attempt's folder through which collected metrics reach the spool. Each entry
// follows its length.
inline constexpr char kCollectedFile[] = "collected";

void AppendCollected(const v1::ReportEntry& entry, std::string& bytes);

// Adds as many entries from between `offset` and `end` as suit one report, and returns the offset
// after them.
int64_t ReadCollected(const Fd& file, int64_t offset, int64_t end,
                      std::vector<v1::ReportEntry>& entries);

}  // namespace drover::agent
