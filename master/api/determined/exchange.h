#pragma once

#include "common/base/text.h"
#include "common/base/time.h"
#include "master/api/determined/adapter.h"
#include "master/api/http/responses.h"

namespace drover::determined {

// Code in this folder throws its failures, as the JSON library does. The adapter catches both
// kinds.
struct Failure {
  absl::Status status;
};

// These two throw a Failure unless the status is OK.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw Failure{status};
}
template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}
[[noreturn]] inline void ThrowNotFound(const std::string& what) {
  throw Failure{absl::NotFoundError("there is no " + what)};
}
[[noreturn]] inline void ThrowUnimplemented(const std::string& what) {
  throw Failure{absl::UnimplementedError("Drover does not serve " + what)};
}

// Returns the failure in the shape that Determined's clients expect.
api::HttpResponse DeterminedError(const absl::Status& status);

// Sets the message's fields from their JSON mapping. Throws if they do not fit.
void FillMessage(google::protobuf::Message& request, const Json& fields);
template <typename Request>
Request MakeMessage(const Json& fields) {
  Request request;
  FillMessage(request, fields);
  return request;
}

// Names a response's repeated field, for Exchange::CallAllPages.
#define DROVER_ITEMS(field) [](const auto& page) -> const auto& { return page.field(); }

// One HTTP request, and the users and workspaces that have been looked up for it.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(const Dependencies& master, api::HttpRequest http_request,
           const auth::Credentials& credentials, std::vector<std::string> names);

  // Makes a call of drover.v1 as the request's caller, and returns the response. Throws on failure.
  template <typename Request>
  auto Call(const Json& fields = Json::object()) const {
    return Must(requester.Call(MakeMessage<Request>(fields)));
  }

  // Makes a submitting call, in a route of Route::kSubmits. The handler returns what this returns.
  // Once the call has been committed, `then` takes the handler's place.
  using Continuation = std::function<Json(Exchange&, const v1::SubmitResponse&)>;
  template <typename Request>
  Json Submit(Request submission, Continuation then) {
    submission_ = {std::make_shared<Request>(std::move(submission)), std::move(then)};
    return nullptr;
  }

  // Runs a handler, and returns its result or failure as a response.
  using Handler = std::function<Json(Exchange&)>;
  api::HttpResponse Respond(const Handler& handler);
  // The same on the threads that admit submissions. No thread waits for a submission's commit.
  api::HttpResponse RespondLater(Handler handler);

  // Like Call, for a paged call. Returns the items of all pages.
  template <typename Request, typename Items>
  auto CallAllPages(const Json& fields, Items items) const {
    auto request = MakeMessage<Request>(fields);
    request.mutable_page()->set_size(1000);
    std::vector<typename std::decay_t<decltype(items(*requester.Call(request)))>::value_type> all;
    do {
      const auto page = Must(requester.Call(request));
      all.insert(all.end(), items(page).begin(), items(page).end());
      request.mutable_page()->set_token(page.next_page_token());
    } while (!request.page().token().empty());
    return all;
  }

  // These return the path segment that matched one of the route's wildcards, as text or as a
  // number.
  const std::string& PathParam(size_t index = 0) const { return path_params_.at(index); }
  int64_t PathId(size_t index = 0) const;

  std::string Query(const std::string& name) const;
  std::set<std::string> QueryAll(const std::string& name) const;
  int64_t QueryNumber(const std::string& name) const;
  absl::Time QueryTime(const std::string& name, absl::Time fallback) const;
  // Returns the body's text under this key, or "" if it has none.
  std::string BodyText(const char* key) const;
  // Whether the query has no parameter `name`, or has one that equals `value`.
  bool MatchesFilter(const std::string& name, const std::string& value) const;
  // Whether `text` contains the query's parameter `name`, ignoring case.
  bool MatchesSubstring(const std::string& name, const std::string& text) const;
  // Throws UNIMPLEMENTED if the query or the body sets any of these parameters.
  void RejectIfPresent(std::initializer_list<const char*> names) const;
  bool IsFromTask() const { return cluster.user().starts_with("job/"); }

  // Sorts `items` as the query's sortBy and orderBy ask. `keys` maps each value of sortBy to a key
  // of the items.
  void Sort(Json& items, const std::map<std::string, std::string>& keys) const;
  // Returns {key: the items that the request's offset and limit select, "pagination": ...}.
  Json Page(const char* key, const Json& items) const;

  // Returns all users, keyed by name.
  const std::map<std::string, v1::User>& users();
  // Returns the visible workspaces. The default workspace and its project have Determined's
  // identifiers.
  const std::vector<v1::Workspace>& workspaces();

  // Makes the two above ask again.
  void ForgetDirectory();

  int64_t UserId(const std::string& name);
  const v1::User& UserWithId(int64_t id);
  const v1::Workspace& WorkspaceWithId(int64_t id);
  // Returns zero if there is no such workspace.
  int64_t WorkspaceId(const std::string& name);

  // Returns the note's JSON, or null if there is no such note.
  Json ReadNote(const std::string& about, const std::string& key) const;
  std::vector<v1::Note> Notes(const std::string& about, const std::string& prefix) const;
  void WriteNote(const std::string& about, const std::string& key, const Json& value) const;

  const Dependencies& master;
  // A copy, since the client may hang up while a submission is under way.
  const api::HttpRequest request;
  service::Requester requester;
  Json body;
  // The response of GetCluster, which includes the caller's name. Empty for a public route.
  v1::Cluster cluster;
  // If a handler sets this, it is sent instead of the handler's JSON.
  std::optional<api::HttpResponse> response;

 private:
  struct Submission {
    std::shared_ptr<const google::protobuf::Message> request;
    Continuation then;
  };

  void RunStep(Handler step);

  service::Requester::Admission admission_;
  std::optional<Submission> submission_;
  std::function<void(api::HttpResponse)> deliver_;
  std::vector<std::string> path_params_;
  std::multimap<std::string, std::string> query_;
  std::optional<std::map<std::string, v1::User>> users_;
  std::optional<std::vector<v1::Workspace>> workspaces_;
};

struct Route {
  // A public route needs no token.
  enum Kind { kOrdinary, kPublic, kSubmits };

  const char* method;
  // Relative to /api/v1, or to the root if it begins with ^. A * matches one segment.
  std::string path;
  Exchange::Handler handler;
  Kind kind = kOrdinary;
};
using Routes = std::vector<Route>;

// Each of these is defined in the file named after its subject.
Routes BindingRoutes();
Routes BulkRoutes();
Routes CheckpointRoutes();
Routes ClusterRoutes();
Routes CommandRoutes();
Routes ExperimentRoutes();
Routes LogRoutes();
Routes ModelRoutes();
Routes PolicyRoutes();
Routes ProjectRoutes();
Routes QueueRoutes();
Routes RunRoutes();
Routes StreamRoutes();
Routes TokenRoutes();
Routes UsageRoutes();
Routes WebhookRoutes();
Routes MetricRoutes();
Routes UserRoutes();
Routes RoleRoutes();
Routes SubmissionRoutes();
Routes TaskRoutes();
Routes TemplateRoutes();
Routes TrainingRoutes();
Routes TrialRoutes();
Routes UnmanagedRoutes();
Routes WorkspaceRoutes();

// Handles a path that leads to a task's endpoint. Returns nullopt for any other path.
std::optional<api::HttpResponse> AnswerProxy(const Dependencies& master,
                                             const api::HttpRequest& request,
                                             const auth::Credentials& credentials);

}  // namespace drover::determined
