#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <mutex>
#include <set>
#include <shared_mutex>

#include "master/auth/rights.h"
#include "master/store/directory.h"

namespace drover::auth {

// The entries, by keys such as "user/ann", "group/ml", "workspace/vision" and "agent/node-1".
class DirectoryView {
 public:
  // Null if there is none, or it was deleted.
  const v1::DirectoryEntry* Find(const std::string& key) const;
  bool EverHad(const std::string& key) const { return entries_.contains(key); }
  // In order of their names.
  std::vector<const v1::DirectoryEntry*> All(const std::string& kind) const;
  bool MayUsePool(const std::string& workspace, const std::string& pool) const;

 private:
  friend class Directory;
  friend class DirectoryTransaction;

  store::DirectoryEntries entries_;
  // How many of those are only the marks of deleted ones.
  size_t deleted_ = 0;
  int64_t last_id_ = 0;
  std::map<std::string, std::set<std::string>> workspaces_of_pool_;
};

// Changes that are made together or not at all.
class DirectoryTransaction {
 public:
  explicit DirectoryTransaction(const DirectoryView& view) : view_(view), last_id_(view.last_id_) {}

  // As it was before this draft.
  const DirectoryView& view() const { return view_; }
  // NOT_FOUND if there is none.
  absl::StatusOr<v1::DirectoryEntry*> Edit(const std::string& kind, const std::string& name);
  // Makes it if there is none, with its name and identifier.
  absl::StatusOr<v1::DirectoryEntry*> Put(const std::string& kind, const std::string& name);
  int64_t NewId() { return ++last_id_; }

 private:
  friend class Directory;

  const DirectoryView& view_;
  int64_t last_id_;
  store::DirectoryEntries changed_;
};

// Users, groups, workspaces and agents' keys. All of it is in memory. Thread-safe.
class Directory {
 public:
  Directory(store::Database& database, bool rbac) : database_(database), rbac_(rbac) {}

  // Reads what has changed, also by another program.
  absl::Status Refresh();
  // Commits what `change` has edited, with the audit entry, unless it fails.
  absl::Status Change(const store::AuditHandle& audit,
                      absl::FunctionRef<absl::Status(DirectoryTransaction&)> change);

  template <typename Use>
  auto Read(Use use) const {
    const std::shared_lock lock(mutex_);
    return use(view_);
  }
  // A copy, or an empty one.
  v1::DirectoryEntry Get(const std::string& key) const;
  // Null for a user who does not exist or is disabled.
  std::shared_ptr<const Rights> RightsOf(const std::string& user);

 private:
  absl::Status CatchUp();
  Rights AddUpRoles(const v1::User& user) const;

  store::Database& database_;
  const bool rbac_;
  // Held by whoever may change the entries, while `mutex_` is held only for the change itself.
  std::mutex changing_;
  int64_t revision_ = 0;
  mutable std::shared_mutex mutex_;
  DirectoryView view_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Rights>> rights_;
};

// Up to 128 bytes of text on one line, without a slash.
absl::Status CheckName(const std::string& kind, const std::string& name);

}  // namespace drover::auth
