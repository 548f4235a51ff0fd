#include "master/api/kubernetes/exchange.h"

#include <absl/strings/numbers.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/config/yaml.h"
#include "common/net/http_client.h"
#include "master/api/kubernetes/wire/protobuf_body.h"

namespace drover::kubernetes_api {
namespace {

// A browser adds other credentials by itself, even for another site's page.
auth::Credentials BearerCredentialsOf(const api::HttpRequest& request) {
  const std::string header = request.Header("authorization");
  return {header.starts_with("Bearer ") ? header : "", request.address};
}

}  // namespace

Exchange::Exchange(service::Router& router, const service::TunnelService& tunnels, ItemCache& cache,
                   api::HttpRequest request)
    : request(std::move(request)),
      query(ParseQuery(this->request.query)),
      credentials(BearerCredentialsOf(this->request)),
      requester(router, credentials),
      tunnels(tunnels),
      cache(cache) {}

std::string Exchange::Query(const std::string& key) const {
  const auto found = query.find(key);
  return found == query.end() ? "" : ToText(found->second);
}

bool Exchange::Flag(const std::string& key) const {
  bool value = false;
  return absl::SimpleAtob(Query(key), &value) && value;
}

absl::StatusOr<std::optional<int64_t>> Exchange::Number(const std::string& key) const {
  if (Query(key).empty()) return std::nullopt;
  int64_t number = 0;
  if (!absl::SimpleAtoi(Query(key), &number) || number < 0)
    return Invalid(key, ": must be a whole number, not ", Quote(Query(key)));
  return number;
}

absl::Status Exchange::NotFound() const {
  return absl::NotFoundError(absl::StrCat(resource->QualifiedName(), " \"", name, "\" not found"));
}

std::string Exchange::MediaType() const {
  const std::string header = request.Header("content-type");
  return header.substr(0, header.find(';'));
}

absl::StatusOr<Json> Exchange::Body() const {
  if (MediaType() == kProtobufType) return DecodeProtobufBody(request.body);
  if (!MediaType().ends_with("yaml")) return ParseJson(request.body);
  Diagnostics diagnostics;
  const std::vector<Node> documents = ParseYaml(request.body, "the body", diagnostics);
  const Json body =
      documents.size() == 1 ? Schema::Any().Read(Cursor(documents[0], diagnostics, false)) : Json();
  RETURN_IF_ERROR(diagnostics.status());
  return body;
}

Json StatusObject(const absl::Status& error, int code) {
  static const std::map<int, std::string> kReasons = {
      {400, "BadRequest"},    {401, "Unauthorized"},      {403, "Forbidden"},
      {404, "NotFound"},      {405, "MethodNotAllowed"},  {409, "Conflict"},
      {410, "Expired"},       {422, "Invalid"},           {429, "TooManyRequests"},
      {500, "InternalError"}, {503, "ServiceUnavailable"}};
  if (code == 0) code = absl::IsUnimplemented(error) ? 405 : api::ErrorResponse(error).status;
  return {
      {"apiVersion", "v1"},
      {"kind", "Status"},
      {"metadata", Json::object()},
      {"status", "Failure"},
      {"message", ToText(error.message())},
      {"reason", code == 409 && absl::IsAlreadyExists(error) ? "AlreadyExists" : kReasons.at(code)},
      {"code", code}};
}

HttpResponse StatusResponse(const absl::Status& error, int code) {
  const Json status = StatusObject(error, code);
  HttpResponse response = {status["code"], status.dump()};
  // With this, kubectl tries again by itself.
  if (response.status == 429) response.headers["retry-after"] = "1";
  return response;
}

HttpResponse Respond(absl::FunctionRef<absl::StatusOr<HttpResponse>()> handler) try {
  absl::StatusOr<HttpResponse> response = handler();
  return response.ok() ? *std::move(response) : StatusResponse(response.status());
} catch (const Json::exception& error) {
  return StatusResponse(Invalid("the object has a value of the wrong type: ", error.what()));
} catch (const std::exception& error) {
  return StatusResponse(absl::InternalError(error.what()));
}

}  // namespace drover::kubernetes_api
