#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "common/pki.h"

namespace drover::api {

struct HttpRequest {
  std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }

  std::string method;
  std::string path;
  std::string query;
  // By their names in lower case.
  std::map<std::string, std::string> headers;
  std::string body;
  // The client's.
  std::string address;
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::map<std::string, std::string> headers = {{"content-type", "application/json"}};
};

// HTTP/1.1 with limits on size and idle time. An idle connection costs no thread.
class HttpServer {
 public:
  // Called on several threads at once. It may block.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // Without a key in `tls`, it speaks plain text.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& host, int port,
                                                           const pki::KeyPair& tls,
                                                           Handler handler);
  virtual ~HttpServer() = default;

  // For connections from now on.
  virtual void SetCertificate(const pki::KeyPair& tls) = 0;
};

}  // namespace drover::api
