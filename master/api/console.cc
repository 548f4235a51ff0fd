#include "master/api/console.h"

#include <absl/strings/strip.h>

#include "common/digest.h"
#include "master/web/files.h"

namespace drover::api {

std::optional<HttpResponse> ServeConsole(const HttpRequest& request) {
  static const std::map<std::string, std::string> kTypes = {{".css", "text/css"},
                                                            {".html", "text/html"},
                                                            {".js", "text/javascript"},
                                                            {".svg", "image/svg+xml"}};
  const std::string path = request.path == "/" ? "/console/index.html" : request.path;
  if (!path.starts_with("/console/") || (request.method != "GET" && request.method != "HEAD"))
    return std::nullopt;
  std::string content(web::FileNamed(path.substr(strlen("/console/"))));
  if (content.empty()) return std::nullopt;
  const std::string tag = '"' + Sha256(content) + '"';
  const bool known = request.Header("if-none-match") == tag;
  return HttpResponse{known ? 304 : 200,
                      known ? "" : std::move(content),
                      {{"content-type", kTypes.at(fs::path(path).extension()) + "; charset=utf-8"},
                       {"etag", tag},
                       {"cache-control", "no-cache"},
                       {"referrer-policy", "no-referrer"},
                       {"cross-origin-opener-policy", "same-origin"},
                       {"content-security-policy",
                        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                        "connect-src 'self'; "
                        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                        "require-trusted-types-for 'script'"}}};
}

}  // namespace drover::api
