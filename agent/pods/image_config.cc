#include "agent/pods/image_config.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/model/placement.h"
#include "common/model/registries.h"
#include "common/net/http_client.h"

namespace drover::agent {
namespace {

class Repository {
 public:
  Repository(std::string url, std::string login) : url_(std::move(url)), login_(std::move(login)) {}

  absl::StatusOr<nlohmann::json> Get(const std::string& path) {
    call_.url = url_ + path;
    ASSIGN_OR_RETURN(HttpClientResponse answer, Fetch(call_));
    if (answer.status == 401) {
      RETURN_IF_ERROR(LogIn(answer.headers["www-authenticate"]));
      ASSIGN_OR_RETURN(answer, Fetch(call_));
    }
    // Blobs are often redirected to another host, which must not receive the login.
    for (int hops = 0; answer.status / 100 == 3 && hops < 5; ++hops) {
      ASSIGN_OR_RETURN(answer, Fetch({.url = answer.headers["location"]}));
    }
    RETURN_IF_ERROR(answer.Check());
    return ParseJson(answer.body);
  }

 private:
  absl::Status LogIn(const std::string& challenge) {
    if (!absl::StartsWithIgnoreCase(challenge, "Bearer")) {
      call_.login = login_;
      return absl::OkStatus();
    }
    std::map<std::string, std::string> fields;
    re2::StringPiece rest = challenge;
    for (std::string name, value;
         RE2::FindAndConsume(&rest, R"re((\w+)="([^"]*)")re", &name, &value);)
      fields[name] = value;
    const std::string realm = fields["realm"];
    fields.erase("realm");
    ASSIGN_OR_RETURN(const std::string text,
                     FetchBody({.url = realm + "?" + FormOf(fields), .login = login_}));
    ASSIGN_OR_RETURN(const nlohmann::json token_response, ParseJson(text));
    call_.headers.push_back(
        "Authorization: Bearer " +
        token_response.value("token", token_response.value("access_token", "")));
    return absl::OkStatus();
  }

  const std::string url_;
  const std::string login_;
  HttpCall call_ = {.headers = {"Accept: application/vnd.oci.image.index.v1+json, "
                                "application/vnd.oci.image.manifest.v1+json, "
                                "application/vnd.docker.distribution.manifest.list.v2+json, "
                                "application/vnd.docker.distribution.manifest.v2+json"}};
};

}  // namespace

absl::StatusOr<nlohmann::json> FetchImageConfig(const TaskContainer& container) try {
  static const RE2 kName(R"((?:(?:localhost|[^/]*[.:][^/]*)/)?([^:@]+)(?::([^@]+))?(?:@(.+))?)");
  const std::string& image = container.spec().image();
  std::string name;
  std::string tag;
  std::string digest;
  if (!RE2::FullMatch(image, kName, &name, &tag, &digest)) return Invalid("its name is not valid");
  std::string host = RegistryOf(image);
  if (host == "docker.io") {
    host = "registry-1.docker.io";
    if (!absl::StrContains(name, '/')) name = "library/" + name;
  }
  std::vector<std::string> notes;
  const std::optional<v1::RegistryAuth> login =
      LoginFor(container.task.start(), container.spec(), notes);
  Repository repository(absl::StrCat("https://", host, "/v2/", name, "/"),
                        login ? login->username() + ":" + login->password() : "");
  ASSIGN_OR_RETURN(nlohmann::json manifest,
                   repository.Get("manifests/" + (!digest.empty() ? digest
                                                  : !tag.empty()  ? tag
                                                                  : "latest")));
  for (const nlohmann::json& variant : manifest.value("manifests", nlohmann::json())) {
    if (variant.at("platform").at("os") != "linux" ||
        variant["platform"].at("architecture") != HostArchitecture())
      continue;
    ASSIGN_OR_RETURN(manifest,
                     repository.Get("manifests/" + variant.at("digest").get<std::string>()));
    break;
  }
  ASSIGN_OR_RETURN(
      const nlohmann::json config_blob,
      repository.Get("blobs/" + manifest.at("config").at("digest").get<std::string>()));
  return config_blob.at("config");
} catch (const nlohmann::json::exception&) {
  return Invalid("the answer does not describe an image for this node");
}

}  // namespace drover::agent
