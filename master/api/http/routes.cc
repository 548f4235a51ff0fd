#include "master/api/http/routes.h"

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/net/http_client.h"
#include "master/api/http/console.h"
#include "master/api/http/gateway.h"
#include "master/auth/oidc.h"

namespace drover::api {
namespace {

// The suffix of the state cookie for a login that the console has begun.
constexpr char kConsoleSuffix[] = ".console";

struct RouteContext {
  auth::Authenticator& authenticator;
  auth::Directory& directory;
  telemetry::MetricsExporter& metrics;
  const config::MasterConfig& config;
  const HttpRequest& request;
  const auth::Caller& caller;
};
using RouteHandler = absl::StatusOr<HttpResponse> (*)(RouteContext&);

HttpResponse ErrorWithStatus(int status, const absl::Status& cause) {
  return {status, ErrorLine(cause)};
}

HttpResponse PlainText(std::string text) {
  return {200, std::move(text), {{"content-type", "text/plain; charset=utf-8"}}};
}

absl::StatusOr<HttpResponse> ServeHealth(RouteContext& /*context*/) {
  return HttpResponse{.body = Json{{"status", "serving"}}.dump() + "\n"};
}

absl::StatusOr<HttpResponse> ServeDescription(RouteContext& /*context*/) {
  static const std::string kDescription = DescribeGateway();
  return HttpResponse{.body = kDescription};
}

absl::StatusOr<HttpResponse> ServeLogins(RouteContext& context) {
  const config::MasterConfig& config = context.config;
  return HttpResponse{
      .body = Json{{"cluster", config.cluster_name},
                   {"oidc", config.At("/oidc/enabled")},
                   {"external", config.At("/__internal/external_sessions").value("login_uri", "")}}
                  .dump()};
}

absl::StatusOr<HttpResponse> ServeMetrics(RouteContext& context) {
  if (!context.config.At("/observability/enable_prometheus"))
    return absl::NotFoundError("observability.enable_prometheus is off");

  ASSIGN_OR_RETURN(std::string text, context.metrics.Render());
  return HttpResponse{
      200, std::move(text), {{"content-type", "text/plain; version=0.0.4; charset=utf-8"}}};
}

absl::StatusOr<Json> OidcSettings(const RouteContext& context) {
  if (!context.config.At("/oidc/enabled")) return absl::NotFoundError("oidc.enabled is off");
  return context.config.At("/oidc");
}

absl::StatusOr<HttpResponse> BeginLogin(RouteContext& context) {
  ASSIGN_OR_RETURN(const Json settings, OidcSettings(context));
  const std::string state = RandomHex(16);
  ASSIGN_OR_RETURN(const std::string url,
                   auth::BeginOidc(settings, context.authenticator.signing_key(), state));
  const bool secure = settings["idp_recipient_url"].get<std::string>().starts_with("https");
  return HttpResponse{
      302,
      "",
      {{"location", url},
       {"set-cookie",
        absl::StrCat("drover_state=", state,
                     context.request.query == "console" ? kConsoleSuffix : "",
                     "; Max-Age=600; HttpOnly; SameSite=Lax", secure ? "; Secure" : "")}}};
}

absl::StatusOr<HttpResponse> FinishLogin(RouteContext& context) {
  ASSIGN_OR_RETURN(const Json settings, OidcSettings(context));
  std::map<std::string, std::string> query = ParseForm(context.request.query);
  if (query.contains("error"))
    return absl::PermissionDeniedError("the provider refused: " +
                                       Quote(query["error"] + " " + query["error_description"]));
  std::string state;
  if (!RE2::PartialMatch(context.request.Header("cookie"), R"(\bdrover_state=(\w{32}))", &state) ||
      state != query["state"])
    return absl::PermissionDeniedError(
        "this login was not begun in this browser; open /oidc/sso again");
  auth::Authenticator& authenticator = context.authenticator;
  ASSIGN_OR_RETURN(const auth::RemoteUser user,
                   auth::FinishOidc(settings, authenticator.signing_key(), state, query["code"]));
  RETURN_IF_ERROR(auth::Provision(context.directory, user, settings["auto_provision_users"],
                                  context.caller.audit));

  if (absl::StrContains(context.request.Header("cookie"), state + kConsoleSuffix))
    return HttpResponse{302, "", {{"location", "/#/?code=" + authenticator.IssueCode(user.name)}}};
  return PlainText(absl::StrCat("You are ", user.name,
                                ". Give this code to drover login, and to nobody else:\n\n",
                                authenticator.IssueCode(user.name), "\n"));
}

// Returns the proxied server whose prefix the path is under, or null.
const Json* ProxiedServer(const config::MasterConfig& config, const std::string& path) {
  for (const Json& server : config.At("/__internal/proxied_servers")) {
    if ((path + "/").starts_with(server["path_prefix"].get<std::string>() + "/")) return &server;
  }
  return nullptr;
}

absl::StatusOr<HttpResponse> ForwardToServer(RouteContext& context) {
  // These headers are not forwarded. In particular, the other server must not see the user's token.
  static const RE2 kUnforwardedHeaders(
      "authorization|host|connection|keep-alive|upgrade|te|trailer|expect|content-length|transfer-"
      "encoding|proxy-.*|x-forwarded-.*");
  const HttpRequest& request = context.request;
  const Json& server = *ProxiedServer(context.config, request.path);
  if (RE2::PartialMatch(request.path, R"((?i)/(\.|%2e){2}(/|$))"))
    return Invalid("the path must not have ..");
  HttpCall call = {
      .method = request.method,
      .url = absl::StrCat(absl::StripSuffix(server["destination"].get<std::string>(), "/"),
                          request.path.substr(server["path_prefix"].get<std::string>().size()),
                          request.query.empty() ? "" : "?", request.query),
      .headers = {"X-Forwarded-For: " + request.address,
                  "X-Forwarded-User: " + context.caller.name},
      .body = request.body};
  for (const auto& [name, value] : request.headers) {
    if (!RE2::FullMatch(name, kUnforwardedHeaders))
      call.headers.push_back(absl::StrCat(name, ": ", value));
  }
  absl::StatusOr<HttpClientResponse> answer = Fetch(call);
  if (!answer.ok()) return ErrorWithStatus(502, answer.status());
  std::erase_if(answer->headers, [](const auto& header) {
    return RE2::FullMatch(header.first, kUnforwardedHeaders);
  });
  return HttpResponse{answer->status, std::move(answer->body), std::move(answer->headers)};
}

// A page's script shows its own login form, so it must not trigger the browser's dialog.
bool AddLoginPrompt(const HttpRequest& request, HttpResponse& response) {
  if (response.status != 401 || !request.Header("x-requested-with").empty()) return false;
  response.headers["www-authenticate"] = "Basic realm=\"drover\"";
  return true;
}

HttpResponse ErrorOrLoginPrompt(const absl::Status& status, const config::MasterConfig& config,
                                const HttpRequest& request) {
  HttpResponse response = ErrorResponse(status);
  if (!AddLoginPrompt(request, response)) return response;
  const std::string login = config.At("/__internal/external_sessions").value("login_uri", "");
  if (!login.empty() && request.Header("accept").starts_with("text/html"))
    return {302, "", {{"location", login}}};
  return response;
}

}  // namespace

HttpResponse HttpRoutes::Dispatch(const config::MasterConfig& config,
                                  const HttpRequest& request) const {
  static const std::map<std::string, RouteHandler> kRoutes = {
      {"/health", ServeHealth},      {"/openapi.json", ServeDescription},
      {"/logins.json", ServeLogins}, {"/metrics", ServeMetrics},
      {"/oidc/sso", BeginLogin},     {"/oidc/callback", FinishLogin}};
  if (request.path.starts_with(kGatewayPrefix)) {
    absl::StatusOr<HttpResponse> response = CallByJson(router_, tunnels_, request);
    if (response.ok() && response->pending) {
      response->pending = [pending = std::move(response->pending), &request] {
        std::optional<HttpResponse> ready = pending();
        if (ready) AddLoginPrompt(request, *ready);
        return ready;
      };
    }
    return response.ok() ? *std::move(response)
                         : ErrorOrLoginPrompt(response.status(), config, request);
  }
  if (request.path.starts_with(kProxyPrefix)) return proxy_.Serve(request, Origin::kApi);
  if (std::optional<HttpResponse> file = ServeConsole(request)) return *std::move(file);
  const auto route = kRoutes.find(request.path);
  const bool is_builtin = route != kRoutes.end();
  if (!is_builtin && ProxiedServer(config, request.path) == nullptr) {
    const auto path = [](std::string* out, const auto& entry) { *out += entry.first; };
    return ErrorResponse(
        absl::NotFoundError("the routes are " + absl::StrJoin(kRoutes, " ", path)));
  }
  if (is_builtin && request.method != "GET" && request.method != "HEAD")
    return ErrorWithStatus(405, Invalid("use GET"));
  authz::Call call(interceptor_, is_builtin ? "GET " + request.path : "proxy",
                   CredentialsOf(request), v1::Done::default_instance());
  const absl::Status admitted = call.Start();
  RouteContext context = {authenticator_, directory_, metrics_, config, request, call.caller()};
  absl::StatusOr<HttpResponse> response =
      admitted.ok() ? (is_builtin ? route->second : ForwardToServer)(context) : admitted;
  const absl::Status outcome = call.End(response.status());
  return outcome.ok() ? *std::move(response) : ErrorOrLoginPrompt(outcome, config, request);
}

HttpResponse HttpRoutes::Answer(const HttpRequest& request) const {
  const auto config = config_.Get();
  const bool cors = config->At("/enable_cors") && !request.Header("origin").empty();
  std::optional<HttpResponse> adapted;
  if (cors && request.method == "OPTIONS") adapted = HttpResponse{204};
  for (auto adapter = adapters_.begin(); !adapted && adapter != adapters_.end(); ++adapter)
    adapted = (*adapter)(request);
  HttpResponse response = adapted ? *std::move(adapted) : Dispatch(*config, request);
  response.headers.insert({{"x-content-type-options", "nosniff"}, {"cache-control", "no-store"}});
  // Access-Control-Allow-Credentials is never sent, so another site's page must have a token.
  if (cors) {
    response.headers.insert(
        {{"access-control-allow-origin", "*"},
         {"access-control-allow-headers", "authorization, content-type"},
         {"access-control-allow-methods", "GET, HEAD, POST, PUT, PATCH, DELETE"}});
  }
  return response;
}

// Only an authenticated caller may make the master buffer a large body.
int64_t HttpRoutes::BodyLimit(const HttpRequest& request, Origin origin) const {
  const absl::StatusOr<auth::Caller> caller = authenticator_.CheckUser(
      request.path.starts_with(kProxyPrefix) ? proxy_.CredentialsOf(request, origin)
                                             : CredentialsOf(request));
  if (!caller.ok() && !absl::IsUnavailable(caller.status())) return 0;
  const bool is_json =
      request.path.starts_with(kKubernetesPrefix) ||
      (request.path.starts_with(kGatewayPrefix) && request.path != "/v1/UploadContext");
  return is_json || !caller.ok() || caller->job ? limits::kMessageBytes : 2 * limits::kContextBytes;
}

HttpServer::Handlers HttpRoutes::HandlersFor(Origin origin) const {
  return {std::bind_front(&authz::ConcurrencyLimiter::Acquire,
                          &interceptor_.call_limits().http_connections),
          [this, origin](const HttpRequest& request) { return BodyLimit(request, origin); },
          [this, origin](const HttpRequest& request) {
            return origin == Origin::kApi ? Answer(request) : proxy_.Serve(request, origin);
          }};
}

}  // namespace drover::api
