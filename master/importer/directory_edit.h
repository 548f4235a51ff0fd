#pragma once

#include <string>

#include "master/auth/directory.h"

namespace drover::importer {

// The entries of the directory that an import may change. Its first run adds to those that exist.
// A later run only creates new ones, so that it undoes nothing that an admin has done in between.
class DirectoryEdit {
 public:
  DirectoryEdit(auth::DirectoryTransaction& transaction, bool first_run)
      : transaction_(transaction), first_run_(first_run) {}

  bool IsNew(const std::string& kind, const std::string& name) const {
    const std::string key = kind + "/" + name;
    const auth::DirectoryView& before = transaction_.view();
    return first_run_ ? before.Find(key) == nullptr : !before.HasEverExisted(key);
  }

  // Returns the entry, which is created if need be, or null if it must be left alone.
  absl::StatusOr<v1::DirectoryEntry*> Put(const std::string& kind, const std::string& name) {
    if (!first_run_ && !IsNew(kind, name)) return nullptr;
    return transaction_.Put(kind, name);
  }

  int64_t NewId() { return transaction_.NewId(); }

 private:
  auth::DirectoryTransaction& transaction_;
  const bool first_run_;
};

}  // namespace drover::importer
