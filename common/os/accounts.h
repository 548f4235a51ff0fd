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
  // All that it is in.
  std::vector<gid_t> groups;
};

std::optional<Account> FindAccount(uid_t uid);
// Empty if there is none.
std::string NameOfGroup(gid_t gid);

// While it lives, the calling thread reaches files as this user, with that user's groups. It needs
// root.
class ScopedUser {
 public:
  explicit ScopedUser(Owner user);
  ScopedUser(const ScopedUser&) = delete;
  ~ScopedUser();

 private:
  std::vector<gid_t> own_groups_;
};

}  // namespace drover
