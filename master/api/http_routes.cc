#include "master/api/http_routes.h"

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/digest.h"
#include "common/http_client.h"
#include "common/text.h"
#include "master/api/console.h"
#include "master/api/gateway.h"
#include "master/api/task_proxy.h"
#include "master/auth/oidc.h"

namespace drover::api {
namespace {

// Ends the cookie of a login that the console has begun.
constexpr char kForConsole[] = ".console";

struct Exchange {
  service::Service& service;
  const service::Parts& parts;
  const config::MasterConfig& config;
  const HttpRequest& request;
  const auth::Caller& caller;
  // For the audit log, who has logged in.
  v1::Token session;
};
using Handle = absl::StatusOr<HttpResponse> (*)(Exchange&);

HttpResponse RefusalWith(int status, const absl::Status& cause) {
  return {status, ErrorLine(cause)};
}

HttpResponse PlainText(std::string text) {
  return {200, std::move(text), {{"content-type", "text/plain; charset=utf-8"}}};
}

absl::StatusOr<HttpResponse> ServeHealth(Exchange& /*exchange*/) {
  return HttpResponse{.body = Json{{"status", "serving"}}.dump() + "\n"};
}

absl::StatusOr<HttpResponse> ServeDescription(Exchange& /*exchange*/) {
  static const std::string kDescription = DescribeGateway();
  return HttpResponse{.body = kDescription};
}

absl::StatusOr<HttpResponse> ServeLogins(Exchange& exchange) {
  const config::MasterConfig& config = exchange.config;
  return HttpResponse{
      .body = Json{{"cluster", config.cluster_name},
                   {"oidc", config.At("/oidc/enabled")},
                   {"external", config.At("/__internal/external_sessions").value("login_uri", "")}}
                  .dump()};
}

absl::StatusOr<HttpResponse> ServeMetrics(Exchange& exchange) {
  if (!exchange.config.At("/observability/enable_prometheus"))
    return absl::NotFoundError("observability.enable_prometheus is off");
  const service::Parts& parts = exchange.parts;
  ASSIGN_OR_RETURN(std::string text,
                   parts.monitor.Render(parts.engine, parts.certificates->server.certificate));
  return HttpResponse{
      200, std::move(text), {{"content-type", "text/plain; version=0.0.4; charset=utf-8"}}};
}

absl::StatusOr<Json> OidcSettings(const Exchange& exchange) {
  if (!exchange.config.At("/oidc/enabled")) return absl::NotFoundError("oidc.enabled is off");
  return exchange.config.At("/oidc");
}

absl::StatusOr<HttpResponse> BeginLogin(Exchange& exchange) {
  ASSIGN_OR_RETURN(const Json settings, OidcSettings(exchange));
  const std::string state = RandomHex(16);
  ASSIGN_OR_RETURN(const std::string url,
                   auth::BeginOidc(settings, exchange.parts.authenticator.signing_key(), state));
  const bool secure = settings["idp_recipient_url"].get<std::string>().starts_with("https");
  return HttpResponse{
      302,
      "",
      {{"location", url},
       {"set-cookie",
        absl::StrCat("drover_state=", state, exchange.request.query == "console" ? kForConsole : "",
                     "; Max-Age=600; HttpOnly; SameSite=Lax", secure ? "; Secure" : "")}}};
}

absl::StatusOr<HttpResponse> FinishLogin(Exchange& exchange) {
  ASSIGN_OR_RETURN(const Json settings, OidcSettings(exchange));
  std::map<std::string, std::string> query = ParseForm(exchange.request.query);
  if (query.contains("error"))
    return absl::PermissionDeniedError("the provider refused: " +
                                       Quote(query["error"] + " " + query["error_description"]));
  std::string state;
  if (!RE2::PartialMatch(exchange.request.Header("cookie"), R"(\bdrover_state=(\w{32}))", &state) ||
      state != query["state"])
    return absl::PermissionDeniedError(
        "this login was not begun in this browser; open /oidc/sso again");
  auth::Authenticator& authenticator = exchange.parts.authenticator;
  ASSIGN_OR_RETURN(const auth::RemoteUser user,
                   auth::FinishOidc(settings, authenticator.signing_key(), state, query["code"]));
  RETURN_IF_ERROR(
      auth::Provision(exchange.parts.directory, user, settings["auto_provision_users"]));
  exchange.session.set_name(user.name);
  if (absl::StrContains(exchange.request.Header("cookie"), state + kForConsole))
    return HttpResponse{302, "", {{"location", "/#/?code=" + authenticator.IssueCode(user.name)}}};
  return PlainText(absl::StrCat("You are ", user.name,
                                ". Give this code to drover login, and to nobody else:\n\n",
                                authenticator.IssueCode(user.name), "\n"));
}

// Null if the path is below none.
const Json* ProxiedServer(const config::MasterConfig& config, const std::string& path) {
  for (const Json& server : config.At("/__internal/proxied_servers")) {
    if ((path + "/").starts_with(server["path_prefix"].get<std::string>() + "/")) return &server;
  }
  return nullptr;
}

absl::StatusOr<HttpResponse> Forward(Exchange& exchange) {
  // The user's token is not the other server's business.
  static const RE2 kOwnHeaders(
      "authorization|host|connection|keep-alive|upgrade|te|trailer|expect|content-length|transfer-"
      "encoding|proxy-.*|x-forwarded-.*");
  const HttpRequest& request = exchange.request;
  const Json& server = *ProxiedServer(exchange.config, request.path);
  if (RE2::PartialMatch(request.path, R"((?i)/(\.|%2e){2}(/|$))"))
    return Invalid("the path must not have ..");
  HttpCall call = {
      .method = request.method,
      .url = absl::StrCat(absl::StripSuffix(server["destination"].get<std::string>(), "/"),
                          request.path.substr(server["path_prefix"].get<std::string>().size()),
                          request.query.empty() ? "" : "?", request.query),
      .headers = {"X-Forwarded-For: " + request.address,
                  "X-Forwarded-User: " + exchange.caller.name},
      .body = request.body};
  for (const auto& [name, value] : request.headers) {
    if (!RE2::FullMatch(name, kOwnHeaders)) call.headers.push_back(absl::StrCat(name, ": ", value));
  }
  absl::StatusOr<HttpAnswer> answer = Fetch(call);
  if (!answer.ok()) return RefusalWith(502, answer.status());
  std::erase_if(answer->headers,
                [](const auto& header) { return RE2::FullMatch(header.first, kOwnHeaders); });
  return HttpResponse{answer->status, std::move(answer->body), std::move(answer->headers)};
}

HttpResponse RefusalFor(const absl::Status& status, const config::MasterConfig& config,
                        const HttpRequest& request) {
  HttpResponse response = Refusal(status);
  // A page's script asks for a login in its own way, and wants no dialog from the browser.
  if (response.status != 401 || !request.Header("x-requested-with").empty()) return response;
  const std::string login = config.At("/__internal/external_sessions").value("login_uri", "");
  if (!login.empty() && request.Header("accept").starts_with("text/html"))
    return {302, "", {{"location", login}}};
  response.headers["www-authenticate"] = "Basic realm=\"drover\"";
  return response;
}

HttpResponse Dispatch(service::Service& service, const config::MasterConfig& config,
                      const HttpRequest& request) {
  static const std::map<std::string, Handle> kRoutes = {
      {"/health", ServeHealth},      {"/openapi.json", ServeDescription},
      {"/logins.json", ServeLogins}, {"/metrics", ServeMetrics},
      {"/oidc/sso", BeginLogin},     {"/oidc/callback", FinishLogin}};
  if (request.path.starts_with(kGatewayPrefix)) {
    absl::StatusOr<HttpResponse> response = CallByJson(service, request);
    return response.ok() ? *std::move(response) : RefusalFor(response.status(), config, request);
  }
  if (request.path.starts_with(kProxyPrefix)) return ServeEndpoint(service, request, Origin::kApi);
  if (std::optional<HttpResponse> file = ServeConsole(request)) return *std::move(file);
  const auto route = kRoutes.find(request.path);
  const bool own = route != kRoutes.end();
  if (!own && ProxiedServer(config, request.path) == nullptr) {
    const auto path = [](std::string* out, const auto& each) { *out += each.first; };
    return Refusal(absl::NotFoundError("the routes are " + absl::StrJoin(kRoutes, " ", path)));
  }
  if (own && request.method != "GET" && request.method != "HEAD")
    return RefusalWith(405, Invalid("use GET"));
  service::Call call = service.Begin(own ? "GET " + request.path : "proxy", CredentialsOf(request),
                                     v1::Done::default_instance());
  const absl::Status admitted = call.Admit();
  Exchange exchange = {service, service.parts(), config, request, call.caller()};
  absl::StatusOr<HttpResponse> response =
      admitted.ok() ? (own ? route->second : Forward)(exchange) : admitted;
  const absl::Status outcome = call.End(response.status(), &exchange.session);
  return outcome.ok() ? *std::move(response) : RefusalFor(outcome, config, request);
}

HttpResponse Answer(service::Service& service, const Adapter& adapter, const HttpRequest& request) {
  const auto config = service.parts().config.Get();
  const bool cors = config->At("/enable_cors") && !request.Header("origin").empty();
  std::optional<HttpResponse> given =
      cors && request.method == "OPTIONS" ? HttpResponse{204} : adapter(request);
  HttpResponse response = given ? *std::move(given) : Dispatch(service, *config, request);
  response.headers.insert({{"x-content-type-options", "nosniff"}, {"cache-control", "no-store"}});
  // A browser's own credentials are never allowed, so a page must have a token.
  if (cors) {
    response.headers.insert(
        {{"access-control-allow-origin", "*"},
         {"access-control-allow-headers", "authorization, content-type"},
         {"access-control-allow-methods", "GET, HEAD, POST, PUT, PATCH, DELETE"}});
  }
  return response;
}

// Only someone who is known may make the master hold a large body.
int64_t BodyLimit(service::Service& service, const HttpRequest& request, Origin origin) {
  const absl::StatusOr<auth::Caller> caller = service.parts().authenticator.CheckUser(
      request.path.starts_with(kProxyPrefix) ? VisitorOf(service, request, origin)
                                             : CredentialsOf(request));
  if (!caller.ok() && !absl::IsUnavailable(caller.status())) return 0;
  const bool is_json =
      request.path.starts_with(kGatewayPrefix) && request.path != "/v1/UploadContext";
  return is_json || !caller.ok() || caller->job ? limits::kMessageBytes : 2 * limits::kContextBytes;
}

auto Admission(service::Service& service) {
  return std::bind_front(&service::Allowance::Take, &service.allowances().http_connections);
}

}  // namespace

HttpServer::Handlers MakeRoutes(service::Service& service, Adapter adapter) {
  return {
      Admission(service),
      [&service](const HttpRequest& request) { return BodyLimit(service, request, Origin::kApi); },
      [&service, adapter = std::move(adapter)](const HttpRequest& request) {
        return Answer(service, adapter, request);
      }};
}

HttpServer::Handlers MakePageRoutes(service::Service& service) {
  return {Admission(service),
          [&service](const HttpRequest& request) {
            return BodyLimit(service, request, Origin::kPages);
          },
          [&service](const HttpRequest& request) {
            return ServeEndpoint(service, request, Origin::kPages);
          }};
}

}  // namespace drover::api
