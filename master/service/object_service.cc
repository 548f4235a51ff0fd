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
      [key, dry_run = request.dry_run(),
       user = caller.name](core::Core& core) -> absl::StatusOr<v1::DeleteObjectResponse> {
        RETURN_IF_ERROR(dry_run ? core.CheckDeletable(key.ToString())
                                : core.DeleteObject(key.ToString(), user));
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
  ASSIGN_OR_RETURN(std::vector<v1::Object> objects, store::ReadObjects(database_, keys));
  std::vector<int64_t> ids;
  for (const v1::Object& object : objects) {
    if (object.has_job()) ids.push_back(object.job().job_id());
  }
  ASSIGN_OR_RETURN(std::vector<v1::Job> records, store::ReadJobs(database_, ids));
  ASSIGN_OR_RETURN(v1::ListHistoryResponse history,
                   store::AddDetails(database_, std::move(records), /*with_containers=*/true));
  std::map<int64_t, v1::GetJobResponse*> jobs;
  for (v1::GetJobResponse& job : *history.mutable_jobs()) jobs[job.job().id()] = &job;

  v1::DescribeObjectsResponse response;
  for (v1::Object& object : objects) {
    const auto job = jobs.find(object.job().job_id());
    if (object.has_job() && job == jobs.end()) continue;
    v1::ObjectDetails& details = *response.add_objects();
    details.mutable_document_json()->swap(*object.mutable_manifest_json());
    if (object.has_job()) {
      v1::GetJobResponse& found = *details.mutable_job() = std::move(*job->second);
      details.mutable_document_json()->swap(
          *found.mutable_spec()->mutable_origin()->mutable_manifest_json());
      found.set_status_json(plugins::StatusOf(found).dump());
    }
    if (!authz::MaySeePrivateData(caller, object.owner()))
      authz::HideInManifest(*details.mutable_document_json());
    *details.mutable_object() = std::move(object);
  }
  return response;
}

}  // namespace drover::service
