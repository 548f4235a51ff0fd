#pragma once

#include <string>
#include <vector>

#include "master/core/types.h"
#include "master/store/history.h"

// Finds and deletes what nothing refers to any more.
namespace drover::store {

// Each of these two returns the first thousand unused digests that sort after `after`.
absl::StatusOr<std::vector<std::string>> UnusedSpecs(Database& database, const std::string& after);
absl::StatusOr<std::vector<std::string>> UnusedContexts(Database& database,
                                                        const std::string& after);
// Deletes a context, unless it is in use by now.
absl::Status DropContext(Database& database, const std::string& digest);

// Deletes the rows of deleted jobs' deleted checkpoints, and the receipts that are over a day old
// and whose work has been deleted.
absl::Status DropOrphans(Database& database);

struct TrashRow {
  int64_t id = 0;
  core::Trash trash;
  // Whether an attempt that may be reading the files still runs.
  bool in_use = false;
};
// Returns a page of the trash, and advances `range.after` past it.
absl::StatusOr<std::vector<TrashRow>> ReadTrash(Database& database, PageRange& range);
// Deletes these rows of the trash, once their files are gone.
absl::Status DeleteTrashRows(Database& database, const std::vector<int64_t>& ids);

}  // namespace drover::store
