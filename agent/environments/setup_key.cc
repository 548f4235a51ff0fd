#include "agent/environments/setup_key.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fnmatch.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/os/file_tree.h"

namespace drover::agent {
namespace {

constexpr int64_t kMaxScriptBytes = 64 * limits::kKiB;
constexpr size_t kMaxPatterns = 100;

class Hasher : public TreeSink {
 public:
  absl::StatusOr<bool> Add(const TreeEntry& entry) override {
    digest = Sha256(absl::StrCat(digest, entry.path, "//", entry.target));
    return true;
  }
  absl::Status Write(absl::string_view data) override {
    digest = Sha256(absl::StrCat(digest, data));
    return absl::OkStatus();
  }

  std::string digest;
};

// Hashes the files at or below the paths that it is given, and gathers the paths that those name.
class NamedFiles : public Hasher {
 public:
  void AddNamesIn(const std::string& text) {
    const std::string plain = absl::StrReplaceAll(
        text, {{"$PWD", "."}, {"${PWD}", "."}, {"$(pwd)", "."}, {"`pwd`", "."}});
    for (const absl::string_view line : absl::StrSplit(plain, '\n')) {
      for (const absl::string_view word :
           absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r\"'=:;&|<>()[]"),
                          absl::SkipEmpty())) {
        const std::string path =
            (fs::path(std::string(word)) / "").lexically_normal().parent_path();
        names_.insert(path == "." ? "" : path);
        if (path.find_first_of("*?") != std::string::npos && patterns_.size() < kMaxPatterns)
          patterns_.insert(path);
      }
    }
  }

  std::string Digest(const Fd& context) {
    for (size_t known = 0; known != names_.size();) {
      known = names_.size();
      digest.clear();
      WalkFolder(context, *this).IgnoreError();
      AddNamesIn(std::exchange(scripts_, {}));
    }
    return digest;
  }

  absl::StatusOr<bool> Add(const TreeEntry& entry) override {
    bool named = names_.contains("");
    for (fs::path path = entry.path; !path.empty(); path = path.parent_path())
      named = named || names_.contains(path);
    for (const std::string& pattern : patterns_)
      named = named ||
              fnmatch(pattern.c_str(), entry.path.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    is_script_ = names_.contains(entry.path) && entry.size <= kMaxScriptBytes;
    if (named) Hasher::Add(entry).IgnoreError();
    scripts_ += is_script_ ? "\n" : "";
    return named || entry.is_folder();
  }

  absl::Status Write(absl::string_view data) override {
    if (is_script_) absl::StrAppend(&scripts_, data);
    return Hasher::Write(data);
  }

 private:
  // The empty one stands for the whole context.
  std::set<std::string> names_;
  std::set<std::string> patterns_;
  std::string scripts_;
  bool is_script_ = false;
};

}  // namespace

std::string DigestOfFiles(const Fd& context,
                          const std::function<bool(const std::string&)>& counts) {
  Hasher hasher;
  TreeFilter filter(
      [&](const TreeEntry& entry) -> absl::StatusOr<bool> {
        return !entry.is_folder() && counts(entry.path) ? hasher.Add(entry) : entry.is_folder();
      },
      &hasher);
  WalkFolder(context, filter).IgnoreError();
  return hasher.digest;
}

std::string SetupKey(const v1::Start& start, const std::string& image_id, const Fd& context) {
  NamedFiles files;
  files.AddNamesIn(start.setup().requirements());
  files.AddNamesIn(start.setup().command());
  const v1::UnixUser& user = start.container().user();
  return Sha256(absl::StrCat(start.owner(), "/", start.container().has_user() ? 1 : 0, " ",
                             user.uid(), ":", user.gid(), " ", image_id, " ",
                             DigestOf(start.setup()), " ", files.Digest(context)))
      .substr(0, 32);
}

}  // namespace drover::agent
