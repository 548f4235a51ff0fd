// Volcano's `svc`: the names of each role's tasks, as files and variables.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <string>
#include <vector>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void PublishHosts(Draft& draft, const Json& options) {
  if (options["disable-network-policy"])
    draft.at["plugins"]["svc"].Warn(
        "--disable-network-policy has no effect: a job's network is its own");
  std::vector<v1::File> files;
  std::vector<v1::File> variables;
  for (const v1::Role& role : draft.spec.roles()) {
    const std::vector<std::string> hosts = draft.Hosts(role);
    const std::string key = absl::StrReplaceAll(role.name(), {{"-", "_"}});
    files.push_back(TextFile(key + ".host", absl::StrJoin(hosts, "\n")));
    variables.push_back(
        TextFile("VC_" + absl::AsciiStrToUpper(key) + "_HOSTS", absl::StrJoin(hosts, ",")));
    variables.push_back(
        TextFile("VC_" + absl::AsciiStrToUpper(key) + "_NUM", absl::StrCat(hosts.size())));
  }
  files.insert(files.end(), variables.begin(), variables.end());
  AddCommonFiles(draft, "volcano-svc", files);
  for (v1::Role& role : *draft.spec.mutable_roles())
    MountFiles(role, "volcano-svc", "/etc/volcano", {}, true);
  if (!options["inject-hosts-env"]) return;
  for (const v1::File& file : variables) {
    v1::Variable& variable = *draft.spec.mutable_pod_commons()->add_variables();
    variable.set_name(file.path());
    variable.set_text(file.text());
  }
}

}  // namespace

Plugin SvcPlugin() {
  // Names resolve whether or not their tasks are ready, so publish-not-ready-addresses is accepted
  // and changes nothing.
  return {.name = "svc",
          .volcano_flags = {{"publish-not-ready-addresses", false},
                            {"disable-network-policy", false},
                            {"inject-hosts-env", true}},
          .build = PublishHosts};
}

}  // namespace drover::plugins
