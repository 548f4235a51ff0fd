// Volcano's `ssh`: one key pair for all of a job's tasks.

#include <absl/strings/str_cat.h>

#include <string>
#include <vector>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void ShareKeys(Draft& draft, const Json& options) {
  const std::string path = options["ssh-key-file-path"];
  std::vector<v1::File> files = SshKeyFiles(path);
  if (options["ssh-private-key"] != "") {
    for (v1::File& file : files) {
      const bool secret = file.path() == "id_rsa";
      file.mutable_value()->set_protection(secret ? v1::PROTECTION_SECRET : v1::PROTECTION_NONE);
      file.mutable_value()->set_data(
          options[secret ? "ssh-private-key" : "ssh-public-key"].get<std::string>());
    }
  }
  std::string config = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n";
  for (const v1::Role& role : draft.spec.roles()) {
    for (const std::string& host : draft.Hosts(role))
      absl::StrAppend(&config, "Host ", host.substr(0, host.find('.')), "\n  HostName ", host,
                      "\n  Port ", options["ssh-port"].dump(), "\n");
  }
  AddCommonFiles(draft, "volcano-ssh", {TextFile("config", config, files[0].mode())});
  for (v1::Role& role : *draft.spec.mutable_roles())
    MountFiles(role, "volcano-ssh", path, files, true);
}

}  // namespace

Plugin SshPlugin() {
  return {.name = "ssh",
          .volcano_flags = {{"ssh-key-file-path", "/root/.ssh"},
                            {"ssh-private-key", ""},
                            {"ssh-public-key", ""},
                            {"ssh-port", 22}},
          .build = ShareKeys};
}

}  // namespace drover::plugins
