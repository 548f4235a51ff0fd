#include "common/model/object_key.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {

std::string ObjectKey::Of(absl::string_view kind, absl::string_view workspace,
                          absl::string_view name) {
  const std::string word = kind == "PersistentVolumeClaim" ? "pvc" : absl::AsciiStrToLower(kind);
  if (ObjectKey{word}.is_global() || workspace.empty() || workspace == kDefaultWorkspace)
    return absl::StrCat(word, "/", name);
  return absl::StrCat(word, "/", workspace, "/", name);
}

absl::StatusOr<ObjectKey> ObjectKey::Parse(absl::string_view text) {
  const std::vector<std::string> parts = absl::StrSplit(text, '/');
  if (parts.size() >= 2 && parts.size() <= 3 && std::ranges::count(Kinds(), parts[0]) > 0) {
    ObjectKey key = {parts[0], parts.size() == 3 ? parts[1] : kDefaultWorkspace, parts.back()};
    if (IsDnsLabel(key.workspace) && IsDnsName(key.name)) return key;
  }
  return Invalid(Quote(text), " is not a name such as secret/login or tfjob/WORKSPACE/mnist");
}

const std::vector<std::string>& ObjectKey::Kinds() {
  static const std::vector<std::string> kKinds = {"batchcronjob",
                                                  "batchjob",
                                                  "clustertrainingruntime",
                                                  "configmap",
                                                  "cron",
                                                  "cronjob",
                                                  "jaxjob",
                                                  "jobset",
                                                  "mpijob",
                                                  "paddlejob",
                                                  "pod",
                                                  "priorityclass",
                                                  "pvc",
                                                  "pytorchjob",
                                                  "secret",
                                                  "tfjob",
                                                  "trainingruntime",
                                                  "trainjob",
                                                  "vcjob",
                                                  "xgboostjob"};
  return kKinds;
}

bool IsDnsLabel(absl::string_view text) {
  return text.size() <= 63 && text.find('.') == absl::string_view::npos && IsDnsName(text);
}

bool IsDnsName(absl::string_view text) {
  static const RE2 kName(R"([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)");
  return text.size() <= 253 && RE2::FullMatch({text.data(), text.size()}, kName);
}

}  // namespace drover
