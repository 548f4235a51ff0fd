// Creates, replaces, patches and deletes. Each change is an Apply of the whole manifest.

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "common/model/reference.h"
#include "master/api/kubernetes/handlers.h"
#include "master/api/kubernetes/selection.h"
#include "master/api/kubernetes/wire/patch.h"

namespace drover::kubernetes_api {
namespace {

constexpr char kServerSideApply[] = "application/apply-patch+yaml";
constexpr size_t kWarningBytes = 8 * limits::kKiB;

// What a request makes of an object.
struct Change {
  Json manifest;
  bool creates = false;
  // For a cron that is to be paused or resumed.
  std::optional<bool> suspend;
};

bool IsDryRun(const Exchange& x) { return !x.Query("dryRun").empty(); }

std::string KeyOf(const Exchange& x) {
  return ObjectKey::Of(x.resource->word, x.name_space, x.name);
}

// Returns a pod's job as kubectl names it.
std::string OwnerOf(const Item& pod) {
  const ObjectKey key = ObjectKey::Parse(pod.key).value();
  return absl::StrCat(ResourceOfWord(key.kind).QualifiedName(), "/", key.name);
}

// Removes what is the server's to say.
void DropServerFields(Json& object) {
  object.erase("status");
  Json& metadata = object["metadata"];
  if (metadata.is_null()) metadata = Json::object();
  for (const char* key :
       {"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"})
    metadata.erase(key);
  if (metadata.contains("annotations") && metadata["annotations"].is_object())
    metadata["annotations"].erase("drover/job");
}

absl::Status CheckIdentity(const Exchange& x, const Json& object) {
  const Json metadata = object.value("metadata", Json::object());
  for (const auto& [key, given, expected] :
       {std::tuple("kind", object.value("kind", x.resource->kind), x.resource->kind),
        {"apiVersion", object.value("apiVersion", x.ApiVersion()), x.ApiVersion()},
        {"metadata.name", metadata.value("name", x.name), x.name},
        {"metadata.namespace",
         x.resource->namespaced ? metadata.value("namespace", x.name_space) : "", x.name_space}}) {
    if (given != expected)
      return Invalid(key, ": is ", Quote(given), " in the body, and ", Quote(expected),
                     " in the URL");
  }
  return absl::OkStatus();
}

absl::StatusOr<Change> PlanCreation(Exchange& x, Json object) {
  DropServerFields(object);
  Json& metadata = object["metadata"];
  if (!metadata.contains("name") && metadata.contains("generateName"))
    metadata["name"] = metadata["generateName"].get<std::string>() + RandomHex(3).substr(1);
  if (x.name.empty()) x.name = metadata.value("name", "");
  if (!IsDnsName(x.name))
    return Invalid("metadata.name: ", Quote(x.name),
                   " must be lower-case letters, digits, - and .");
  RETURN_IF_ERROR(CheckIdentity(x, object));
  object.update({{"apiVersion", x.ApiVersion()}, {"kind", x.resource->kind}});
  if (metadata.value("annotations", Json()).contains(kHiddenKeys) && !object.contains("data") &&
      !object.contains("stringData"))
    return Invalid("this is a copy of a secret that was read, and so lacks its values");
  if (x.resource->source == Resource::kQueues && FindItem(x).ok())
    return absl::AlreadyExistsError("");
  return Change{.manifest = std::move(object), .creates = true};
}

// No call returns a secret's values, so a change that lacks any of them would lose it.
absl::Status CheckSecretChange(const Exchange& x, const v1::Object& secret, const Json& patch,
                               const Json& manifest) {
  const auto has = [](const Json& object, const std::string& key) {
    return object.value("data", Json()).contains(key) ||
           object.value("stringData", Json()).contains(key);
  };
  // A body with a version began as a copy that was read, and so without the values.
  const bool was_read = patch.contains(Json::json_pointer("/metadata/resourceVersion"));
  const bool is_whole =
      !was_read &&
      (x.request.method == "PUT" || x.MediaType() == kServerSideApply ||
       manifest["metadata"].value("annotations", Json()).contains(kLastAppliedAnnotation));
  if (is_whole && (manifest.contains("data") || manifest.contains("stringData")))
    return absl::OkStatus();
  for (const auto& [key, value] : secret.entries().values()) {
    if (!has(manifest, key) && !(patch.is_object() && has(patch, key)))
      return Invalid("a change to a secret must give all of its values, and this lacks ",
                     Quote(key));
  }
  return absl::OkStatus();
}

// The client changes the object as it is shown. Only that difference is applied to the stored
// manifest, since a live job would take the defaults and the hidden values for changes.
absl::StatusOr<Change> PlanUpdate(Exchange& x, const Item& item, const Json& body) {
  Json shown = Json::parse(item.Text(*x.resource, x.ApiVersion()));
  // After a server-side apply, kubectl hands an annotation to this manager, and changes nothing.
  Json wanted = x.Query("fieldManager") == "kubectl-last-applied" ? shown : body;
  if (x.request.method == "PATCH" && x.MediaType() != kServerSideApply) {
    ASSIGN_OR_RETURN(wanted, Patched(shown, x.MediaType(), body));
  }
  RETURN_IF_ERROR(CheckIdentity(x, wanted));
  if (wanted.value(Json::json_pointer("/metadata/resourceVersion"), item.version) != item.version)
    return absl::AbortedError("the object has been modified; read it again, and repeat the change");
  wanted.update({{"apiVersion", shown["apiVersion"]}, {"kind", shown["kind"]}});
  DropServerFields(wanted);
  DropServerFields(shown);
  if (const Json::json_pointer weight("/spec/weight");
      x.resource->source == Resource::kQueues &&
      shown["metadata"]["annotations"].contains(kExactWeight)) {
    if (wanted.value(weight, Json()) == shown[weight])
      return Invalid(
          "spec.weight: the queue's is no whole number; give a new one, or use drover queue set");
    if (wanted["metadata"].contains("annotations"))
      wanted["metadata"]["annotations"].erase(kExactWeight);
  }
  if (item.key.empty()) return Change{wanted};
  if (item.key != KeyOf(x))
    return absl::UnimplementedError("this pod belongs to " + OwnerOf(item) +
                                    "; change that instead");

  v1::DescribeObjectsRequest request;
  request.add_keys(item.key);
  ASSIGN_OR_RETURN(const v1::DescribeObjectsResponse found, x.requester.Call(request));
  if (found.objects().empty()) return x.NotFound();
  const v1::ObjectDetails& details = found.objects(0);
  if (details.object().revision().empty() && absl::StrContains(details.document_json(), kHidden))
    return absl::PermissionDeniedError(
        "only its owner and admins may change it, since they alone "
        "see its variables");
  for (Json* object : {&shown, &wanted}) (*object)["metadata"].erase("namespace");
  const Json difference = MergePatchBetween(shown, wanted);
  Change change = {StoredManifest(details)};
  change.manifest.merge_patch(difference);
  if (x.resource->word == "secret")
    RETURN_IF_ERROR(CheckSecretChange(x, details.object(), body, change.manifest));
  if (!details.object().has_cron()) return change;
  // `drover pause` and `resume` leave the stored manifest as it was.
  const Json::json_pointer suspend("/spec/suspend");
  const bool suspended = wanted.value(suspend, Json()) == true;
  if (suspended != (change.manifest.value(suspend, Json()) == true))
    change.manifest[suspend] = suspended;
  if (suspended != details.object().cron().suspended()) change.suspend = suspended;
  return change;
}

absl::StatusOr<Change> Plan(Exchange& x) {
  ASSIGN_OR_RETURN(const Json body, x.Body());
  if (!body.is_object() && x.MediaType() != "application/json-patch+json")
    return Invalid("the body must be one object");
  if (x.name.empty()) return PlanCreation(x, body);
  const absl::StatusOr<ItemPtr> item = FindItem(x);
  if (absl::IsNotFound(item.status()) && x.MediaType() == kServerSideApply)
    return PlanCreation(x, body);
  RETURN_IF_ERROR(item.status());
  return PlanUpdate(x, **item, body);
}

// A position would be one in JSON that the client has made, and that its user has never seen.
std::string WithoutPositions(std::string text) {
  static const RE2 kPosition(R"((?m)^(?:warning: )?(?:request(?::\d+)*: )?(?:warning: |error: )?)");
  RE2::GlobalReplace(&text, kPosition, "");
  return text;
}

HttpResponse Refusal(const Exchange& x, bool creates, const absl::Status& error) {
  if (absl::IsAlreadyExists(error) && creates)
    return StatusResponse(absl::AlreadyExistsError(
        absl::StrCat(x.resource->QualifiedName(), " \"", x.name, "\" already exists")));
  const bool invalid = absl::IsInvalidArgument(error) || absl::IsAlreadyExists(error);
  return StatusResponse({error.code(), WithoutPositions(std::string(error.message()))},
                        invalid ? 422 : 0);
}

std::string WarningHeader(const v1::SubmitResponse& submitted) {
  std::string header;
  for (const std::string& warning : submitted.warnings()) {
    std::string text = WithoutPositions(warning).substr(0, 1000);
    // A header's quoted text has only these two escapes, and clients drop it for a control
    // character.
    std::ranges::replace_if(
        text, [](char c) { return !absl::ascii_isprint(c); }, '?');
    const bool is_last = header.size() > kWarningBytes;
    absl::StrAppend(&header, header.empty() ? "" : ", ", "299 - ",
                    Json(is_last ? "there are more warnings" : text).dump());
    if (is_last) break;
  }
  return header;
}

HttpResponse Confirm(Exchange& x, Change change, const v1::SubmitResponse& submitted) {
  if (change.suspend && !IsDryRun(x)) {
    // Applying did nothing if the manifest said so already.
    v1::ControlRequest request;
    request.set_reference(KeyOf(x));
    request.set_action(*change.suspend ? v1::ACTION_PAUSE : v1::ACTION_RESUME);
    if (const auto done = x.requester.Call(request); !done.ok())
      return StatusResponse(done.status());
  }
  HttpResponse response = {.status = change.creates ? 201 : 200};
  if (!submitted.warnings().empty()) response.headers["warning"] = WarningHeader(submitted);
  if (const absl::StatusOr<ItemPtr> item = IsDryRun(x) ? x.NotFound() : FindItem(x); item.ok()) {
    response.body = (*item)->Text(*x.resource, x.ApiVersion());
    return response;
  }
  // It is a dry run, or has gone already.
  Json& object = change.manifest;
  object["apiVersion"] = x.ApiVersion();
  if (x.resource->namespaced) object["metadata"]["namespace"] = x.name_space;
  if (x.resource->word == "secret") {
    for (const char* key : {"data", "stringData"}) object.erase(key);
    object["metadata"].erase("annotations");
  }
  response.body = object.dump();
  return response;
}

// Runs on an admission thread, and again there after the commit.
void Submit(const std::shared_ptr<Exchange>& x, const service::Requester::Admission& admission,
            const std::function<void(HttpResponse)>& deliver) {
  std::optional<Change> change;
  const HttpResponse refusal = Respond([&]() -> HttpResponse {
    absl::StatusOr<Change> planned = Plan(*x);
    if (!planned.ok()) return Refusal(*x, true, planned.status());
    change = *std::move(planned);
    return {};
  });
  if (!change) return deliver(refusal);
  const auto request = std::make_shared<v1::ApplyRequest>();
  request->set_file_name("request");
  request->set_content(change->manifest.dump(-1, ' ', false, Json::error_handler_t::replace));
  request->set_workspace(x->name_space);
  request->set_dry_run(IsDryRun(*x));
  request->set_must_be_new(change->creates);
  x->requester.Submit(*request, [x, admission, deliver, request, change](const auto& reply) {
    if (!reply.ok()) return deliver(Refusal(*x, change->creates, reply.status()));
    x->requester.RunOnAdmissionThread(admission.account, [x, admission, deliver, change, reply] {
      deliver(Respond([&] { return Confirm(*x, *change, *reply); }));
    });
  });
}

// Its job makes a deleted pod anew, as a controller would.
absl::Status RestartPod(Exchange& x, const Item& pod, bool dry_run) {
  v1::GetJobRequest get;
  get.set_id(pod.job);
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, x.requester.Call(get));
  const v1::Task& task = found.job().tasks(pod.rank);
  if (task.state() != v1::TASK_STATE_RUNNING && task.state() != v1::TASK_STATE_STARTING)
    return absl::FailedPreconditionError(
        absl::StrCat("pod ", x.name, " is not running, and goes only with ", OwnerOf(pod)));
  v1::ControlRequest request;
  request.set_reference(Reference(JobId{pod.job}).ToString());
  request.set_action(v1::ACTION_RESTART_TASK);
  request.set_role(found.spec().roles(task.role()).name());
  request.set_replica(task.replica());
  return dry_run ? absl::OkStatus() : x.requester.Call(request).status();
}

absl::Status DeleteItem(Exchange& x, const Item& item, bool dry_run) {
  if (x.resource->source == Resource::kNamespaces)
    return absl::UnimplementedError("a namespace is a workspace; use drover workspace delete");
  if (x.resource->source == Resource::kQueues) {
    v1::DeleteQueueRequest request;
    request.set_name(x.name);
    request.set_pool(
        Json::parse(item.metadata_json)["annotations"]["drover/pool"].get<std::string>());
    return dry_run ? absl::OkStatus() : x.requester.Call(request).status();
  }
  if (item.key.empty())
    return absl::PermissionDeniedError("it is built in; apply one of the same name to replace it");
  if (item.key != KeyOf(x)) return RestartPod(x, item, dry_run);
  v1::DeleteObjectRequest request;
  request.set_key(item.key);
  request.set_dry_run(dry_run);
  // `kubectl delete -f` goes in the file's order, in which a job usually comes last.
  request.set_even_if_used(true);
  return x.requester.Call(request).status();
}

}  // namespace

