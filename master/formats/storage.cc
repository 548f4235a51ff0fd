#include "master/formats/storage.h"

#include <re2/re2.h>

#include "common/file.h"
#include "common/status.h"
#include "master/formats/container.h"

namespace drover::formats {
namespace {

constexpr char kCloud[] = "this version keeps checkpoints only in shared_fs or directory storage";

bool IsOnDisk(const Json& storage) {
  return storage.at("type") == "shared_fs" || storage.at("type") == "directory";
}

// The way from `folder` down to `path`, if `path` is within it.
std::optional<fs::path> Below(const fs::path& folder, const fs::path& path) {
  fs::path relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  if (relative.empty() || *relative.begin() == "..") return std::nullopt;
  return relative;
}

void CheckStoragePath(Json& storage, const Cursor& cursor) {
  const fs::path path = storage.value("storage_path", "");
  if (path.is_absolute() && !storage.contains("host_path")) return;
  const fs::path host = storage.value("host_path", "/the/masters");
  if (!Below(host, host / path)) cursor["storage_path"].Error("must be within host_path");
}

void CheckAzure(Json& storage, const Cursor& cursor) {
  for (const char* key : {"credential", "account_url"}) {
    if (storage.contains(key) && storage.contains("connection_string")) {
      cursor[key].Error("cannot be set together with connection_string");
    }
  }
}

// `complete` is for the master's section: it has required keys and defaults.
std::vector<Schema::Field> StorageTypes(bool complete) {
  const Schema text = Schema::String();
  const Schema location = complete ? text.Required() : text;
  const Schema obsolete = text.Warn("deprecated, and has no effect");
  const Schema prefix = text.Check([](Json& value, const Cursor& cursor) {
    static const RE2 kUpward(R"((^|/)\.\.(/|$))");
    if (RE2::PartialMatch(value.get<std::string>(), kUpward)) cursor.Error("must not contain ..");
  });
  const auto saved = [&](int usual, const char* help) {
    return Schema::Integer().Min(0).Default(complete ? Json(usual) : Json()).Help(help);
  };
  const Schema common = Schema::Object(
      {{"save_experiment_best", saved(0, "How many of an experiment's best checkpoints to keep.")},
       {"save_trial_best", saved(1, "How many of each trial's best checkpoints to keep.")},
       {"save_trial_latest", saved(1, "How many of each trial's latest checkpoints to keep.")}});
  return {
      {"shared_fs", common
                        .With({{"host_path", location.Help("A folder that every agent shares.")},
                               {"storage_path", text.Help("The folder within host_path to use.")},
                               {"propagation", text},
                               {"container_path", obsolete},
                               {"checkpoint_path", obsolete},
                               {"tensorboard_path", obsolete}})
                        .Check(CheckStoragePath)},
      {"directory", common.With({{"container_path", location}})},
      {"s3", common.With({{"bucket", text},
                          {"access_key", text.Secret()},
                          {"secret_key", text.Secret()},
                          {"endpoint_url", text},
                          {"prefix", prefix}})},
      {"gcs", common.With({{"bucket", text}, {"prefix", prefix}})},
      {"azure", common
                    .With({{"container", text},
                           {"connection_string", text.Secret()},
                           {"account_url", text},
                           {"credential", text.Secret()}})
                    .Check(CheckAzure)},
  };
}

// Without a type, the section adjusts the master's, and may have the keys of any type.
Schema UntypedStorageSchema() {
  std::vector<Schema::Field> fields;
  for (const char* key : {"save_experiment_best", "save_trial_best", "save_trial_latest"}) {
    fields.push_back({key, Schema::Integer().Min(0)});
  }
  for (const char* key : {"type", "host_path", "storage_path", "propagation", "container_path"}) {
    fields.push_back({key, Schema::String()});
  }
  for (const char* key :
       {"access_key", "account_url", "bucket", "checkpoint_path", "connection_string", "container",
        "credential", "endpoint_url", "prefix", "secret_key", "tensorboard_path", "user"}) {
    fields.push_back({key, Schema::Any().Warn(absl::StrCat("has no effect: ", kCloud))});
  }
  return Schema::Object(std::move(fields));
}

absl::StatusOr<fs::path> HostPathOf(const fs::path& inside, const v1::Container& container) {
  const v1::Mount* nearest = nullptr;
  fs::path host = inside;
  for (const v1::Mount& mount : container.mounts()) {
    const std::optional<fs::path> relative = Below(mount.container_path(), inside);
    if (relative &&
        (nearest == nullptr || Below(nearest->container_path(), mount.container_path()))) {
      nearest = &mount;
      host = mount.host_path() / *relative;
    }
  }
  if (nearest == nullptr ? HasImage(container) : nearest->read_only()) {
    return Invalid("checkpoint_storage.container_path: no writable bind mount holds ",
                   inside.native(), ", so checkpoints would vanish with their container");
  }
  return host;
}

}  // namespace

Schema MasterStorageSchema() {
  return Schema::Tagged("type", StorageTypes(true)).Check([](Json& storage, const Cursor& cursor) {
    if (!IsOnDisk(storage)) return cursor["type"].Error(kCloud);
    const char* key = storage["type"] == "shared_fs" ? "host_path" : "container_path";
    if (!storage[key].get<std::string>().starts_with('/'))
      cursor[key].Error("must be an absolute path");
  });
}

Schema ExperimentStorageSchema() {
  const Schema typed =
      Schema::Tagged("type", StorageTypes(false)).Check([](Json& storage, const Cursor& cursor) {
        if (!IsOnDisk(storage)) cursor["type"].Warn(absl::StrCat(kCloud, ", and will refuse this"));
      });
  return Schema::Custom([typed, untyped = UntypedStorageSchema()](const Cursor& cursor) {
    return (cursor["type"].found() ? typed : untyped).Read(cursor);
  });
}

Json MergeStorage(const Json& master, const Json& own) {
  Json merged = own.is_object() ? own : Json::object();
  const bool same_type =
      !merged.contains("type") || (master.is_object() && master["type"] == own["type"]);
  for (const auto& entry : master.items()) {
    if (same_type || entry.key().starts_with("save_")) merged.emplace(entry.key(), entry.value());
  }
  return merged;
}

absl::StatusOr<v1::CheckpointStorage> LocateStorage(const Json& storage,
                                                    const v1::Container& container) {
  if (!storage.contains("type")) {
    return Invalid("checkpoint_storage: set it here, or in the master's settings");
  }
  if (!IsOnDisk(storage)) return Invalid("checkpoint_storage.type: ", kCloud);
  const bool shared = storage["type"] == "shared_fs";
  const char* key = shared ? "host_path" : "container_path";
  const fs::path given = storage.value(key, "");
  if (!given.is_absolute())
    return Invalid("checkpoint_storage.", key, ": must be an absolute path");

  fs::path host = given / storage.value("storage_path", "");
  if (!Below(given, host)) return Invalid("checkpoint_storage.storage_path: must be within ", key);
  if (!shared) {
    ASSIGN_OR_RETURN(host, HostPathOf(given, container));
  }
  v1::CheckpointStorage result;
  result.set_host_path((host / "").lexically_normal().parent_path());
  result.set_propagation(storage.value("propagation", ""));
  return result;
}

v1::Retention RetentionOf(const Json& storage) {
  v1::Retention retention;
  retention.set_experiment_best(storage.value("save_experiment_best", int64_t{0}));
  retention.set_trial_best(storage.value("save_trial_best", int64_t{1}));
  retention.set_trial_latest(storage.value("save_trial_latest", int64_t{1}));
  return retention;
}

}  // namespace drover::formats
