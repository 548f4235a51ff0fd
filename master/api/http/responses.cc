#include "master/api/http/responses.h"

#include <re2/re2.h>

#include <future>

#include "common/base/text.h"

namespace drover::api {

auth::Credentials CredentialsOf(const HttpRequest& request) {
  static const RE2 kExternalSession(R"(\bdet_jwt=([\w.-]+))");
  auth::Credentials credentials = {request.Header("authorization"), request.address};
  // A browser adds cookies and Basic logins by itself, even for another site's page. So a
  // cross-origin request must have a bearer token.
  if (const std::string origin = request.Header("origin");
      !origin.empty() && !origin.ends_with("://" + request.Header("host"))) {
    if (!credentials.authorization.starts_with("Bearer ")) credentials.authorization.clear();
    return credentials;
  }
  if (std::string token; credentials.authorization.empty() &&
                         RE2::PartialMatch(request.Header("cookie"), kExternalSession, &token))
    credentials.authorization = "Bearer " + token;
  return credentials;
}

std::string ErrorLine(const absl::Status& status) {
  return Json{{"error", {{"code", status.code()}, {"message", ToText(status.message())}}}}.dump() +
         "\n";
}

HttpResponse ErrorResponse(const absl::Status& status) {
  using Code = absl::StatusCode;
  static const std::map<Code, int> kStatuses = {
      {Code::kInvalidArgument, 400}, {Code::kFailedPrecondition, 400},
      {Code::kUnauthenticated, 401}, {Code::kPermissionDenied, 403},
      {Code::kNotFound, 404},        {Code::kAlreadyExists, 409},
      {Code::kAborted, 409},         {Code::kResourceExhausted, 429},
      {Code::kUnimplemented, 501},   {Code::kUnavailable, 503}};
  return {kStatuses.contains(status.code()) ? kStatuses.at(status.code()) : 500, ErrorLine(status)};
}

DeferredResponse::DeferredResponse(const HttpRequest& request) {
  const auto promise = std::make_shared<std::promise<HttpResponse>>();
  pending.pending = [response = promise->get_future().share()]() -> std::optional<HttpResponse> {
    if (response.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      return std::nullopt;
    return response.get();
  };
  deliver = [promise, wake = request.wake](HttpResponse response) {
    promise->set_value(std::move(response));
    wake();
  };
}

}  // namespace drover::api
