#pragma once

#include <array>
#include <cstdint>

namespace drover::config {

// Each right is a bit, so that the rights of several roles can be combined.
enum Right : uint32_t {
  kView = 1,
  // To submit work and objects, and to change what is there.
  kEdit = 2,
  // To change the workspace itself, its roles and its webhooks.
  kManage = 4,
  kCreateWorkspaces = 8,
  kCreateTokens = 16,
  kAdminister = 32,
};
inline constexpr uint32_t kAllRights = 63;

struct AccessRole {
  // Numbers and names are Determined's.
  int64_t id;
  const char* name;
  uint32_t rights;
  // Whether the role can be assigned for a single workspace.
  bool in_workspace;
};

inline constexpr std::array<AccessRole, 6> kRoles = {
    {{1, "ClusterAdmin", kAllRights, false},
     {2, "WorkspaceAdmin", kView | kEdit | kManage, true},
     {3, "WorkspaceCreator", kCreateWorkspaces, false},
     {4, "Viewer", kView, true},
     {5, "Editor", kView | kEdit, true},
     {10, "TokenCreator", kCreateTokens, false}}};

}  // namespace drover::config
