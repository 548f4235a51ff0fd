#include "master/formats/storage.h"

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/string_view.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/status.h"
#include "common/model/pod.h"
#include "common/os/file.h"
#include "master/formats/container.h"
#include "master/formats/specs/job_spec.h"

namespace drover::formats {
namespace {

// Returns `path` relative to `folder`, or nothing if it is not within `folder`.
std::optional<fs::path> RelativeWithin(const fs::path& folder, const fs::path& path) {
  fs::path relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  if (relative.empty() || *relative.begin() == "..") return std::nullopt;
  return relative;
}

void CheckStoragePath(Json& storage, const Cursor& cursor) {
  const fs::path path = storage.value("storage_path", "");
  if (path.is_absolute() && !storage.contains("host_path")) return;
  const fs::path host = storage.value("host_path", "/the/masters");
  if (!RelativeWithin(host, host / path)) cursor["storage_path"].Error("must be within host_path");
}

void CheckAzure(Json& storage, const Cursor& cursor) {
  for (const char* key : {"credential", "account_url"}) {
    if (storage.contains(key) && storage.contains("connection_string")) {
      cursor[key].Error("cannot be set together with connection_string");
    }
  }
  // A section that only says how many checkpoints to keep adjusts the master's.
  size_t counts = 0;
  for (const auto& entry : storage.items()) counts += entry.key().starts_with("save_") ? 1 : 0;
  const bool only_counts = counts > 0 && counts + storage.count("type") == storage.size();
  if (storage.value("container", "").empty() && !only_counts)
    cursor["container"].Error("is required");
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
  const auto save_count = [&](int default_count, const char* help) {
    return Schema::Integer().Min(0).Default(complete ? Json(default_count) : Json()).Help(help);
  };
  const Schema common = Schema::Object(
      {{"save_experiment_best",
        save_count(0, "How many of an experiment's best checkpoints to keep.")},
       {"save_trial_best", save_count(1, "How many of each trial's best checkpoints to keep.")},
       {"save_trial_latest",
        save_count(1, "How many of each trial's latest checkpoints to keep.")}});
  return {
      {"shared_fs", common
                        .With({{"host_path", location.Help("A folder that every agent shares.")},
                               {"storage_path", text.Help("The folder within host_path to use.")},
                               {"propagation", text.Help("Of its mount, as in Docker.")},
                               {"container_path", obsolete.Help("")},
                               {"checkpoint_path", obsolete},
                               {"tensorboard_path", obsolete}})
                        .Check(CheckStoragePath)},
      {"directory",
       common.With({{"container_path",
                     location.Help("With type directory: a path within a bind mount.")}})},
      {"s3",
       common.With({{"bucket", location.Help("For s3 and gcs.")},
                    {"prefix", prefix.Help("The folder within the bucket.")},
                    {"endpoint_url", text.Help("For another server than Amazon's or Google's.")},
                    {"access_key", text.Secret().Help("For s3. The default is the agent's own.")},
                    {"secret_key", text.Secret().Help("Its secret.")}})},
      {"gcs", common.With({{"bucket", location}, {"prefix", prefix}, {"endpoint_url", text}})},
      {"azure",
       common
           .With({{"container", location.Help("For azure.")},
                  {"connection_string",
                   text.Secret().Help("With an account key or a shared access signature.")},
                  {"account_url", text.Help("Instead of that.")},
                  {"credential",
                   text.Secret().Help("With it, an account key or a shared access signature.")}})
           .Check(CheckAzure)},
  };
}

// Without a type, the section adjusts the master's, and may have the keys of any type.
Schema UntypedStorageSchema() {
  std::vector<Schema::Field> fields;
  for (const char* key : {"save_experiment_best", "save_trial_best", "save_trial_latest"}) {
    fields.push_back({key, Schema::Integer().Min(0)});
  }
  for (const char* key : {"type", "host_path", "storage_path", "propagation", "container_path",
                          "access_key", "account_url", "bucket", "connection_string", "container",
                          "credential", "endpoint_url", "prefix", "secret_key"}) {
    fields.push_back({key, Schema::String()});
  }
  for (const char* key : {"checkpoint_path", "tensorboard_path", "user"})
    fields.push_back({key, Schema::Any().Warn("deprecated, and has no effect")});
  return Schema::Object(std::move(fields));
}

absl::StatusOr<fs::path> HostPathOf(const fs::path& inside, const v1::Container& container) {
  const v1::Mount* nearest = nullptr;
  fs::path host = inside;
  for (const v1::Mount& mount : container.mounts()) {
    const std::optional<fs::path> relative = RelativeWithin(mount.container_path(), inside);
    if (relative &&
        (nearest == nullptr || RelativeWithin(nearest->container_path(), mount.container_path()))) {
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

// Fills in the endpoint, and returns the credential.
Json ReadAzureAccount(const Json& storage, v1::Bucket& bucket) {
  std::map<std::string, std::string> parts;
  for (const absl::string_view part :
       absl::StrSplit(storage.value("connection_string", ""), ';', absl::SkipEmpty()))
    parts.insert(absl::StrSplit(part, absl::MaxSplits('=', 1)));
  parts.insert({{"DefaultEndpointsProtocol", "https"}, {"EndpointSuffix", "core.windows.net"}});
  if (parts.contains("AccountName"))
    parts.emplace("BlobEndpoint",
                  absl::StrCat(parts["DefaultEndpointsProtocol"], "://", parts["AccountName"],
                               ".blob.", parts["EndpointSuffix"]));
  bucket.set_endpoint(storage.value("account_url", parts["BlobEndpoint"]));
  // An emulator has the account in its path.
  if (parts["AccountName"].empty() &&
      !RE2::FullMatch(bucket.endpoint(), R"(https?://[^/]+/(\w+)/*)", &parts["AccountName"]))
    RE2::PartialMatch(bucket.endpoint(), R"(://(\w+))", &parts["AccountName"]);
  if (const std::string credential = storage.value("credential", ""); !credential.empty())
    parts[credential.find("sig=") != std::string::npos ? "SharedAccessSignature" : "AccountKey"] =
        credential;
  if (parts.contains("AccountKey"))
    return {{"account", parts["AccountName"]}, {"key", parts["AccountKey"]}};
  if (!parts.contains("SharedAccessSignature")) return nullptr;
  return {{"signature", absl::StripPrefix(parts["SharedAccessSignature"], "?")}};
}

}  // namespace

bool IsInBucket(const Json& storage) {
  return storage.contains("type") && storage["type"] != "shared_fs" &&
         storage["type"] != "directory";
}

absl::StatusOr<v1::Bucket> BucketOf(const Json& storage) {
  v1::Bucket bucket;
  bucket.set_kind(storage["type"].get<std::string>());
  const bool azure = bucket.kind() == "azure";
  // Determined takes "name/prefix" for an Azure container.
  const std::string path =
      storage.value(azure ? "container" : "bucket", "") + "/" + storage.value("prefix", "");
  const std::vector<std::string> steps = absl::StrSplit(path, '/', absl::SkipEmpty());
  if (path.starts_with('/'))
    return Invalid("checkpoint_storage: the bucket or container is required");
  bucket.set_name(steps[0]);
  bucket.set_prefix(absl::StrJoin(steps.begin() + 1, steps.end(), "/"));
  bucket.set_endpoint(storage.value("endpoint_url", ""));
  Json credential = azure ? ReadAzureAccount(storage, bucket) : Json();
  while (bucket.endpoint().ends_with('/')) bucket.mutable_endpoint()->pop_back();
  if (azure &&
      (bucket.endpoint().empty() || (credential.is_null() && !storage.contains("account_url"))))
    return Invalid(
        "checkpoint_storage: give an account_url, or a connection_string with a key or a "
        "signature");
  if (storage.contains("access_key") != storage.contains("secret_key"))
    return Invalid("checkpoint_storage: access_key and secret_key go together");
  if (storage.contains("access_key"))
    credential = {{"access_key", storage["access_key"]}, {"secret_key", storage["secret_key"]}};
  if (!credential.is_null()) {
    bucket.mutable_credential()->set_data(credential.dump());
    bucket.mutable_credential()->set_protection(v1::PROTECTION_SECRET);
  }
  RETURN_IF_ERROR(CheckBucket(bucket));
  return bucket;
}

Schema MasterStorageSchema() {
  return Schema::Tagged("type", StorageTypes(true)).Check([](Json& storage, const Cursor& cursor) {
    if (IsInBucket(storage)) {
      if (const absl::Status valid = BucketOf(storage).status(); !valid.ok())
        cursor.Error(valid.message());
      return;
    }
    const char* key = storage["type"] == "shared_fs" ? "host_path" : "container_path";
    if (!storage[key].get<std::string>().starts_with('/'))
      cursor[key].Error("must be an absolute path");
  });
}

Schema ExperimentStorageSchema() {
  const Schema typed = Schema::Tagged("type", StorageTypes(false));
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
  v1::CheckpointStorage result;
  if (IsInBucket(storage)) {
    ASSIGN_OR_RETURN(*result.mutable_bucket(), BucketOf(storage));
    return result;
  }
  const bool shared = storage["type"] == "shared_fs";
  const char* key = shared ? "host_path" : "container_path";
  const fs::path root = storage.value(key, "");
  if (!root.is_absolute()) return Invalid("checkpoint_storage.", key, ": must be an absolute path");

  fs::path host = root / storage.value("storage_path", "");
  if (!RelativeWithin(root, host))
    return Invalid("checkpoint_storage.storage_path: must be within ", key);
  if (!shared) {
    ASSIGN_OR_RETURN(host, HostPathOf(root, container));
  }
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
