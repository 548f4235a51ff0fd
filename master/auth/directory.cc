#include "master/auth/directory.h"

#include <re2/re2.h>

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace drover::auth {
namespace {

// Replaces the name of a user or a workspace wherever the entry has it. Returns whether it had.
bool ReplaceName(const std::string& kind, const std::string& from, const std::string& to,
                 v1::DirectoryEntry& entry) {
  std::vector<std::string*> names;
  if (kind == "workspace" && (entry.has_user() || entry.has_group())) {
    for (v1::Assignment& role : entry.has_user() ? *entry.mutable_user()->mutable_roles()
                                                 : *entry.mutable_group()->mutable_roles())
      names.push_back(role.mutable_workspace());
  }
  if (kind == "user" && entry.has_group()) {
    for (std::string& member : *entry.mutable_group()->mutable_members()) names.push_back(&member);
  }
  if (kind == "user" && entry.has_workspace()) {
    names.push_back(entry.mutable_workspace()->mutable_owner());
    for (v1::Project& project : *entry.mutable_workspace()->mutable_projects())
      names.push_back(project.mutable_owner());
  }
  std::erase_if(names, [&](const std::string* name) { return *name != from; });
  for (std::string* name : names) *name = to;
  return !names.empty();
}

}  // namespace

absl::Status CheckName(const std::string& kind, const std::string& name) {
  if (kind == "user") {
    return RE2::FullMatch(name, R"(\w[\w.@+$-]{0,127})")
               ? absl::OkStatus()
               : Invalid("a user's name has up to 128 letters, digits and _.@+$-, unlike ",
                         Quote(name));
  }
  // These names are substituted into paths and glob patterns.
  static const RE2 kName(R"([^\pC/*?\[\\. ][^\pC/*?\[\\]*)");
  return name.size() <= 128 && RE2::FullMatch(name, kName)
             ? absl::OkStatus()
             : Invalid("the name of a ", kind,
                       " is text of up to 128 bytes, without /*?[\\ or a leading dot, unlike ",
                       Quote(name));
}

const v1::DirectoryEntry* DirectoryView::Find(const std::string& key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() || found->second.deleted() ? nullptr : &found->second;
}

std::vector<const v1::DirectoryEntry*> DirectoryView::All(const std::string& kind) const {
  const std::string prefix = kind + "/";
  std::vector<const v1::DirectoryEntry*> all;
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && entry->first.starts_with(prefix); ++entry) {
    if (!entry->second.deleted()) all.push_back(&entry->second);
  }
  return all;
}

bool DirectoryView::MayUsePool(const std::string& workspace, const std::string& pool) const {
  const auto bound = workspaces_of_pool_.find(pool);
  return bound == workspaces_of_pool_.end() || bound->second.contains(workspace);
}

v1::WorkPolicy DirectoryView::PolicyFor(const std::string& workspace, bool experiments) const {
  v1::WorkPolicy policy;
  for (const std::string& key : {"workspace/" + workspace, std::string("cluster/settings")}) {
    if (const v1::DirectoryEntry* entry = Find(key))
      policy.MergeFrom(experiments ? entry->policies().experiments() : entry->policies().jobs());
  }
  policy.clear_invariant_config_json();
  return policy;
}

std::vector<std::string> DirectoryView::InvariantConfigs(const std::string& workspace) const {
  std::vector<std::string> configs;
  for (const std::string& key : {"workspace/" + workspace, std::string("cluster/settings")}) {
    if (const v1::DirectoryEntry* entry = Find(key))
      configs.push_back(entry->policies().experiments().invariant_config_json());
  }
  std::erase(configs, "");
  return configs;
}

absl::StatusOr<v1::DirectoryEntry*> DirectoryTransaction::Edit(const std::string& kind,
                                                               const std::string& name) {
  const std::string key = kind + "/" + name;
  if (const auto found = changed_.find(key); found != changed_.end()) return &found->second;
  if (const v1::DirectoryEntry* known = view_.Find(key)) return &(changed_[key] = *known);
  return absl::NotFoundError(absl::StrCat("there is no ", kind, " ", Quote(name)));
}

absl::StatusOr<v1::DirectoryEntry*> DirectoryTransaction::Put(const std::string& kind,
                                                              const std::string& name) {
  if (absl::StatusOr<v1::DirectoryEntry*> known = Edit(kind, name); known.ok()) return known;
  RETURN_IF_ERROR(CheckName(kind, name));
  if (view_.entries_.size() - view_.tombstones_ + changed_.size() >= limits::kDirectoryEntries)
    return absl::ResourceExhaustedError(absl::StrCat("the cluster is at its limit of ",
                                                     limits::kDirectoryEntries,
                                                     " users, groups, workspaces and agents"));
  v1::DirectoryEntry& entry = changed_[kind + "/" + name];
  const auto identify = [&](auto* record) {
    record->set_id(NewId());
    record->set_name(name);
  };
  if (kind == "user") identify(entry.mutable_user());
  if (kind == "group") identify(entry.mutable_group());
  if (kind == "workspace") identify(entry.mutable_workspace());
  if (kind == "agent") entry.mutable_agent()->set_name(name);
  return &entry;
}

