#include "agent/runtime/docker_client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <curl/curl.h>

#include <memory>
#include <utility>

#include "common/base/limits.h"
#include "common/base/status.h"

namespace drover::agent {
namespace {

using nlohmann::json;

struct Transfer {
  int64_t Status() const {
    long code = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static size_t Receive(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    std::string& text = transfer.received.append(data, size);
    if (transfer.request.bytes != nullptr && text.size() > 16 * limits::kMiB) return 0;
    if (!transfer.request.on_line || transfer.Status() >= 400) return size;
    for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
      const json line = json::parse(text.substr(0, end), nullptr, false);
      if (line.is_object()) transfer.request.on_line(line);
    }
    return size;
  }

  // libcurl calls this about once a second, also while nothing arrives.
  static int Cancelled(void* self, curl_off_t /*to_get*/, curl_off_t /*got*/,
                       curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    const std::atomic<bool>* cancel = static_cast<Transfer*>(self)->request.cancel;
    return cancel != nullptr && *cancel ? 1 : 0;
  }

  CURL* curl;
  const DockerClient::Request& request;
  std::string received;
};

}  // namespace

DockerClient::DockerClient(std::string socket) : socket_(std::move(socket)) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

absl::StatusOr<json> DockerClient::Call(const Request& request) const {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  if (!request.header.empty()) curl_slist_append(headers.get(), request.header.c_str());
  const std::string body = request.body.is_null()
                               ? ""
                               : request.body.dump(-1, ' ', false, json::error_handler_t::replace);
  Transfer transfer = {curl, request};

  curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket_.c_str());
  curl_easy_setopt(curl, CURLOPT_URL, ("http://localhost" + request.path).c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method);
  if (absl::string_view(request.method) == "POST")
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  if (request.timeout != absl::InfiniteDuration()) {
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, absl::ToInt64Milliseconds(request.timeout));
  }
  if (request.idle_timeout != absl::InfiniteDuration()) {
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, absl::ToInt64Seconds(request.idle_timeout));
  }
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Transfer::Cancelled);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  if (const CURLcode result = curl_easy_perform(curl); result != CURLE_OK) {
    if (result == CURLE_WRITE_ERROR) return absl::OutOfRangeError("Docker's answer is too large");
    if (result == CURLE_OPERATION_TIMEDOUT && request.idle_timeout != absl::InfiniteDuration())
      return absl::DeadlineExceededError("nothing arrived for " +
                                         absl::FormatDuration(request.idle_timeout));
    return absl::UnavailableError(
        absl::StrCat("no answer from Docker at ", socket_, ": ", curl_easy_strerror(result)));
  }

  if (request.bytes != nullptr && transfer.Status() < 400)
    *request.bytes = std::exchange(transfer.received, "");
  json response = json::parse(transfer.received, nullptr, false);
  if (transfer.Status() < 400) return response.is_discarded() ? json() : std::move(response);
  const json message = response.is_object() ? response.value("message", json()) : json();
  return absl::Status(transfer.Status() == 404   ? absl::StatusCode::kNotFound
                      : transfer.Status() == 409 ? absl::StatusCode::kAlreadyExists
                                                 : absl::StatusCode::kUnknown,
                      absl::StripAsciiWhitespace(message.is_string() ? message.get<std::string>()
                                                                     : transfer.received));
}

}  // namespace drover::agent
