#include "agent/runtime/docker_pull.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/model/registries.h"
#include "common/net/http_client.h"

namespace drover::agent {
namespace {

using nlohmann::json;

std::string AuthHeader(const TaskContainer& container) {
  std::vector<std::string> notes;
  const std::optional<v1::RegistryAuth> login =
      LoginFor(container.task.start(), container.spec(), notes);
  for (const std::string& note : notes) container.task.folder.LogToTask(note);
  if (!login) return "";
  const json auth = {{"username", login->username()},
                     {"password", login->password()},
                     {"email", login->email()},
                     {"serveraddress", login->serveraddress()},
                     {"identitytoken", login->identitytoken()},
                     {"registrytoken", login->registrytoken()}};
  // The engine wants the URL-safe alphabet, with padding.
  return "X-Registry-Auth: " +
         absl::StrReplaceAll(
             absl::Base64Escape(auth.dump(-1, ' ', false, json::error_handler_t::replace)),
             {{"+", "-"}, {"/", "_"}});
}

// Logs each change of a layer's state, and the progress every few seconds.
class PullProgress {
 public:
  explicit PullProgress(const AttemptFolder& folder) : folder_(folder) {}

  void Show(const json& line) {
    const auto text = [&](const char* key) {
      return line.value(key, json()).is_string() ? line.value(key, "") : "";
    };
    // Since API 1.48, "error" is deprecated.
    if (!text("error").empty()) error_ = text("error");
    if (line.contains("errorDetail")) error_ = line["errorDetail"].value("message", error_);
    const std::string layer = text("id");
    std::string status = text("status");
    const bool changed = std::exchange(states_[layer], status) != status;
    if (status.empty() || (!changed && SteadyNow() < next_log_time_)) return;
    next_log_time_ = SteadyNow() + absl::Seconds(3);
    if (const json detail = line.value("progressDetail", json());
        detail.contains("current") && detail.contains("total")) {
      absl::StrAppend(&status, " ", FormatBytes(detail["current"]), " of ",
                      FormatBytes(detail["total"]));
    }
    folder_.LogToTask(absl::StrCat(layer, layer.empty() ? "" : ": ", status));
  }

  // A pull that fails after it began still has the HTTP status 200.
  const std::string& error() const { return error_; }

 private:
  const AttemptFolder& folder_;
  std::map<std::string, std::string> states_;
  absl::Time next_log_time_;
  std::string error_;
};

// An image has a digest for each repository that it is in.
std::string DigestOfImage(const json& image, std::string repository) {
  RE2::Replace(&repository, "(:[^/@]*)?(@.*)?$", "");
  for (const json& digest : image.value("RepoDigests", json())) {
    const std::string text = digest;
    if (("/" + repository).ends_with("/" + text.substr(0, text.find('@')))) return text;
  }
  return image.value("Id", "");
}

absl::Status PullOnce(const DockerClient& docker, const TaskContainer& container,
                      const std::string& image) {
  const Task& task = container.task;
  PullProgress progress(task.folder);
  absl::Status pulled = docker
                            .Call({.method = "POST",
                                   .path = "/images/create?fromImage=" + UrlEscape(image),
                                   .header = AuthHeader(container),
                                   .timeout = absl::InfiniteDuration(),
                                   .on_line = [&](const json& line) { progress.Show(line); },
                                   .cancel = &task.stopping,
                                   .idle_timeout = task.pull_timeout})
                            .status();
  if (absl::IsUnavailable(pulled) || (pulled.ok() && progress.error().empty())) return pulled;
  const std::string cause = pulled.ok() ? progress.error() : MessageOf(pulled);
  if (IsFinalPullError(cause))
    return absl::NotFoundError(absl::StrCat("image not found: cannot pull ", image, ": ", cause));
  return absl::AbortedError(absl::StrCat("cannot pull ", image, " for now: ", cause));
}

absl::Status Pull(const DockerClient& docker, const TaskContainer& container, bool retry) {
  const Task& task = container.task;
  std::string image = container.spec().image();
  // Without a tag, the engine would pull every tag.
  if (!RE2::PartialMatch(image, ":[^/]+$")) image += ":latest";
  task.folder.LogToTask("pulling " + image);
  task.events.waiting("the image " + image + ", whose progress is in its log");
  absl::Time deadline = absl::InfiniteFuture();
  for (absl::Duration delay = absl::Seconds(1);; delay = std::min(2 * delay, absl::Seconds(30))) {
    absl::Status pulled = PullOnce(docker, container, image);
    if (pulled.ok()) task.events.waiting("");
    deadline = std::min(deadline, SteadyNow() + task.pull_timeout);
    if (!absl::IsAborted(pulled) || !retry || SteadyNow() + delay > deadline) return pulled;
    task.events.waiting("its registry: " + MessageOf(pulled));
    task.folder.LogToTask(
        absl::StrCat(pulled.message(), "; trying again in ", RoughDuration(delay)));
    for (const absl::Time end = SteadyNow() + delay; SteadyNow() < end;
         absl::SleepFor(absl::Milliseconds(100))) {
      if (task.stopping) return pulled;
    }
  }
}

}  // namespace

absl::StatusOr<Image> EnsureImage(const DockerClient& docker, const TaskContainer& container) {
  const v1::Container& spec = container.spec();
  const auto inspect = [&] { return docker.Call({"GET", "/images/" + spec.image() + "/json"}); };
  absl::StatusOr<json> image = inspect();
  if (absl::IsUnavailable(image.status())) return image.status();
  if (spec.never_pull() && !image.ok())
    return absl::NotFoundError("image not found: " + spec.image() +
                               " is not on the node, and may not be pulled");
  if (!spec.never_pull() && (spec.force_pull() || !image.ok())) {
    // Pods pull by default, and a registry's outage should not stop those whose image is here.
    const bool has_fallback = image.ok() && container.task.start().has_pod();
    const absl::Status pulled = Pull(docker, container, /*retry=*/!has_fallback);
    if (!has_fallback || absl::IsUnavailable(pulled)) RETURN_IF_ERROR(pulled);
    if (!pulled.ok())
      container.task.folder.LogToTask(
          absl::StrCat("warning: using the node's copy, after: ", pulled.message()));
    image = inspect();
  }
  RETURN_IF_ERROR(image.status());
  const json& config = (*image)["Config"];
  return Image{image->value("Id", ""), DigestOfImage(*image, spec.image()),
               config.is_object() ? config : json::object()};
}

}  // namespace drover::agent