absl::Status DirectoryTransaction::Rename(const std::string& kind, const std::string& from,
                                          const std::string& to) {
  RETURN_IF_ERROR(CheckName(kind, to));
  if (view_.Find(kind + "/" + to) != nullptr)
    return absl::AlreadyExistsError(absl::StrCat("a ", kind, " ", Quote(to), " already exists"));
  ASSIGN_OR_RETURN(v1::DirectoryEntry * old, Edit(kind, from));
  v1::DirectoryEntry& moved = changed_[kind + "/" + to] = std::exchange(*old, {});
  old->set_deleted(true);
  if (kind == "user") moved.mutable_user()->set_name(to);
  if (kind == "group") moved.mutable_group()->set_name(to);
  if (kind == "workspace") moved.mutable_workspace()->set_name(to);
  for (const auto& [key, stored] : view_.entries_) {
    if (stored.deleted() || stored.has_agent()) continue;
    const auto edited = changed_.find(key);
    if (v1::DirectoryEntry entry = edited != changed_.end() ? edited->second : stored;
        ReplaceName(kind, from, to, entry))
      changed_[key] = std::move(entry);
  }
  return absl::OkStatus();
}

absl::Status Directory::Refresh() {
  const std::lock_guard writer_lock(writer_mutex_);
  return LoadChanges();
}

absl::Status Directory::Change(const store::AuditHandle& audit,
                               absl::FunctionRef<absl::Status(DirectoryTransaction&)> change) {
  const std::lock_guard writer_lock(writer_mutex_);
  RETURN_IF_ERROR(LoadChanges());
  DirectoryTransaction transaction(view_);
  RETURN_IF_ERROR(change(transaction));
  RETURN_IF_ERROR(store::CommitAudited(database_, audit, [&](store::Database& database) {
    if (transaction.writes_.empty()) return store::WriteDirectory(database, transaction.changed_);
    return database.Transact([&](store::Database& whole) {
      for (const auto& write : transaction.writes_) RETURN_IF_ERROR(write(whole));
      return store::WriteDirectory(whole, transaction.changed_);
    });
  }));
  return LoadChanges();
}

absl::Status Directory::LoadChanges() {
  ASSIGN_OR_RETURN(store::DirectoryEntries changed, store::ReadDirectory(database_, revision_));
  if (std::ranges::all_of(changed, [](const auto& each) { return each.second.has_agent(); })) {
    const std::unique_lock lock(mutex_);
    for (auto& [key, entry] : changed) view_.entries_[key] = std::move(entry);
    return absl::OkStatus();
  }
  const std::unique_lock lock(mutex_);
  for (auto& [key, entry] : changed) {
    int64_t& last = view_.last_id_;
    last = std::max({last, entry.user().id(), entry.group().id(), entry.workspace().id()});
    for (const v1::Project& project : entry.workspace().projects())
      last = std::max(last, project.id());
    view_.entries_[key] = std::move(entry);
  }
  view_.tombstones_ =
      std::ranges::count_if(view_.entries_, [](const auto& each) { return each.second.deleted(); });
  rights_.clear();
  view_.workspaces_of_pool_.clear();
  for (const v1::DirectoryEntry* entry : view_.All("workspace")) {
    for (const std::string& pool : entry->workspace().pools())
      view_.workspaces_of_pool_[pool].insert(entry->workspace().name());
  }
  return absl::OkStatus();
}

v1::DirectoryEntry Directory::Get(const std::string& key) const {
  const std::shared_lock lock(mutex_);
  const v1::DirectoryEntry* found = view_.Find(key);
  return found != nullptr ? *found : v1::DirectoryEntry();
}

std::shared_ptr<const Rights> Directory::RightsOf(const std::string& user) {
  {
    const std::shared_lock lock(mutex_);
    if (const auto known = rights_.find(user); known != rights_.end()) return known->second;
  }
  const std::unique_lock lock(mutex_);
  const v1::DirectoryEntry* found = view_.Find("user/" + user);
  if (found == nullptr || found->user().disabled()) return nullptr;
  return rights_[user] = std::make_shared<const Rights>(ComputeRights(found->user()));
}

Rights Directory::ComputeRights(const v1::User& user) const {
  if (user.admin()) return {.everywhere = config::kAllRights};
  Rights rights;
  if (!rbac_) {
    rights = {
        .everywhere = config::kEditorRights | config::kCreateWorkspaces | config::kCreateTokens,
        .own_only = true};
    for (const v1::DirectoryEntry* entry : view_.All("workspace")) {
      if (entry->workspace().owner() == user.name())
        rights.by_workspace[entry->workspace().name()] = config::kManage;
    }
    return rights;
  }
  const auto add = [&](const auto& assignments) {
    for (const v1::Assignment& assignment : assignments) {
      for (const config::AccessRole& role : config::kRoles) {
        if (role.name == assignment.role())
          (assignment.workspace().empty() ? rights.everywhere
                                          : rights.by_workspace[assignment.workspace()]) |=
              role.rights;
      }
    }
  };
  add(user.roles());
  for (const v1::DirectoryEntry* entry : view_.All("group")) {
    const auto& members = entry->group().members();
    if (std::count(members.begin(), members.end(), user.name()) > 0) add(entry->group().roles());
  }
  return rights;
}

}  // namespace drover::auth
