#include "master/service/object_service.h"

#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/authz/redaction.h"
#include "master/authz/rules.h"
#include "master/plugins/plugin.h"
#include "master/service/requests.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

absl::Status CheckKind(const std::string& kind) {
  if (std::ranges::count(ObjectKey::Kinds(), kind) > 0) return absl::OkStatus();
  return Invalid("kind: there is none named ", Quote(kind), Suggestion(kind, ObjectKey::Kinds()));
}

absl::Status CheckFilter(const v1::ObjectFilter& filter) {
  if (filter.kinds_size() > std::ssize(ObjectKey::Kinds())) return Invalid("kinds: are too many");
  for (const std::string& kind : filter.kinds()) RETURN_IF_ERROR(CheckKind(kind));
  return absl::OkStatus();
}

}  // namespace

ObjectService::ObjectService(Router& router, store::Database& database, engine::Engine& engine,
                             telemetry::ObjectIndex& index)
    : database_(database), engine_(engine), index_(index) {
  router.Add(*this, &ObjectService::ListObjectVersions);
  router.Add(*this, &ObjectService::WatchObjects);
  router.Add(*this, &ObjectService::DescribeObjects);
  router.Add(*this, &ObjectService::GetObject);
  router.Add(*this, &ObjectService::ListObjects);
  router.Add(*this, &ObjectService::DeleteObject);
}

absl::StatusOr<v1::Object> ObjectService::GetObject(const Caller& caller,
                                                    const v1::GetObjectRequest& request) {
  ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(request.key()));
  ASSIGN_OR_RETURN(v1::Object object, engine_.Call<v1::Object>([key](core::Core& core) {
    return core.Object(key.ToString());
  }));
  if (key.is_global() && !caller.rights->May(config::kView)) object.clear_used_by();
  return object;
}

absl::StatusOr<v1::ListObjectsResponse> ObjectService::ListObjects(
    const Caller& caller, const v1::ListObjectsRequest& request) {
  ASSIGN_OR_RETURN(const int size, PageSize(request.page()));
  if (!request.kind().empty()) RETURN_IF_ERROR(CheckKind(request.kind()));
  return engine_.Call<v1::ListObjectsResponse>([request, size,
                                                scope = caller.rights->Scope()](core::Core& core) {
    v1::ListObjectsResponse response;
    for (v1::Object& object : core.Objects(request.kind(), request.page().token(), size, scope)) {
      if (response.objects_size() + 1 == size) response.set_next_page_token(object.key());
      *response.add_objects() = std::move(object);
    }
    return response;
  });
}

absl::StatusOr<v1::DeleteObjectResponse> ObjectService::DeleteObject(
    const Caller& caller, const v1::DeleteObjectRequest& request) {
  ASSIGN_OR_RETURN(const ObjectKey key, ObjectKey::Parse(request.key()));
  return engine_.Change<v1::DeleteObjectResponse>(
      caller.audit,
      [key, request,
       user = caller.name](core::Core& core) -> absl::StatusOr<v1::DeleteObjectResponse> {
        RETURN_IF_ERROR(request.dry_run()
                            ? core.CheckDeletable(key.ToString(), request.even_if_used())
                            : core.DeleteObject(key.ToString(), user, request.even_if_used()));
        return v1::DeleteObjectResponse();
      });
}

absl::StatusOr<v1::ObjectVersions> ObjectService::ListObjectVersions(
    const Caller& caller, const v1::ListObjectVersionsRequest& request) {
  RETURN_IF_ERROR(CheckFilter(request.filter()));
  return index_.List(caller, request.filter());
}

telemetry::FeedOr<v1::ObjectVersions> ObjectService::WatchObjects(
    const Caller& caller, const v1::WatchObjectsRequest& request, const telemetry::Wake& wake) {
  RETURN_IF_ERROR(CheckFilter(request.filter()));
  return index_.Watch(caller, request.filter(), wake);
}

absl::StatusOr<v1::DescribeObjectsResponse> ObjectService::DescribeObjects(
    const Caller& caller, const v1::DescribeObjectsRequest& request) {
  if (request.keys_size() > 1000) return Invalid("keys: the limit is 1000");
  std::vector<std::string> keys;
  for (const std::string& key : request.keys()) {
    if (authz::MaySeeObject(*caller.rights, key)) keys.push_back(key);
  }
  ASSIGN_OR_RETURN(std::vector<v1::ObjectDetails> objects, store::ReadObjects(database_, keys));
  v1::DescribeObjectsResponse response;
  for (v1::ObjectDetails& details : objects) {
    std::string& document = *details.mutable_document_json();
    document.swap(*details.mutable_object()->mutable_manifest_json());
    if (details.has_job()) {
      v1::GetJobResponse& job = *details.mutable_job();
      document.swap(*job.mutable_spec()->mutable_origin()->mutable_manifest_json());
      job.set_status_json(plugins::StatusOf(job).dump());
    }
    if (!authz::MaySeePrivateData(caller, details.object().owner()))
      authz::HideInManifest(document);
    *response.add_objects() = std::move(details);
  }
  return response;
}

}  // namespace drover::service
