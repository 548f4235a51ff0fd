#include "cli/client/git.h"

#include <absl/strings/str_split.h>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/provenance.h"
#include "common/os/process.h"

namespace drover::cli {
namespace {

absl::StatusOr<std::string> Git(const fs::path& folder, const std::vector<std::string>& words) {
  Spawn spawn = {.arguments = {"/usr/bin/env", "git", "--no-optional-locks"}, .folder = folder};
  spawn.arguments.insert(spawn.arguments.end(), words.begin(), words.end());
  for (const char* name : {"PATH", "HOME", "XDG_CONFIG_HOME"}) {
    if (const std::string value = Variable(name); !value.empty()) spawn.environment[name] = value;
  }
  return RunToEnd("git", std::move(spawn), "", absl::Seconds(30));
}

}  // namespace

std::optional<v1::Provenance> ReadProvenance(const fs::path& folder,
                                             const std::vector<std::string>& left_out) {
  const absl::StatusOr<std::string> head =
      Git(folder, {"rev-parse", "HEAD", "--abbrev-ref", "HEAD", "--show-prefix"});
  const std::vector<std::string> lines = absl::StrSplit(ToText(head.value_or("")), '\n');
  if (lines.size() < 3) return std::nullopt;
  v1::Provenance provenance;
  provenance.set_commit(lines[0]);
  if (lines[1] != "HEAD") provenance.set_branch(lines[1]);
  provenance.set_folder(lines[2]);
  const std::string remote =
      ToText(Git(folder, {"config", "--get", "remote.origin.url"}).value_or(""));
  provenance.set_remote(WithoutCredentials(remote.substr(0, remote.find('\n'))));

  const auto on_sent_files = [&](std::vector<std::string> words) {
    words.insert(words.end(), {"--", "."});
    for (const std::string& path : left_out) words.push_back(":(exclude,literal)" + path);
    return Git(folder, words);
  };
  const absl::StatusOr<std::string> diff =
      on_sent_files({"diff", "--no-color", "--no-ext-diff", "--no-textconv", "--relative", "HEAD"});
  provenance.set_diff(diff.value_or("").substr(0, limits::kDiffBytes));
  provenance.set_diff_truncated(!diff.ok() || diff->size() > limits::kDiffBytes);
  provenance.set_dirty(
      !diff.ok() || !diff->empty() ||
      !on_sent_files({"ls-files", "--others", "--exclude-standard"}).value_or("").empty());
  return provenance;
}

}  // namespace drover::cli
