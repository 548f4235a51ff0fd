#include "common/model/registries.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/json.h"

namespace drover {
namespace {

// A pull secret has the format of the file that `docker login` writes.
std::optional<v1::RegistryAuth> FromSecrets(const v1::Start& start, const std::string& registry,
                                            std::vector<std::string>& notes) {
  for (const v1::Value& secret : start.logins()) {
    const nlohmann::json file = ParseJson(secret.data()).value_or(nullptr);
    if (!file.is_object()) notes.emplace_back("a pull secret is not JSON, and is not used");
    for (const auto& entry : (file.contains("auths") ? file["auths"] : file).items()) {
      if (RegistryOf(entry.key() + "/") != registry) continue;
      const auto text = [&](const char* key) {
        return entry.value().contains(key) && entry.value()[key].is_string()
                   ? entry.value().value(key, "")
                   : "";
      };
      v1::RegistryAuth login;
      login.set_serveraddress(entry.key());
      login.set_username(text("username"));
      login.set_password(text("password"));
      login.set_auth(text("auth"));
      login.set_identitytoken(text("identitytoken"));
      return login;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string RegistryOf(const std::string& name) {
  static const RE2 kHost(R"((?:https?://)?(localhost|[^/]*[.:][^/]*)/.*)");
  std::string host;
  if (!RE2::FullMatch(name, kHost, &host) || absl::EndsWith(host, ".docker.io")) return "docker.io";
  return host;
}

bool IsFinalPullError(const std::string& message) {
  // Words in quotes, and others with a slash, are names that the user chose.
  static const RE2 kName(R"("[^"]*"|\S*/\S*)");
  static const RE2 kTransient(
      R"((?i)toomanyrequests|too many requests|rate limit|status:? 5\d\d\b)");
  static const RE2 kFinal(
      "(?i)not found|(manifest|name)[ _]unknown|does not exist|no such (image|host)|"
      "no match(ing manifest| for platform)|invalid ?(reference|ImageName)|NeverPull|"
      "denied|unauthorized|forbidden|authentication required|authorization failed|"
      "no basic auth credentials");
  std::string words = message;
  RE2::GlobalReplace(&words, kName, "");
  return !RE2::PartialMatch(words, kTransient) && RE2::PartialMatch(words, kFinal);
}

std::optional<v1::RegistryAuth> LoginFor(const v1::Start& start, const v1::Container& container,
                                         std::vector<std::string>& notes) {
  const std::string registry = RegistryOf(container.image());
  v1::RegistryAuth login = FromSecrets(start, registry, notes).value_or(container.registry_auth());
  if (login.ByteSizeLong() == 0) return std::nullopt;
  // Credentials that name a registry are sent to no other.
  if (!login.serveraddress().empty() && RegistryOf(login.serveraddress() + "/") != registry) {
    notes.emplace_back("registry_auth is for another registry, and is not used");
    return std::nullopt;
  }
  if (std::string joined; login.username().empty() && absl::Base64Unescape(login.auth(), &joined)) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(joined, absl::MaxSplits(':', 1));
    login.set_username(parts.first);
    login.set_password(parts.second);
  }
  return login;
}

}  // namespace drover
