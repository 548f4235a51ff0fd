#pragma once

#include <string>

#include "common/config/schema.h"
#include "drover/v1/job.pb.h"

// Parts of an experiment's config in the complete shape in which Determined shows them.
namespace drover::formats {

// Returns the `checkpoint_storage` that stands for a folder or a bucket, without credentials.
Json FolderSection(const std::string& host_path);
Json BucketSection(const v1::Bucket& bucket);

// Adds to `config` what the trials' container has from the cluster's defaults, and gives images and
// variables for each kind of slot.
void CompleteConfig(const v1::Container& container, Json& config);

}  // namespace drover::formats
