#include "common/net/http_client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <curl/curl.h>

#include "common/base/owned.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/file.h"

namespace drover {
namespace {

struct Transfer {
  static size_t OnBody(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (transfer.call.stream && transfer.Status() == 200)
      return transfer.call.stream({data, size}) ? size : 0;
    return transfer.answer.body.append(data, size).size() <= transfer.call.max_bytes ? size : 0;
  }

  static size_t OnHeader(char* data, size_t /*one*/, size_t size, void* self) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(absl::string_view(data, size), absl::MaxSplits(':', 1));
    if (!parts.second.empty()) {
      static_cast<Transfer*>(self)->answer.headers[absl::AsciiStrToLower(parts.first)] =
          std::string(absl::StripAsciiWhitespace(parts.second));
    }
    return size;
  }

  static curl_socket_t OpenSocket(void* self, curlsocktype /*purpose*/, curl_sockaddr* address) {
    auto& transfer = *static_cast<Transfer*>(self);
    if (!transfer.call.may_connect(address->addr)) {
      transfer.refused = true;
      return CURL_SOCKET_BAD;
    }
    transfer.tried = true;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  }

  int Status() const {
    long status = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }

  CURL* curl;
  const HttpCall& call;
  HttpClientResponse answer;
  bool refused = false;
  bool tried = false;
};

// Finds the system's bundle of certificate authorities. A bundled libcurl knows only the path on
// the system that it was built for.
std::string SystemAuthorities() {
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (Exists(file)) return file;
  }
  return "";
}

void SetText(CURL* curl, CURLoption option, const std::string& text) {
  if (!text.empty()) curl_easy_setopt(curl, option, text.c_str());
}

void SetBlob(CURL* curl, CURLoption option, std::string text) {
  curl_blob blob = {text.data(), text.size(), CURL_BLOB_COPY};
  if (!text.empty()) curl_easy_setopt(curl, option, &blob);
}

}  // namespace

absl::Status HttpClientResponse::Check() const {
  if (status / 100 == 2) return absl::OkStatus();
  return {status == 404                                     ? absl::StatusCode::kNotFound
          : status == 408 || status == 429 || status >= 500 ? absl::StatusCode::kUnavailable
                                                            : absl::StatusCode::kUnknown,
          absl::StrCat("HTTP ", status, ": ", ToText(body.substr(0, 400)))};
}

absl::StatusOr<HttpClientResponse> Fetch(const HttpCall& call) {
  // The handle is reused, so that its connections stay open from one call to the next.
  thread_local const auto kHandle = Own(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = kHandle.get();
  curl_easy_reset(curl);
  curl_slist* list = nullptr;
  for (const std::string& header : call.headers) list = curl_slist_append(list, header.c_str());
  const auto headers = Own(list, curl_slist_free_all);
  const auto connect_to =
      Own(curl_slist_append(nullptr, ("::" + call.trust.connect_to + ":").c_str()),
          curl_slist_free_all);
  Transfer transfer = {curl, call};

  SetText(curl, CURLOPT_URL, call.url);
  SetText(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  SetText(curl, CURLOPT_CUSTOMREQUEST, call.method);
  SetText(curl, CURLOPT_USERPWD, call.login);
  if (!call.aws_region.empty())
    SetText(curl, CURLOPT_AWS_SIGV4, "aws:amz:" + call.aws_region + ":" + call.aws_service);
  SetText(curl, CURLOPT_CAINFO,
          call.trust.ca_file.empty() ? SystemAuthorities() : call.trust.ca_file);
  SetText(curl, CURLOPT_SSLCERT, call.trust.client_cert_file);
  SetText(curl, CURLOPT_SSLKEY, call.trust.client_key_file);
  SetBlob(curl, CURLOPT_CAINFO_BLOB, call.trust.ca);
  SetBlob(curl, CURLOPT_SSLCERT_BLOB, call.trust.client_cert);
  SetBlob(curl, CURLOPT_SSLKEY_BLOB, call.trust.client_key);
  if (!call.trust.ca.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, call.trust.skip_verify ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, call.trust.skip_verify ? 0L : 2L);
  curl_easy_setopt(curl, CURLOPT_CONNECT_TO, connect_to.get());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_NOBODY, call.method == "HEAD" ? 1L : 0L);
  if (!call.body.empty() || call.method == "POST" || call.method == "PUT") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body.empty() ? "" : call.body.data());
  }
  // Does not wait for "100 Continue". Removing the Expect header instead would make libcurl sign a
  // header that it does not send.
  curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, absl::ToInt64Milliseconds(call.timeout));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::OnBody);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Transfer::OnHeader);
  for (const CURLoption data : {CURLOPT_WRITEDATA, CURLOPT_HEADERDATA, CURLOPT_OPENSOCKETDATA})
    curl_easy_setopt(curl, data, &transfer);
  if (call.may_connect) {
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, Transfer::OpenSocket);
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
  }

  const CURLcode result = curl_easy_perform(curl);
  if (transfer.refused && !transfer.tried)
    return absl::PermissionDeniedError("its address is not allowed");
  if (result == CURLE_WRITE_ERROR) return absl::OutOfRangeError("the answer is too large");
  if (result != CURLE_OK) return absl::UnavailableError(curl_easy_strerror(result));
  transfer.answer.status = transfer.Status();
  return std::move(transfer.answer);
}

absl::StatusOr<std::string> FetchBody(const HttpCall& call) {
  ASSIGN_OR_RETURN(HttpClientResponse answer, Fetch(call));
  RETURN_IF_ERROR(answer.Check());
  return std::move(answer.body);
}

std::string UrlEscape(absl::string_view text) {
  if (text.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

std::string FormOf(const std::map<std::string, std::string>& fields) {
  std::string form;
  for (const auto& [name, value] : fields)
    absl::StrAppend(&form, form.empty() ? "" : "&", UrlEscape(name), "=", UrlEscape(value));
  return form;
}

std::string UrlUnescape(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, text.c_str(), 0, nullptr), curl_free);
  return plain.get();
}

std::multimap<std::string, std::string> ParseQuery(absl::string_view text) {
  std::multimap<std::string, std::string> fields;
  for (const absl::string_view field : absl::StrSplit(text, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(absl::StrReplaceAll(field, {{"+", " "}}), absl::MaxSplits('=', 1));
    fields.emplace(parts.first, UrlUnescape(parts.second));
  }
  return fields;
}

std::map<std::string, std::string> ParseForm(absl::string_view text) {
  const std::multimap<std::string, std::string> fields = ParseQuery(text);
  return {fields.begin(), fields.end()};
}

}  // namespace drover
