#include "master/service/object_service.h"

#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/authz/rules.h"
#include "master/service/requests.h"

namespace drover::service {

ObjectService::ObjectService(Router& router, engine::Engine& engine) : engine_(engine) {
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
  if (!request.kind().empty() && std::ranges::count(ObjectKey::Kinds(), request.kind()) == 0)
    return Invalid("kind: there is none named ", Quote(request.kind()),
                   Suggestion(request.kind(), ObjectKey::Kinds()));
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
      [key, user = caller.name](core::Core& core) -> absl::StatusOr<v1::DeleteObjectResponse> {
        RETURN_IF_ERROR(core.DeleteObject(key.ToString(), user));
        return v1::DeleteObjectResponse();
      });
}

}  // namespace drover::service
