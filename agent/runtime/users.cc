#include "agent/runtime/users.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/pod.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

// Returns the name, or nothing if it is not valid in /etc/passwd and /etc/group.
std::string GivenName(const std::string& name) {
  return name.find_first_of(":,\n") == std::string::npos && IsText(name) ? name : "";
}

// An index of /etc/passwd or /etc/group. Both have the name in the first field of a line, and the
// number in the third.
class AccountTable {
 public:
  explicit AccountTable(const std::string& text) {
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      const std::vector<std::string> fields = absl::StrSplit(line, ':');
      if (fields.size() < 3 || fields[0].empty() || !IsText(fields[0])) continue;
      names_.insert(fields[0]);
      names_by_number_.emplace(fields[2], fields[0]);
    }
  }

  // Empty if there is none.
  std::string NameOf(uint32_t number) const {
    const auto found = names_by_number_.find(absl::StrCat(number));
    return found != names_by_number_.end() ? found->second : "";
  }

  // Reserves and returns `preferred`. If that is taken or is not valid in these files, returns
  // `kind` followed by `number`.
  std::string ReserveName(const std::string& preferred, const char* kind, uint32_t number) {
    const bool usable = !GivenName(preferred).empty() && names_.insert(preferred).second;
    return usable ? preferred : absl::StrCat(kind, number);
  }

 private:
  std::set<std::string> names_;
  std::map<std::string, std::string> names_by_number_;
};

void AddLine(std::string& text, const std::string& line) {
  absl::StrAppend(&text, text.empty() || text.ends_with('\n') ? "" : "\n", line, "\n");
}

}  // namespace

TaskUser DescribeUser(const v1::Container& container, uid_t uid, std::optional<gid_t> gid,
                      bool use_node_account, const UserFiles& image, const fs::path& host_home) {
  const Account account = (use_node_account ? FindAccount(uid) : std::nullopt).value_or(Account());
  AccountTable users(image.passwd);
  TaskUser user = {users.NameOf(uid), account.groups, image};
  if (image.passwd.empty()) user.files.passwd = "root:x:0:0::/root:/bin/sh\n";
  if (image.group.empty()) user.files.group = "root:x:0:\n";
  const auto entry = [&](const fs::path& home) {
    return absl::StrCat(user.name, ":x:", uid, ":", gid.value_or(0), "::", home.native(),
                        ":/bin/sh");
  };
  const bool on_host = !host_home.empty();
  const fs::path spare_home = on_host ? host_home : ContainerHome();
  if (!container.user_name().empty() && !on_host) {
    // sshd looks the user up by this name, and starts in the user's home. The entry goes first,
    // because the first match wins.
    user.name = container.user_name();
    user.files.passwd.insert(0, entry(WorkFolderOf(container)) + "\n");
  }
  if (const std::string name = GivenName(container.user().name());
      !name.empty() && container.user().uid() == uid && name != user.name) {
    user.name = name;
    const fs::path usual_home =
        account.home.empty() || !on_host ? spare_home : fs::path(account.home);
    user.files.passwd.insert(
        0, entry(container.user_name().empty() || on_host ? usual_home : WorkFolderOf(container)) +
               "\n");
  } else if (user.name.empty()) {
    user.name = users.ReserveName(account.name, "user", uid);
    AddLine(user.files.passwd, entry(spare_home));
  }
  if (const std::string name = GivenName(container.user().group());
      !name.empty() && gid == container.user().gid() &&
      AccountTable(image.group).NameOf(*gid) != name)
    user.files.group.insert(0, absl::StrCat(name, ":x:", *gid, ":\n"));
  std::set<gid_t> group_ids(user.groups.begin(), user.groups.end());
  if (gid) group_ids.insert(*gid);
  AccountTable groups(user.files.group);
  for (const gid_t group_id : group_ids) {
    if (!groups.NameOf(group_id).empty()) continue;
    const std::string name =
        groups.ReserveName(use_node_account ? NameOfGroup(group_id) : "", "group", group_id);
    AddLine(user.files.group,
            absl::StrCat(name, ":x:", group_id, ":", group_id == gid ? "" : user.name));
  }
  return user;
}

absl::Status WriteUserFiles(const Task& task, int container_index, const UserFiles& files) {
  for (const auto& [name, text] : {std::pair(supervisor::kUsersFile, &files.passwd),
                                   {supervisor::kGroupsFile, &files.group}}) {
    const std::string file = supervisor::FileOf(name, container_index);
    RETURN_IF_ERROR(ReplaceFile(task.folder.path() / file, *text, /*sync=*/false));
    RETURN_IF_ERROR(ChangeMode(task.folder.fd(), file, 0644));
  }
  return absl::OkStatus();
}

absl::Status MakeHome(const Task& task, std::optional<Owner> owner) {
  ASSIGN_OR_RETURN(const Fd home, OpenFolderBeneath(task.folder.fd(), supervisor::kHomeFolder,
                                                    /*create=*/true, owner));
  fchmod(home.get(), owner ? 0700 : 0777);
  return absl::OkStatus();
}

void AddUserVariables(const std::string& name, const fs::path& spare_home,
                      std::map<std::string, std::string>& variables) {
  for (const char* variable : {"USER", "LOGNAME"}) variables.emplace(variable, name);
  if (!variables.contains("HOME")) variables[supervisor::kFallbackHomeVariable] = spare_home;
}

}  // namespace drover::agent
