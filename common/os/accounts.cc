#include "common/os/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/base/limits.h"

namespace drover {
namespace {

// Calls getpwuid_r or getgrgid_r, growing `buffer` until it is large enough. `entry` then points
// into `buffer`. Returns whether the entry was found.
template <typename Entry, typename Id>
bool LookUp(int (*function)(Id, Entry*, char*, size_t, Entry**), Id id, Entry& entry,
            std::string& buffer) {
  Entry* found = nullptr;
  buffer.resize(4 * limits::kKiB);
  while (function(id, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < 16 * limits::kMiB)
    buffer.resize(4 * buffer.size());
  return found != nullptr;
}

// The C library's setgroups would change every thread.
void SetThreadGroups(const std::vector<gid_t>& groups) {
  syscall(SYS_setgroups, groups.size(), groups.data());
}

}  // namespace

std::optional<Account> FindAccount(uid_t uid) {
  passwd entry{};
  std::string buffer;
  if (!LookUp(getpwuid_r, uid, entry, buffer)) return std::nullopt;
  Account account = {entry.pw_name, entry.pw_dir};
  int count = 64;
  do {
    account.groups.resize(count);
  } while (getgrouplist(entry.pw_name, entry.pw_gid, account.groups.data(), &count) < 0 &&
           count > std::ssize(account.groups));
  account.groups.resize(count);
  return account;
}

std::string NameOfGroup(gid_t gid) {
  group entry{};
  std::string buffer;
  return LookUp(getgrgid_r, gid, entry, buffer) ? entry.gr_name : "";
}

ScopedUser::ScopedUser(Owner user) : saved_groups_(getgroups(0, nullptr)) {
  saved_groups_.resize(getgroups(static_cast<int>(saved_groups_.size()), saved_groups_.data()));
  SetThreadGroups(FindAccount(user.uid).value_or(Account()).groups);
  setfsgid(user.gid);
  setfsuid(user.uid);
}

ScopedUser::~ScopedUser() {
  setfsuid(geteuid());
  setfsgid(getegid());
  SetThreadGroups(saved_groups_);
}

}  // namespace drover
