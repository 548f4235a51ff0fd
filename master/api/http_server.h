#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>

namespace drover::api {

struct HttpRequest {
  std::string method;
  // Without the query.
  std::string path;
  std::string authorization;
};

struct HttpResponse {
  int status = 200;
  std::string json;
};

// HTTP/1.1 with limits on size and idle time. An idle connection costs no thread.
class HttpServer {
 public:
  // Called on a few threads at once.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& host, int port,
                                                           Handler handler);
  virtual ~HttpServer() = default;
};

}  // namespace drover::api
