#pragma once

#include <map>

#include "master/auth/vault.h"
#include "master/config/master_config.h"
#include "master/importer/source.h"

namespace drover::importer {

// Returns a `checkpoint_storage` section without its secrets.
Json WithoutCredentials(Json storage);
// Likewise for an experiment's config, or a part of one. Its registry login goes too.
Json ConfigWithoutCredentials(Json config);

// Finds the folder or bucket in which Determined has put checkpoints.
class StorageLocator {
 public:
  StorageLocator(const config::MasterConfig& config, const auth::Vault& vault)
      : config_(config), vault_(vault) {}

  // Reads the storage that tasks have named for their checkpoints. Call it before the rest.
  absl::Status ReadBackends(Source& source);

  // Returns the storage with this number or, for zero, that of the experiment's config. It is empty
  // if agents cannot reach it, as with HDFS or a folder in a container. Its credential is sealed.
  absl::StatusOr<v1::CheckpointStorage> Locate(const Json& experiment_config,
                                               int64_t backend = 0) const;

 private:
  const config::MasterConfig& config_;
  const auth::Vault& vault_;
  std::map<int64_t, Json> backends_;
};

// A checkpoint of Determined's is a folder at the top of the storage, named after its UUID. `row`
// has the columns `uuid` and `metadata`.
v1::CheckpointLocation LocationIn(const v1::CheckpointStorage& storage, const Json& row);

}  // namespace drover::importer
