#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <sys/socket.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "common/base/limits.h"

// Calls to other servers, over libcurl. Redirections are not followed.
namespace drover {

struct HttpTrust {
  // If empty, the system's certificate authorities are trusted.
  std::string ca_file;
  bool skip_verify = false;
  // If set, the host to connect to instead of the URL's host.
  std::string connect_to;
  std::string client_cert_file;
  std::string client_key_file;
  // The authority, the client's certificate and its key as PEM text, instead of files.
  std::string ca;
  std::string client_cert;
  std::string client_key;
};

struct HttpCall {
  std::string method = "GET";
  std::string url;
  // Each as "Name: value".
  std::vector<std::string> headers;
  absl::string_view body;
  // "USER:PASSWORD", for Basic authentication or, with `aws_region`, for AWS Signature Version 4.
  std::string login;
  std::string aws_region;
  std::string aws_service = "s3";
  HttpTrust trust;
  absl::Duration timeout = absl::Seconds(30);
  size_t max_bytes = 64 * limits::kMiB;
  // If set, it is called for each address that the host resolves to, and no proxy is used.
  std::function<bool(const sockaddr&)> may_connect;
  // If set, it receives the body of a response with status 200 as that arrives. Returning false
  // aborts the call.
  std::function<bool(absl::string_view)> stream;
};

struct HttpClientResponse {
  // Returns OK for a status from 200 to 299, NOT_FOUND for 404, and UNAVAILABLE for a status that
  // is worth a retry.
  absl::Status Check() const;

  int status = 0;
  // Keyed by the header's name in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
};

// Makes the call. Returns UNAVAILABLE if no response came, and PERMISSION_DENIED if `may_connect`
// allowed no address.
absl::StatusOr<HttpClientResponse> Fetch(const HttpCall& call);
// Like Fetch, but returns only the body, or the error from HttpClientResponse::Check.
absl::StatusOr<std::string> FetchBody(const HttpCall& call);

// Percent-encodes all but letters, digits and -._~
std::string UrlEscape(absl::string_view text);
// Encode and decode a query or a form, such as "a=1&b=2".
std::string FormOf(const std::map<std::string, std::string>& fields);
std::map<std::string, std::string> ParseForm(absl::string_view text);
// Like ParseForm, but keeps every value of a repeated name.
std::multimap<std::string, std::string> ParseQuery(absl::string_view text);
std::string UrlUnescape(const std::string& text);

}  // namespace drover
