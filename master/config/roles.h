#pragma once

#include <array>
#include <cstdint>

namespace drover::config {

// Each right is a bit, so that the rights of several roles can be combined.
enum Right : uint32_t {
  kView = 1,
  // To submit experiments, TensorBoards and objects, and to change those that are there.
  kEdit = 2,
  // To change the workspace itself, its roles and its webhooks.
  kManage = 4,
  kCreateWorkspaces = 8,
  kCreateTokens = 16,
  kAdminister = 32,
  kViewModels = 64,
  // With kEdit: the same for all other jobs.
  kEditJobs = 128,
  kEditProjects = 256,
};
inline constexpr uint32_t kAllRights = 511;
inline constexpr uint32_t kViewerRights = kView | kViewModels;
inline constexpr uint32_t kEditorRights = kViewerRights | kEdit | kEditJobs | kEditProjects;

struct AccessRole {
  // Numbers and names are Determined's.
  int64_t id;
  const char* name;
  uint32_t rights;
  // Whether the role can be assigned for a single workspace.
  bool in_workspace;
  // It is another role with some rights taken away.
  bool restricted = false;
};

inline constexpr std::array<AccessRole, 9> kRoles = {
    {{1, "ClusterAdmin", kAllRights, false},
     {2, "WorkspaceAdmin", kEditorRights | kManage, true},
     {3, "WorkspaceCreator", kCreateWorkspaces, false},
     {4, "Viewer", kViewerRights, true},
     {5, "Editor", kEditorRights, true},
     {6, "ModelRegistryViewer", kViewModels, true, true},
     {7, "EditorRestricted", kEditorRights & ~kEditJobs, true, true},
     {9, "EditorProjectRestricted", kEditorRights & ~kEditProjects, true, true},
     {10, "TokenCreator", kCreateTokens, false}}};

}  // namespace drover::config
