#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/runtime/runtime.h"
#include "common/os/accounts.h"
#include "common/os/supervisor_protocol.h"

// What programs expect of the user that they run as: a name, a group and a home.
namespace drover::agent {

// The content of /etc/passwd and /etc/group.
struct UserFiles {
  std::string passwd;
  std::string group;
};

struct TaskUser {
  std::string name;
  std::vector<gid_t> groups;
  UserFiles files;
};

// Returns the user with the image's files, to which the user and its groups are added if missing.
// `use_node_account` is for a user that Drover has chosen, whose name and groups come from the
// node unless the container's `user` has names. For a task without an image, `image` is the node's
// own files, and `host_home` is the home of a user that has none there.
TaskUser DescribeUser(const v1::Container& container, uid_t uid, std::optional<gid_t> gid,
                      bool use_node_account, const UserFiles& image,
                      const fs::path& host_home = "");

// Writes the files into the attempt's folder, for this container to mount.
absl::Status WriteUserFiles(const Task& task, int container_index, const UserFiles& files);

// Makes the attempt's home folder. Without an owner, it is for a pod's users to share.
absl::Status MakeHome(const Task& task, std::optional<Owner> owner);
// Sets USER and LOGNAME, and has the supervisor use `spare_home` if HOME is not writable. Values
// that the job has set are kept.
void AddUserVariables(const std::string& name, const fs::path& spare_home,
                      std::map<std::string, std::string>& variables);

inline fs::path ContainerHome() {
  return fs::path(supervisor::kContainerFolder) / supervisor::kHomeFolder;
}

}  // namespace drover::agent
