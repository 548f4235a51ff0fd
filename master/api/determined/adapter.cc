#include "master/api/determined/adapter.h"

#include <absl/strings/str_split.h>

#include "common/base/json.h"
#include "common/net/http_client.h"
#include "master/api/determined/exchange.h"

namespace drover::determined {
namespace {

constexpr char kPrefix[] = "/api/v1";

struct Entry {
  Route route;
  std::vector<std::string> segments;
};

std::vector<Entry> MakeTable() {
  std::vector<Entry> table;
  for (const auto make_routes :
       {CheckpointRoutes, ClusterRoutes,  CommandRoutes, ExperimentRoutes, LogRoutes,
        ModelRoutes,      UserRoutes,     RoleRoutes,    SubmissionRoutes, TaskRoutes,
        TemplateRoutes,   TrainingRoutes, MetricRoutes,  TrialRoutes,      UnmanagedRoutes,
        WorkspaceRoutes,  BindingRoutes,  BulkRoutes,    PolicyRoutes,     ProjectRoutes,
        QueueRoutes,      RunRoutes,      StreamRoutes,  TokenRoutes,      UsageRoutes,
        WebhookRoutes}) {
    for (const Route& route : make_routes()) {
      const std::string& path = route.path;
      table.push_back(
          {route, absl::StrSplit(path.starts_with('^') ? path.substr(1) : kPrefix + path, '/')});
    }
  }
  return table;
}

// Returns the path's parameters if it matches the entry's pattern, and otherwise nullopt.
std::optional<std::vector<std::string>> Match(const Entry& entry,
                                              const std::vector<std::string>& segments) {
  if (segments.size() != entry.segments.size()) return std::nullopt;
  std::vector<std::string> params;
  for (size_t i = 0; i < segments.size(); ++i) {
    if (entry.segments[i] == "*") {
      params.push_back(UrlUnescape(segments[i]));
    } else if (entry.segments[i] != segments[i]) {
      return std::nullopt;
    }
  }
  return params;
}

// Accepts only bearer tokens. Determined's clients send no content type, so credentials that a
// browser adds by itself would allow cross-site requests.
auth::Credentials BearerCredentialsOf(const api::HttpRequest& request) {
  auth::Credentials credentials = {.address = request.address};
  for (const char* header : {"authorization", "grpc-metadata-x-allocation-token"}) {
    if (request.Header(header).starts_with("Bearer "))
      credentials.authorization = request.Header(header);
  }
  return credentials;
}

Json Run(const Route& route, Exchange& x) {
  if (route.kind != Route::kPublic) x.cluster = Must(x.requester.Call(v1::GetClusterRequest()));
  x.body = x.request.body.empty() ? Json::object() : Must(ParseJson(x.request.body));
  if (x.body.is_array()) x.body = {{"list", std::move(x.body)}};
  if (!x.body.is_object()) Must(Invalid("the body must be a JSON object"));
  return route.handler(x);
}

}  // namespace

std::optional<api::HttpResponse> Answer(const Dependencies& master,
                                        const api::HttpRequest& request) {
  static const std::vector<Entry> kTable = MakeTable();
  const std::vector<std::string> segments = absl::StrSplit(request.path, '/');
  for (const Entry& entry : kTable) {
    if (entry.route.method != request.method) continue;
    auto params = Match(entry, segments);
    if (!params) continue;
    const auto exchange = std::make_shared<Exchange>(master, request, BearerCredentialsOf(request),
                                                     *std::move(params));
    const Exchange::Handler run = std::bind_front(Run, std::cref(entry.route));
    return entry.route.kind == Route::kSubmits ? exchange->RespondLater(run)
                                               : exchange->Respond(run);
  }
  if (!request.path.starts_with(kPrefix))
    return AnswerProxy(master, request, BearerCredentialsOf(request));
  return DeterminedError(
      absl::UnimplementedError("Drover does not serve " + request.method + " " + request.path));
}

}  // namespace drover::determined
