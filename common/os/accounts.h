#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/os/file.h"

// The host's users and groups. They are looked up through NSS, so a directory service counts.
namespace drover {

struct Account {
  std::string name;
  std::string home;
  // Every group that the user belongs to.
  std::vector<gid_t> groups;
};

std::optional<Account> FindAccount(uid_t uid);
// Returns "" if there is no such group.
std::string NameOfGroup(gid_t gid);

// While this object lives, the calling thread accesses files as `user`, with that user's groups.
// Requires root.
class ScopedUser {
 public:
  explicit ScopedUser(Owner user);
  ScopedUser(const ScopedUser&) = delete;
  ~ScopedUser();

 private:
  std::vector<gid_t> saved_groups_;
};

}  // namespace drover
