#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <mutex>
#include <set>
#include <shared_mutex>

#include "master/auth/rights.h"
#include "master/store/directory.h"

namespace drover::auth {

// The directory's entries, under keys such as "user/ann", "group/ml", "workspace/vision" and
// "agent/node-1". What is set for the whole cluster is in "cluster/settings".
class DirectoryView {
 public:
  // Null if there is none, or it was deleted.
  const v1::DirectoryEntry* Find(const std::string& key) const;
  bool HasEverExisted(const std::string& key) const { return entries_.contains(key); }
  // Returns the entries of one kind, such as "user", sorted by name.
  std::vector<const v1::DirectoryEntry*> All(const std::string& kind) const;
  bool MayUsePool(const std::string& workspace, const std::string& pool) const;
  // Returns what the workspace and the cluster together demand of experiments, or of other jobs.
  // Its `invariant_config_json` is not set: see InvariantConfigs.
  v1::WorkPolicy PolicyFor(const std::string& workspace, bool experiments) const;
  // Returns the parts of a file that hold over an experiment's own, the strongest last.
  std::vector<std::string> InvariantConfigs(const std::string& workspace) const;

 private:
  friend class Directory;
  friend class DirectoryTransaction;

  store::DirectoryEntries entries_;
  // How many of the entries are tombstones.
  size_t tombstones_ = 0;
  int64_t last_id_ = 0;
  std::map<std::string, std::set<std::string>> workspaces_of_pool_;
};

// Changes that are made together or not at all.
class DirectoryTransaction {
 public:
  explicit DirectoryTransaction(const DirectoryView& view) : view_(view), last_id_(view.last_id_) {}

  // The directory without this transaction's changes.
  const DirectoryView& view() const { return view_; }
  // Returns an entry to modify, or NOT_FOUND.
  absl::StatusOr<v1::DirectoryEntry*> Edit(const std::string& kind, const std::string& name);
  // Like Edit, but creates a missing entry, with its name and a new identifier.
  absl::StatusOr<v1::DirectoryEntry*> Put(const std::string& kind, const std::string& name);
  // Moves a user, group or workspace, with this transaction's edits, to a name that is free. Other
  // entries that have the old name in them follow.
  absl::Status Rename(const std::string& kind, const std::string& from, const std::string& to);
  int64_t NewId() { return ++last_id_; }
  // Has `write` run in the same transaction of the database.
  void AlsoWrite(std::function<absl::Status(store::Database&)> write) {
    writes_.push_back(std::move(write));
  }

 private:
  friend class Directory;

  const DirectoryView& view_;
  int64_t last_id_;
  store::DirectoryEntries changed_;
  std::vector<std::function<absl::Status(store::Database&)>> writes_;
};

// Users, groups, workspaces and agents' keys, held in memory and written through to the database.
// Thread-safe.
class Directory {
 public:
  Directory(store::Database& database, bool rbac) : database_(database), rbac_(rbac) {}

  // Loads changes from the database, including those made by another process.
  absl::Status Refresh();
  // Runs `change` and, if it succeeds, commits its edits together with the audit entry.
  absl::Status Change(const store::AuditHandle& audit,
                      absl::FunctionRef<absl::Status(DirectoryTransaction&)> change);

  template <typename Reader>
  auto Read(Reader reader) const {
    const std::shared_lock lock(mutex_);
    return reader(view_);
  }
  // Returns a copy of the entry, or an empty entry if there is none.
  v1::DirectoryEntry Get(const std::string& key) const;
  // Null for a user who does not exist or is disabled.
  std::shared_ptr<const Rights> RightsOf(const std::string& user);

 private:
  absl::Status LoadChanges();
  Rights ComputeRights(const v1::User& user) const;

  store::Database& database_;
  const bool rbac_;
  // Serializes writers, and is held across their SQL. `mutex_` is held only while memory is
  // updated.
  std::mutex writer_mutex_;
  int64_t revision_ = 0;
  mutable std::shared_mutex mutex_;
  DirectoryView view_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Rights>> rights_;
};

// Checks the name of a user, group, workspace or the like: up to 128 bytes of text on one line,
// without a slash.
absl::Status CheckName(const std::string& kind, const std::string& name);

}  // namespace drover::auth
