#include "master/importer/workspaces.h"

#include <absl/algorithm/container.h>

#include "common/model/object_key.h"
#include "master/importer/storage.h"

namespace drover::importer {
namespace {

v1::Project* FindProject(v1::Workspace& workspace, const std::string& name) {
  auto& projects = *workspace.mutable_projects();
  const auto found =
      absl::c_find_if(projects, [&](const v1::Project& each) { return each.name() == name; });
  return found == projects.end() ? nullptr : &*found;
}

void SetRunAs(const Json& row, v1::Workspace& workspace) {
  if (row.contains("uid")) {
    workspace.mutable_run_as()->set_uid(row["uid"]);
    workspace.mutable_run_as()->set_name(row.value("user_", ""));
  }
  if (row.contains("gid")) {
    workspace.mutable_run_as()->set_gid(row["gid"]);
    workspace.mutable_run_as()->set_group(row.value("group_", ""));
  }
}

void SetDefaultPools(const Json& row, const config::MasterConfig& config, v1::Workspace& workspace,
                     Report& report) {
  const auto known_pool = [&](const char* column) -> std::string {
    const std::string pool = row.value(column, "");
    if (pool.empty() || config.task_defaults.contains(pool)) return pool;
    report.Add("workspace " + workspace.name(),
               "Drover has no pool " + pool + ", so that is not its default");
    return "";
  };
  workspace.set_compute_pool(known_pool("default_compute_pool"));
  workspace.set_aux_pool(known_pool("default_aux_pool"));
}

absl::Status SetStorage(const Json& row, const auth::Vault& vault, v1::DirectoryEntry& entry) {
  const Json storage = WithoutNulls(row.value("checkpoint_storage_config", Json()));
  if (storage.empty()) return absl::OkStatus();
  entry.mutable_workspace()->set_checkpoint_storage_json(WithoutCredentials(storage).dump());
  v1::DirectoryEntry secret;
  secret.mutable_checkpoint_storage()->set_data(storage.dump());
  secret.mutable_checkpoint_storage()->set_protection(v1::PROTECTION_SECRET);
  RETURN_IF_ERROR(vault.Seal(secret));
  *entry.mutable_checkpoint_storage() = secret.checkpoint_storage();
  return absl::OkStatus();
}

absl::Status ImportProjects(Source& source, const Names& names, DirectoryEdit& edit,
                            store::ImportWriter& writer, Report& report) {
  return source.ForEachObject(
      "SELECT id, workspace_id, user_id, description, notes, archived FROM projects ORDER BY id",
      {}, [&](const Json& row) -> absl::Status {
        const std::string name = NameIn(names.projects, row, "id");
        const std::string workspace = NameIn(names.workspaces, row, "workspace_id");
        const std::string owner = NameIn(names.users, row, "user_id");
        int64_t id = row.at("id");
        if (!name.empty()) {
          ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, edit.Put("workspace", workspace));
          if (entry == nullptr) return absl::OkStatus();
          v1::Project* project = FindProject(*entry->mutable_workspace(), name);
          if (project == nullptr) {
            project = entry->mutable_workspace()->add_projects();
            project->set_id(edit.NewId());
            project->set_name(name);
            project->set_description(row.value("description", ""));
            project->set_owner(owner);
            project->set_archived(row.value("archived", false));
            report.Count("project");
          }
          id = project->id();
        }
        store::ImportWriter::Notes notes;
        if (!row.value("notes", Json()).empty())
          notes.AddRow("workspace/" + workspace, absl::StrCat("determined/project-notes/", id),
                       row["notes"].dump(), owner);
        return writer.WriteNotes(std::move(notes));
      });
}

absl::Status ImportBindings(Source& source, const Names& names, DirectoryEdit& edit) {
  ASSIGN_OR_RETURN(
      const std::vector<Json> rows,
      source.Objects("SELECT workspace_id, pool_name FROM rp_workspace_bindings WHERE valid"));
  for (const Json& row : rows) {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry,
                     edit.Put("workspace", NameIn(names.workspaces, row, "workspace_id")));
    const std::string pool = row.at("pool_name");
    if (entry != nullptr && !absl::c_linear_search(entry->workspace().pools(), pool))
      entry->mutable_workspace()->add_pools(pool);
  }
  return absl::OkStatus();
}

