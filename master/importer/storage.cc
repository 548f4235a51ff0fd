#include "master/importer/storage.h"

#include "common/model/bucket.h"
#include "master/formats/storage.h"

namespace drover::importer {
namespace {

// A container with the config's bind mounts, through which storage of type `directory` is found.
v1::Container MountsOf(const Json& config) {
  v1::Container container;
  container.set_image("any");
  for (const Json& entry : config.value("bind_mounts", Json())) {
    v1::Mount& mount = *container.add_mounts();
    mount.set_host_path(entry.value("host_path", ""));
    mount.set_container_path(entry.value("container_path", ""));
  }
  return container;
}

}  // namespace

Json WithoutCredentials(Json storage) {
  if (!storage.is_object()) return storage;
  for (const char* key : {"access_key", "secret_key", "connection_string", "credential"})
    storage.erase(key);
  return storage;
}

Json ConfigWithoutCredentials(Json config) {
  if (config.contains("checkpoint_storage"))
    config["checkpoint_storage"] = WithoutCredentials(config["checkpoint_storage"]);
  if (config.contains("environment") && config["environment"].is_object())
    config["environment"].erase("registry_auth");
  return config;
}

absl::Status StorageLocator::ReadBackends(Source& source) {
  for (const char* type : {"shared_fs", "s3", "gcs", "azure", "directory"}) {
    ASSIGN_OR_RETURN(std::vector<Json> rows,
                     source.Objects(absl::StrCat(
                         "SELECT backend.id backend, typed.* FROM storage_backend backend JOIN "
                         "storage_backend_",
                         type, " typed ON typed.id = backend.", type, "_id")));
    for (Json& row : rows) {
      row["type"] = type;
      backends_[row.at("backend")] = row;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::CheckpointStorage> StorageLocator::Locate(const Json& experiment_config,
                                                             int64_t backend) const {
  const auto named = backends_.find(backend);
  const Json section = named != backends_.end()
                           ? named->second
                           : WithoutNulls(experiment_config.value("checkpoint_storage", Json()));
  v1::CheckpointStorage storage;
  if (!section.contains("type") || section["type"] == "hdfs") return storage;
  storage = formats::LocateStorage(section, MountsOf(experiment_config)).value_or(storage);
  // The master adds its own bucket's credential when it is needed, so that one can be rotated.
  if (storage.has_bucket() && config_.bucket && IsSameBucket(*config_.bucket, storage.bucket()))
    storage.mutable_bucket()->clear_credential();
  RETURN_IF_ERROR(vault_.Seal(storage));
  return storage;
}

v1::CheckpointLocation LocationIn(const v1::CheckpointStorage& storage, const Json& row) {
  v1::CheckpointLocation location;
  location.set_id(row.at("uuid").get<std::string>());
  location.set_name(location.id());
  location.set_host_path(storage.host_path());
  if (storage.has_bucket()) {
    *location.mutable_bucket() = storage.bucket();
    location.set_unpacked(true);
  }
  if (const auto step = "/metadata/steps_completed"_json_pointer;
      row.contains(step) && row[step].is_number())
    location.set_step(row[step]);
  return location;
}

}  // namespace drover::importer
