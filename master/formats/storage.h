#pragma once

#include <absl/status/statusor.h>

#include "common/config/schema.h"
#include "drover/v1/experiment.pb.h"

// The `checkpoint_storage` section, of the master and of experiments.
namespace drover::formats {

// The master's section, which must be complete and usable.
Schema MasterStorageSchema();
// An experiment's section, which may leave anything to the master's.
Schema ExperimentStorageSchema();

// Returns an experiment's section, `own`, with the master's filling the gaps. Either may be null.
Json MergeStorage(const Json& master, const Json& own);

bool IsInBucket(const Json& storage);
// Returns the bucket of a section for which IsInBucket holds. The credential, if any, is not sealed
// yet.
absl::StatusOr<v1::Bucket> BucketOf(const Json& storage);

// Returns the bucket, or the path on the agents' hosts, that the section stands for. A `directory`
// is resolved through the container's bind mounts.
absl::StatusOr<v1::CheckpointStorage> LocateStorage(const Json& storage,
                                                    const v1::Container& container);

v1::Retention RetentionOf(const Json& storage);

}  // namespace drover::formats
