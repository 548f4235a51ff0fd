#include "agent/runtime/docker_pull.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <re2/re2.h>

#include "common/quantity.h"
#include "common/status.h"

namespace drover::agent {
namespace {

using nlohmann::json;

// The host in an image's name or a registry's address. Docker Hub has several names.
std::string RegistryOf(const std::string& name) {
  static const RE2 kHost(R"((?:https?://)?(localhost|[^/]*[.:][^/]*)/.*)");
  std::string host;
  if (!RE2::FullMatch(name, kHost, &host) || absl::EndsWith(host, ".docker.io")) return "docker.io";
  return host;
}

// Credentials that name a registry are sent to no other.
std::string AuthHeader(const Task& task) {
  const v1::Container& container = task.start().container();
  const v1::RegistryAuth& given = container.registry_auth();
  if (!container.has_registry_auth()) return "";
  if (!given.serveraddress().empty() &&
      RegistryOf(given.serveraddress() + "/") != RegistryOf(container.image())) {
    task.folder.Note("registry_auth is for another registry, and is not used");
    return "";
  }
  std::pair<std::string, std::string> login = {given.username(), given.password()};
  if (std::string joined; login.first.empty() && absl::Base64Unescape(given.auth(), &joined)) {
    login = absl::StrSplit(joined, absl::MaxSplits(':', 1));
  }
  const json auth = {{"username", login.first},
                     {"password", login.second},
                     {"email", given.email()},
                     {"serveraddress", given.serveraddress()},
                     {"identitytoken", given.identitytoken()},
                     {"registrytoken", given.registrytoken()}};
  // The engine wants the URL-safe alphabet, with padding.
  return "X-Registry-Auth: " +
         absl::StrReplaceAll(
             absl::Base64Escape(auth.dump(-1, ' ', false, json::error_handler_t::replace)),
             {{"+", "-"}, {"/", "_"}});
}

// Logs each change of a layer's state, and how far it is every few seconds.
class PullProgress {
 public:
  explicit PullProgress(const AttemptFolder& folder) : folder_(folder) {}

  void Show(const json& line) {
    const auto text = [&](const char* key) {
      return line.value(key, json()).is_string() ? line.value(key, "") : "";
    };
    if (!text("error").empty()) error_ = text("error");
    const std::string layer = text("id");
    std::string status = text("status");
    const bool changed = std::exchange(states_[layer], status) != status;
    if (status.empty() || (!changed && absl::Now() < quiet_until_)) return;
    quiet_until_ = absl::Now() + absl::Seconds(3);
    if (const json detail = line.value("progressDetail", json());
        detail.contains("current") && detail.contains("total")) {
      absl::StrAppend(&status, " ", FormatBytes(detail["current"]), " of ",
                      FormatBytes(detail["total"]));
    }
    folder_.Note(absl::StrCat(layer, layer.empty() ? "" : ": ", status));
  }

  // A pull that fails after it began still has the HTTP status 200.
  const std::string& error() const { return error_; }

 private:
  const AttemptFolder& folder_;
  std::map<std::string, std::string> states_;
  absl::Time quiet_until_;
  std::string error_;
};

}  // namespace

absl::Status EnsureImage(const DockerClient& docker, const Task& task) {
  const v1::Container& container = task.start().container();
  std::string image = container.image();
  if (!container.force_pull()) {
    absl::Status found = docker.Call({"GET", "/images/" + image + "/json"}).status();
    if (found.ok() || absl::IsUnavailable(found)) return found;
  }
  // Without a tag, the engine would pull every tag.
  if (!RE2::PartialMatch(image, ":[^/]+$")) image += ":latest";
  task.folder.Note("pulling " + image);
  PullProgress progress(task.folder);
  absl::Status pulled =
      docker
          .Call({.method = "POST",
                 .path = "/images/create?fromImage=" + DockerClient::Escape(image),
                 .header = AuthHeader(task),
                 .timeout = absl::InfiniteDuration(),
                 .on_line = [&](const json& line) { progress.Show(line); },
                 .cancel = &task.stopping})
          .status();
  if (absl::IsUnavailable(pulled) || (pulled.ok() && progress.error().empty())) return pulled;
  return absl::NotFoundError(absl::StrCat("image not found: cannot pull ", image, ": ",
                                          pulled.ok() ? progress.error() : pulled.message()));
}

}  // namespace drover::agent
