#pragma once

#include <set>

#include "master/store/history.h"
#include "master/store/models.h"

namespace drover::store {

// A page ends with the note that takes it to this size.
inline constexpr int64_t kNotePageBytes = 1'000'000;

// The name of the model that this note is, if it is one.
std::optional<std::string> ModelNameOf(const v1::SetNoteRequest& request);

// Sets or deletes a note. A model or a template goes to its own table, and a model holds the
// checkpoints in `held`. ABORTED if the revision is another or, with `own_only`, the owner is.
absl::StatusOr<v1::Note> WriteNote(Database& database, const v1::SetNoteRequest& request,
                                   const HeldCheckpoints& held, const std::string& user,
                                   bool own_only, absl::Time now);

// With its templates.
absl::Status DeleteWorkspaceNotes(Database& database, const std::string& workspace);

struct NotePage {
  std::vector<v1::Note> notes;
  // Where the next page begins, or zero if this is the last.
  int64_t next_after = 0;
};

// `scope` matters only without `about`.
absl::StatusOr<NotePage> ListNotes(Database& database, const v1::ListNotesRequest& request,
                                   const Scope& scope, PageRange slice);

}  // namespace drover::store
