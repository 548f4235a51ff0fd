#include "master/formats/launchers.h"

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <map>
#include <set>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/model/reference.h"

namespace drover::formats {

std::string Launcher(const std::string& name) {
  static const std::map<std::string, std::string> kFiles = {
#include "launchers.inc"
  };
  return kFiles.at(name);
}

void SetHookedCommand(const std::vector<std::string>& words, v1::JobSpec& spec) {
  v1::Container& container = *spec.mutable_roles(0)->mutable_container();
  if (container.user_command().empty())
    container.mutable_user_command()->Add(words.begin(), words.end());
  container.clear_command();
  const std::string script = absl::StrCat(
      spec.user_token() ? Launcher("determined.sh") + "find_determined_master\n" : "",
      R"([ -f startup-hook.sh ] && exec bash -c 'source ./startup-hook.sh; exec "$@"' bash "$@"; exec "$@")");
  for (const char* word : {"sh", "-c", script.c_str(), "sh"}) container.add_command(word);
  container.mutable_command()->Add(words.begin(), words.end());
}

static absl::Status CheckInteractive(const v1::JobSpec& spec) {
  const v1::Interactive& interactive = spec.interactive();
  const std::string& kind = interactive.kind();
  if (kind != "notebook" && kind != "tensorboard" && kind != "shell")
    return Invalid("interactive.kind: must be notebook, tensorboard or shell");
  if (spec.roles_size() != 1 || !spec.roles(0).container().command().empty())
    return Invalid("roles: there must be one, without a command");
  if (interactive.has_private_key()) return Invalid("private_key: is the master's to set");
  const absl::Duration timeout = FromProto(interactive.idle_timeout());
  if (timeout < absl::ZeroDuration()) return Invalid("idle_timeout: must not be negative");
  if (kind == "shell" && (timeout > absl::ZeroDuration() || !interactive.arguments().empty()))
    return Invalid("a shell has no idle_timeout and no arguments");
  if (!interactive.idle_type().empty() &&
      (kind != "notebook" ||
       !std::set<std::string>{"kernels_or_terminals", "kernel_connections", "activity"}.contains(
           interactive.idle_type())))
    return Invalid(
        "idle_type: a notebook's is kernels_or_terminals, kernel_connections or activity");
  if (interactive.sources().empty() == (kind == "tensorboard") ||
      interactive.sources_size() > limits::kSources)
    return Invalid("sources: a TensorBoard, and nothing else, has 1 to ", limits::kSources);
  if (interactive.reads_working_directories() && kind != "tensorboard")
    return Invalid("reads_working_directories: is only for a TensorBoard");
  return absl::OkStatus();
}

absl::Status AddLauncher(v1::JobSpec& spec) {
  RETURN_IF_ERROR(CheckInteractive(spec));
  v1::Interactive& interactive = *spec.mutable_interactive();
  v1::Container& container = *spec.mutable_roles(0)->mutable_container();
  auto& variables = *container.mutable_environment();
  for (std::string& source : *interactive.mutable_sources()) {
    ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(source));
    source = reference.ToString();
    absl::StrAppend(&variables["DROVER_SOURCES"], source, " ");
  }
  // A TensorBoard's files are only copies of other jobs' events.
  if (interactive.kind() == "tensorboard") {
    spec.set_discard_files(true);
    spec.mutable_metric_collection()->set_ignore_event_files(true);
  }
  container.clear_user_command();
  container.add_user_command(interactive.kind());
  container.mutable_user_command()->MergeFrom(interactive.sources());
  container.mutable_user_command()->MergeFrom(interactive.arguments());
  if (spec.name().empty()) spec.set_name(interactive.kind());
  spec.add_labels("drover/" + interactive.kind());
  spec.add_endpoints()->set_tcp(interactive.kind() == "shell");
  spec.mutable_endpoints()->SwapElements(0, spec.endpoints_size() - 1);

  if (interactive.kind() == "shell") {
    container.set_ssh_key(true);
    container.set_user_name(kSshUser);
    SetHookedCommand({"sh", "-c", Launcher("sshd.sh") + Launcher("shell.sh")}, spec);
    return absl::OkStatus();
  }
  variables["DROVER_IDLE_SECONDS"] =
      absl::StrCat(absl::ToDoubleSeconds(FromProto(interactive.idle_timeout())));
  variables["DROVER_IDLE_TYPE"] = interactive.idle_type();
  std::vector<std::string> words = {"python3", "-uc",
                                    Launcher("start_" + interactive.kind() + ".py")};
  words.insert(words.end(), interactive.arguments().begin(), interactive.arguments().end());
  SetHookedCommand(words, spec);
  return absl::OkStatus();
}

}  // namespace drover::formats