HttpResponse CreateOrChange(Exchange& exchange, WriteQueue& writes) {
  api::DeferredResponse deferred(exchange.request);
  exchange.requester.Admit([x = exchange.shared_from_this(), &writes,
                            deliver = deferred.deliver](const auto& admission) {
    if (!admission.ok()) return deliver(StatusResponse(admission.status()));
    const auto start = [x, admission, deliver](const WriteQueue::Turn& turn) {
      const auto deliver_in_turn = [deliver, turn](HttpResponse response) {
        deliver(std::move(response));
      };
      x->requester.RunOnAdmissionThread(admission->account,
                                        std::bind_front(Submit, x, *admission, deliver_in_turn));
    };
    // A creation reads nothing, and the core refuses the second of two.
    x->name.empty() ? start(nullptr)
                    : writes.Enter(x->resource->QualifiedName() + " " + KeyOf(*x), start);
  });
  return std::move(deferred.pending);
}

absl::StatusOr<HttpResponse> Delete(Exchange& x) {
  ASSIGN_OR_RETURN(const ItemPtr item, FindItem(x));
  ASSIGN_OR_RETURN(const Json options, x.request.body.empty() ? Json::object() : x.Body());
  if (options.value("propagationPolicy", x.Query("propagationPolicy")) == "Orphan")
    return Invalid("propagationPolicy: pods and jobs cannot outlive what made them");
  const Json expected = options.value("preconditions", Json::object());
  if (expected.value("uid", item->uid) != item->uid ||
      expected.value("resourceVersion", item->version) != item->version)
    return absl::AbortedError("the object does not meet the preconditions");
  RETURN_IF_ERROR(DeleteItem(x, *item, IsDryRun(x) || !options.value("dryRun", Json()).empty()));
  if (x.resource->source == Resource::kPods)
    return HttpResponse{.body = item->Text(*x.resource, x.ApiVersion())};
  const Json details = {{"name", x.name},
                        {"group", x.resource->group},
                        {"kind", x.resource->plural},
                        {"uid", item->uid}};
  return HttpResponse{.body = Json{{"apiVersion", "v1"},
                                   {"kind", "Status"},
                                   {"metadata", Json::object()},
                                   {"status", "Success"},
                                   {"details", details}}
                                  .dump()};
}

}  // namespace drover::kubernetes_api
