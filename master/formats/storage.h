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

// An experiment's section with the master's filling the gaps. Either may be null.
Json MergeStorage(const Json& master, const Json& own);

bool IsInBucket(const Json& storage);
// Its credential, if it has one, is a secret that has yet to be sealed.
absl::StatusOr<v1::Bucket> BucketOf(const Json& storage);

// In which bucket, or where on the agents' hosts, this storage is. A `directory` is found through
// the container's bind mounts.
absl::StatusOr<v1::CheckpointStorage> LocateStorage(const Json& storage,
                                                    const v1::Container& container);

v1::Retention RetentionOf(const Json& storage);

}  // namespace drover::formats
