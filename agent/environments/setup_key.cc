#include "agent/environments/setup_key.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <set>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/os/file_tree.h"

namespace drover::agent {
namespace {

constexpr int64_t kMaxScriptBytes = 64 * limits::kKiB;

// Hashes the files at or below the paths that it is given, and gathers the paths that those name.
class NamedFiles : public TreeSink {
 public:
  void AddNamesIn(const std::string& text) {
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      for (const absl::string_view word :
           absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r\"'=:;&|<>()[]"),
                          absl::SkipEmpty())) {
        const std::string path =
            (fs::path(std::string(word)) / "").lexically_normal().parent_path();
        names_.insert(path == "." ? "" : path);
      }
    }
  }

  std::string Digest(const Fd& context) {
    for (size_t known = 0; known != names_.size();) {
      known = names_.size();
      digest_.clear();
      WalkFolder(context, *this).IgnoreError();
      AddNamesIn(std::exchange(scripts_, {}));
    }
    return digest_;
  }

  absl::StatusOr<bool> Add(const TreeEntry& entry) override {
    bool named = names_.contains("");
    for (fs::path path = entry.path; !path.empty(); path = path.parent_path())
      named = named || names_.contains(path);
    is_script_ = names_.contains(entry.path) && entry.size <= kMaxScriptBytes;
    if (named) digest_ = Sha256(absl::StrCat(digest_, entry.path, "//", entry.target));
    scripts_ += is_script_ ? "\n" : "";
    return named || entry.is_folder();
  }

  absl::Status Write(absl::string_view data) override {
    digest_ = Sha256(absl::StrCat(digest_, data));
    if (is_script_) absl::StrAppend(&scripts_, data);
    return absl::OkStatus();
  }

 private:
  // The empty one stands for the whole context.
  std::set<std::string> names_;
  std::string digest_;
  std::string scripts_;
  bool is_script_ = false;
};

}  // namespace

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