absl::Status ImportPolicies(Source& source, const Names& names, DirectoryEdit& edit,
                            Report& report) {
  ASSIGN_OR_RETURN(const std::vector<Json> rows, source.Objects(R"(
      SELECT workspace_id, workload_type::text = 'EXPERIMENT' for_experiments, invariant_config,
        constraints #> '{resources,max_slots}' max_slots, constraints -> 'priority_limit' priority_limit
      FROM task_config_policies)"));
  for (const Json& row : rows) {
    const std::string workspace = NameIn(names.workspaces, row, "workspace_id");
    const std::string subject = workspace.empty() ? "the cluster" : "workspace " + workspace;
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, workspace.empty()
                                                     ? edit.Put("cluster", "settings")
                                                     : edit.Put("workspace", workspace));
    if (entry == nullptr) continue;
    const bool for_experiments = row.at("for_experiments");
    v1::WorkPolicies& policies = *entry->mutable_policies();
    if (for_experiments ? policies.has_experiments() : policies.has_jobs()) {
      report.Add(subject, "it keeps the policy that it has in Drover");
      continue;
    }
    v1::WorkPolicy& policy =
        for_experiments ? *policies.mutable_experiments() : *policies.mutable_jobs();
    if (row.contains("max_slots")) policy.set_max_slots(row["max_slots"]);
    if (row.contains("priority_limit")) policy.set_priority_limit(row["priority_limit"]);
    const Json given = WithoutNulls(row.value("invariant_config", Json()));
    const Json invariant = ConfigWithoutCredentials(given);
    if (invariant != given)
      report.Add(subject,
                 "its invariant config arrives without its credentials, since users can read it; "
                 "put them in the master's settings");
    if (invariant.empty()) continue;
    for_experiments ? policy.set_invariant_config_json(invariant.dump())
                    : report.Add(subject, "its invariant config for commands is not brought");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ImportWorkspaces(Source& source, const Names& names,
                              const config::MasterConfig& config, const auth::Vault& vault,
                              DirectoryEdit& edit, store::ImportWriter& writer, Report& report) {
  ASSIGN_OR_RETURN(const std::vector<Json> rows, source.Objects(R"(
      SELECT id, user_id, uid, user_, gid, group_, checkpoint_storage_config, default_compute_pool,
        default_aux_pool, archived FROM workspaces ORDER BY id)"));
  for (const Json& row : rows) {
    const std::string name = NameIn(names.workspaces, row, "id");
    // Uncategorized cannot be changed, so it has no settings.
    if (name == kDefaultWorkspace) continue;
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, edit.Put("workspace", name));
    if (entry == nullptr) continue;
    if (!edit.IsNew("workspace", name)) {
      report.Add(
          "workspace " + name,
          "Drover has a workspace of that name, which keeps its owner and settings, and gets "
          "the imported projects and work");
      continue;
    }
    v1::Workspace& workspace = *entry->mutable_workspace();
    workspace.set_owner(NameIn(names.users, row, "user_id"));
    workspace.set_archived(row.value("archived", false));
    SetRunAs(row, workspace);
    SetDefaultPools(row, config, workspace, report);
    RETURN_IF_ERROR(SetStorage(row, vault, *entry));
    report.Count("workspace");
  }
  RETURN_IF_ERROR(ImportProjects(source, names, edit, writer, report));
  RETURN_IF_ERROR(ImportBindings(source, names, edit));
  return ImportPolicies(source, names, edit, report);
}

}  // namespace drover::importer
