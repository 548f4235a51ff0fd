// Commands for workspaces, their projects, and what admins lay down for them.

#include <string>

#include "cli/commands/arguments.h"
#include "cli/flags/request_command.h"
#include "common/base/limits.h"
#include "common/base/time.h"
#include "common/config/schema.h"
#include "common/os/file.h"

namespace drover::cli {
namespace {

// Returns a YAML file's one document as JSON. An empty name gives an empty text.
std::string JsonOfFile(const std::string& file) {
  if (file.empty()) return "";
  Diagnostics diagnostics;
  const std::vector<Node> nodes =
      ParseYaml(ValueOrThrow(ReadFile(file, limits::kFileBytes)), file, diagnostics);
  const Json json =
      nodes.size() == 1 ? Schema::Any().Read(Cursor(nodes[0], diagnostics, false)) : Json();
  absl::Status status = diagnostics.status();
  if (!json.is_object()) status.Update(Invalid(file, ": must be one YAML map"));
  return ValueOrThrow(status.ok() ? absl::StatusOr<std::string>(json.dump()) : status);
}

void AddWorkspacesAndProjects(CommandLine& line) {
  CLI::App& workspaces = line.AddGroup("workspace", "Create, change and list workspaces");
  RequestCommand<v1::SetWorkspaceRequest> set(line, workspaces, "set",
                                              "Create a workspace, or change it");
  set.Text("name", "name", "The workspace")->required();
  set.Text("--description", "description", "What it is for");
  set.Text("--bind", "bind", "Pools that only bound workspaces may use");
  set.Text("--unbind", "unbind", "Pools");
  set.Text("--rename", "new_name", "Its new name. It must have no unfinished work and no objects.");
  set.Switch("--archive,!--unarchive", "archived", "It takes no new work");
  set.Text("--compute-pool", "compute_pool", "The default for its jobs with slots, or '' for none");
  set.Text("--aux-pool", "aux_pool", "The same for those without");
  set.Option<std::string>("--unix-user", "UID:GID that all of its tasks run as, or '' for none",
                          [](auto& request, const std::string& text) {
                            v1::RunAs& run_as = *request.mutable_run_as();
                            if (text.empty()) return;
                            const v1::UnixUser user = ValueOrThrow(ParseUser("--unix-user", text));
                            run_as.set_uid(user.uid());
                            run_as.set_gid(user.gid());
                          });
  set.Option<std::string>("--checkpoint-storage",
                          "A YAML file with that section's keys, or '' for the master's",
                          [](auto& request, const std::string& file) {
                            request.set_checkpoint_storage_json(JsonOfFile(file));
                          });
  RequestCommand<v1::DeleteWorkspaceRequest>(line, workspaces, "delete",
                                             "Delete one that has no live work")
      .Text("name", "name", "The workspace")
      ->required();
  RequestCommand<v1::ListWorkspacesRequest>(line, workspaces, "list",
                                            "List workspaces and their projects");

  CLI::App& projects = line.AddGroup("project", "Create, change or delete a project");
  const auto name = [](auto form) {
    form.Text("workspace", "workspace", "Its workspace")->required();
    form.Text("name", "name", "The project")->required();
    return form;
  };
  auto project = name(RequestCommand<v1::SetProjectRequest>(line, projects, "set",
                                                            "Create a project, or change it"));
  project.Text("--description", "description", "What it is for");
  project.Text("--rename", "new_name", "Its new name");
  project.Text("--move-to", "new_workspace", "A workspace. Its experiments must have finished.");
  project.Switch("--archive,!--unarchive", "archived", "It takes no new experiments");
  name(RequestCommand<v1::DeleteProjectRequest>(line, projects, "delete", "Delete a project"));
}

void AddPolicies(CommandLine& line) {
  CLI::App& policies = line.AddGroup("policy", "Limit the slots and priorities of new work");
  for (const bool experiments : {true, false}) {
    RequestCommand<v1::SetPolicyRequest> set(
        line, policies, experiments ? "set-experiments" : "set-jobs",
        experiments ? "Replace the policy for experiments; without limits, remove it"
                    : "The same for all other jobs");
    v1::WorkPolicies& both = *set.request().mutable_policies();
    v1::WorkPolicy* policy = experiments ? both.mutable_experiments() : both.mutable_jobs();
    set.Text("--workspace", "workspace", "Only there (default: the whole cluster)");
    set.command().add_option_function<int>(
        "--max-slots", [policy](int slots) { policy->set_max_slots(slots); },
        "The most that one may hold");
    set.command().add_option_function<int>(
        "--priority-limit", [policy](int limit) { policy->set_priority_limit(limit); },
        "The most urgent priority that one may have");
    if (experiments)
      set.command().add_option_function<std::string>(
          "--invariant-config",
          [policy](const std::string& file) {
            policy->set_invariant_config_json(JsonOfFile(file));
          },
          "A part of an experiment file, which holds over each user's");
  }
  RequestCommand<v1::GetPolicyRequest>(line, policies, "show", "Print the policies as JSON")
      .Text("--workspace", "workspace", "Its own (default: the whole cluster's)");

  RequestCommand<v1::SetAnnouncementRequest> announce(
      line, line.app, "announce", "Show all users a notice, in the console and at login");
  announce
      .Option<std::string>("text", "An empty one removes it",
                           [](auto& request, const std::string& text) {
                             request.mutable_announcement()->set_text(ToText(text));
                           })
      ->required();
  announce.Option<std::string>("--for", "Such as 3d (default: until it is removed)",
                               [](auto& request, const std::string& text) {
                                 *request.mutable_announcement()->mutable_end_time() = ToProto(
                                     absl::Now() + ValueOrThrow(ParseDurationFlag("--for", text)));
                               });
}

}  // namespace

void AddWorkspaces(CommandLine& line) {
  AddWorkspacesAndProjects(line);
  AddPolicies(line);
}

}  // namespace drover::cli
