#include "master/backends/kubernetes/client.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/string_view.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "master/backends/kubernetes/fields.h"

namespace drover::kubernetes {
namespace {

constexpr int kWatchSeconds = 60;

absl::Status ErrorOf(int code, const Json& status) {
  std::string message = ToText(TextAt(status, "/message").substr(0, 1000));
  if (message.empty()) message = absl::StrCat("HTTP ", code);
  using Code = absl::StatusCode;
  const bool transient = code == 401 || code == 429 || code >= 500 ||
                         TextAt(status, "/reason") == "Conflict" ||
                         absl::StrContains(message, "exceeded quota");
  return {transient     ? Code::kUnavailable
          : code == 404 ? Code::kNotFound
          : code == 409 ? Code::kAlreadyExists
          : code == 410 ? Code::kOutOfRange
                        : Code::kFailedPrecondition,
          message};
}

}  // namespace

absl::StatusOr<std::string> Client::Send(HttpCall call) {
  std::unique_lock lock(mutex_);
  if (!access_ || access_->expiry < SteadyNow()) {
    absl::StatusOr<Access> fresh = ReadAccess(kubeconfig_);
    if (!fresh.ok()) return absl::UnavailableError(fresh.status().message());
    access_ = *std::move(fresh);
  }
  call.url = access_->server + call.url;
  call.trust = access_->trust;
  call.headers.emplace_back("User-Agent: drover/" DROVER_VERSION);
  if (!access_->token.empty()) call.headers.push_back("Authorization: Bearer " + access_->token);
  const absl::Duration pause = throttled_until_ - SteadyNow();
  lock.unlock();
  absl::SleepFor(pause);
  ASSIGN_OR_RETURN(HttpClientResponse answer, Fetch(call));
  if (answer.status / 100 == 2) return std::move(answer.body);
  lock.lock();
  if (answer.status == 401) access_.reset();
  if (int seconds = 0;
      absl::SimpleAtoi(answer.headers["retry-after"], &seconds) || answer.status == 429)
    throttled_until_ = SteadyNow() + absl::Seconds(std::clamp(seconds, 1, 60));
  return ErrorOf(answer.status, ParseJson(answer.body).value_or(nullptr));
}

absl::StatusOr<Json> Client::Call(const char* method, const std::string& path, const Json& body) {
  HttpCall call = {.method = method, .url = path};
  const std::string text =
      body.is_null() ? "" : body.dump(-1, ' ', false, Json::error_handler_t::replace);
  call.body = text;
  call.headers = {call.method == "PATCH" ? "Content-Type: application/merge-patch+json"
                                         : "Content-Type: application/json"};
  ASSIGN_OR_RETURN(const std::string answer, Send(std::move(call)));
  absl::StatusOr<Json> parsed = ParseJson(answer);
  return parsed.ok() ? std::move(parsed)
                     : absl::UnavailableError("the answer is not one of Kubernetes's");
}

absl::Status Client::Watch(const std::string& path,
                           const std::function<void(const Json&)>& on_event) {
  std::string pending;
  absl::Status failure;
  const auto stream = [&](absl::string_view data) {
    size_t from = pending.size();
    absl::StrAppend(&pending, data);
    for (size_t end = 0; failure.ok() && (end = pending.find('\n', from)) != std::string::npos;
         from = 0) {
      const absl::StatusOr<Json> event = ParseJson(absl::string_view(pending).substr(0, end));
      pending.erase(0, end + 1);
      failure = event.status();
      if (event.ok() && TextAt(*event, "/type") == "ERROR") {
        const Json& code = Field(*event, "/object/code");
        failure = ErrorOf(code.is_number() ? code.get<int>() : 500, Field(*event, "/object"));
      }
      if (failure.ok()) on_event(*event);
    }
    return failure.ok() && std::ssize(pending) < 16 * limits::kMiB;
  };
  const absl::Status ended =
      Send({.url = absl::StrCat(
                path, "&watch=true&allowWatchBookmarks=true&timeoutSeconds=", kWatchSeconds),
            .timeout = absl::Seconds(kWatchSeconds + 15),
            .stream = stream})
          .status();
  return failure.ok() ? ended : failure;
}

}  // namespace drover::kubernetes
