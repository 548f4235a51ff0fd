#include "master/api/task_proxy.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/digest.h"
#include "common/http_client.h"

namespace drover::api {
namespace {

constexpr char kPassCookie[] = "drover_pass";

std::optional<Visit> ParseVisit(const service::Service& service, const std::string& path) {
  static const RE2 kPath(R"((/proxy/(\d+)-(\d+)-(\d+)-\w+/)(.*))");
  Visit visit;
  auth::Place place;
  if (!RE2::FullMatch(path, kPath, &visit.prefix, &place.job, &place.rank, &place.port,
                      &visit.rest) ||
      !SecretsAreEqual(visit.prefix,
                       auth::PlacePath(service.parts().authenticator.signing_key(), place)))
    return std::nullopt;
  visit.to.set_job_id(place.job);
  visit.to.set_rank(place.rank);
  visit.to.set_port(place.port);
  visit.credentials.place = place;
  return visit;
}

std::string PassInQuery(const HttpRequest& request) {
  static const RE2 kPass(R"((?:^|&)token=(drover_pass_\w+))");
  std::string pass;
  RE2::PartialMatch(request.query, kPass, &pass);
  return pass;
}

// The parts of a query or a list of cookies that are not the master's.
std::string WithoutOwn(const std::string& list, const char* separator) {
  static const RE2 kOwn(R"(^\s*(token=drover_|drover_\w+=|det_jwt=))");
  std::vector<std::string> parts = absl::StrSplit(list, separator, absl::SkipEmpty());
  std::erase_if(parts, [](const std::string& part) { return RE2::PartialMatch(part, kOwn); });
  return absl::StrJoin(parts, separator);
}

std::string WithQuery(const std::string& path, const std::string& query) {
  return query.empty() ? path : path + "?" + query;
}

std::string PagesUrl(const config::MasterConfig& config, const HttpRequest& request) {
  if (const std::string given = config.settings.value("proxy_url", ""); !given.empty())
    return std::string(absl::StripSuffix(given, "/"));
  std::string host = request.Header("host");
  RE2::Replace(&host, R"(:\d+$)", "");
  return absl::StrCat(config.tls.certificate.empty() ? "http://" : "https://", host, ":",
                      config.At("/proxy_port").get<int>());
}

std::string HeadFor(const std::string& signing_key, const HttpRequest& request, const Visit& visit,
                    const std::string& user) {
  static const RE2 kDropped(
      "connection|keep-alive|upgrade|te|trailer|expect|content-length|transfer-encoding|proxy-.*|x-"
      "forwarded-(for|user|prefix)|grpc-metadata-.*");
  std::map<std::string, std::string> headers = request.headers;
  std::erase_if(headers, [](const auto& header) { return RE2::FullMatch(header.first, kDropped); });
  // A browser would send the master's Basic login by itself.
  if (const std::string given = request.Header("authorization");
      visit.origin == Origin::kApi || absl::StrContains(given, "drover_") ||
      given == visit.credentials.authorization)
    headers.erase("authorization");
  headers["cookie"] = WithoutOwn(request.Header("cookie"), ";");
  if (headers["cookie"].empty()) headers.erase("cookie");
  headers["connection"] = request.WantsWebSocket() ? "upgrade" : "close";
  if (request.WantsWebSocket()) headers["upgrade"] = "websocket";
  if (request.method != "GET" || !request.body.empty())
    headers["content-length"] = absl::StrCat(request.body.size());
  headers["x-forwarded-for"] = request.address;
  headers["x-forwarded-user"] = user;
  std::string base = "/";
  if (visit.to.port() == 0) {
    base = auth::PlacePath(signing_key, {visit.to.job_id()});
    headers["authorization"] = "token " + auth::ProxySecret(signing_key, visit.to.job_id());
  } else {
    headers["x-forwarded-prefix"] = visit.prefix.substr(0, visit.prefix.size() - 1);
  }
  return absl::StrCat(request.method, " ",
                      WithQuery(base + visit.rest, WithoutOwn(request.query, "&")), " HTTP/1.1\r\n",
                      absl::StrJoin(headers, "\r\n", absl::PairFormatter(": ")), "\r\n\r\n");
}

}  // namespace

auth::Credentials VisitorOf(const service::Service& service, const HttpRequest& request,
                            Origin origin) {
  auth::Credentials credentials = ParseVisit(service, request.path).value_or(Visit()).credentials;
  credentials.address = request.address;
  // Jupyter's clients say "token". Any token that is not Drover's is the page's own business.
  const std::string header = request.Header("authorization");
  static const RE2 kToken(R"((?:Bearer|[tT]oken) (drover_\w+))");
  static const RE2 kCookie(absl::StrCat(R"(\b)", kPassCookie, R"(=(\w+))"));
  std::string secret = PassInQuery(request);
  if (secret.empty() && !RE2::FullMatch(header, kToken, &secret) && origin == Origin::kPages)
    RE2::PartialMatch(request.Header("cookie"), kCookie, &secret);
  if (!secret.empty() || header.starts_with("Bearer "))
    credentials.authorization = secret.empty() ? header : "Bearer " + secret;
  return credentials;
}

HttpResponse ServeEndpoint(service::Service& service, const HttpRequest& request, Origin origin) {
  std::optional<Visit> visit = ParseVisit(service, request.path);
  if (!visit)
    return Refusal(absl::NotFoundError("there is no such endpoint; drover open gives its link"));
  const bool browsing =
      request.method == "GET" && request.Header("accept").starts_with("text/html");
  const std::string pages = PagesUrl(*service.parts().config.Get(), request);
  if (browsing && origin == Origin::kApi)
    return {307, "", {{"location", pages + WithQuery(request.path, request.query)}}};
  visit->credentials = VisitorOf(service, request, origin);
  visit->origin = origin;
  if (visit->credentials.authorization.empty())
    return Refusal(
        absl::UnauthenticatedError("this needs a token, or the link that drover open gives"));
  const std::string pass = PassInQuery(request);
  if (!browsing || pass.empty()) return PassOn(service, request, *std::move(visit));

  // The pass moves to where the page cannot read it.
  if (const auto caller = service.parts().authenticator.CheckUser(visit->credentials); !caller.ok())
    return Refusal(caller.status());
  return {307,
          "",
          {{"location", WithQuery(request.path, WithoutOwn(request.query, "&"))},
           {"set-cookie", absl::StrCat(kPassCookie, "=", pass, "; Path=", visit->prefix,
                                       "; Max-Age=", absl::ToInt64Seconds(auth::Pass::kLifetime),
                                       "; HttpOnly; SameSite=Lax",
                                       pages.starts_with("https") ? "; Secure" : "")}}};
}

std::shared_ptr<Passage> PassageThrough(const std::shared_ptr<service::Tunnel>& tunnel,
                                        Passage::Kind kind, std::unique_ptr<Duplex> (*wrap)(Fd)) {
  const auto open = [tunnel]() -> std::optional<HttpResponse> {
    const absl::Status opened = tunnel->Open();
    if (opened.ok()) return std::nullopt;
    return HttpResponse{502, ErrorLine(opened)};
  };
  return std::make_shared<Passage>(
      Passage{kind, open, [tunnel, wrap](Fd socket) { tunnel->Relay(*wrap(std::move(socket))); }});
}

HttpResponse PassOn(service::Service& service, const HttpRequest& request, Visit visit) {
  visit.credentials.place = {visit.to.job_id(), visit.to.rank(), visit.to.port()};
  const auto tunnel = std::make_shared<service::Tunnel>(service, visit.credentials, visit.to);
  if (const absl::Status admitted = tunnel->Admit(); !admitted.ok()) return Refusal(admitted);
  if (tunnel->tcp() && !request.WantsWebSocket())
    return Refusal(Invalid(
        "this endpoint does not speak HTTP; connect with a WebSocket, or drover port-forward"));
  const auto passage =
      PassageThrough(tunnel, tunnel->tcp() ? Passage::Kind::kBytes : Passage::Kind::kHttp,
                     [](Fd socket) -> std::unique_ptr<Duplex> {
                       return std::make_unique<SocketDuplex>(std::move(socket));
                     });
  passage->head =
      HeadFor(service.parts().authenticator.signing_key(), request, visit, tunnel->user());
  passage->added_headers = {{"referrer-policy", "same-origin"}};
  if (visit.origin == Origin::kApi)
    passage->added_headers.insert(
        {{"content-security-policy", "sandbox"}, {"x-content-type-options", "nosniff"}});
  passage->revise = [visit](const std::string& name, std::string& value) {
    // Each of these would reach beyond the endpoint's own path.
    static const RE2 kWide(
        "service-worker-allowed|clear-site-data|strict-transport-security|alt-svc|www-"
        "authenticate");
    if (name == "location" && visit.to.port() != 0 && value.starts_with('/') &&
        !value.starts_with("//") && !value.starts_with(visit.prefix))
      value = visit.prefix + value.substr(1);
    return !RE2::FullMatch(name, kWide) &&
           (name != "set-cookie" || !WithoutOwn(value.substr(0, value.find(';')), ";").empty());
  };
  return {.passage = passage};
}

}  // namespace drover::api
