#include "master/api/http/console.h"

#include <absl/strings/str_replace.h>

#include "master/api/console/files.h"

namespace drover::api {

std::optional<HttpResponse> ServeConsole(const HttpRequest& request) {
  static const std::map<std::string, std::string> kTypes = {{".css", "text/css"},
                                                            {".html", "text/html"},
                                                            {".js", "text/javascript"},
                                                            {".svg", "image/svg+xml"}};
  // The files' path includes a digest of them all, so a browser can cache them forever.
  static const std::string kFolder = "/console/" + std::string(web::Digest()) + "/";
  const bool is_page = request.path == "/";
  if ((!is_page && !request.path.starts_with(kFolder)) ||
      (request.method != "GET" && request.method != "HEAD"))
    return std::nullopt;
  const std::string name = is_page ? "index.html" : request.path.substr(kFolder.size());
  std::string content(web::FileNamed(name));
  if (content.empty()) return std::nullopt;
  return HttpResponse{
      200,
      is_page ? absl::StrReplaceAll(content, {{"/console/", kFolder}}) : std::move(content),
      {{"content-type", kTypes.at(fs::path(name).extension()) + "; charset=utf-8"},
       {"cache-control", is_page ? "no-cache" : "max-age=31536000, immutable"},
       {"referrer-policy", "no-referrer"},
       {"cross-origin-opener-policy", "same-origin"},
       {"content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"}}};
}

}  // namespace drover::api
