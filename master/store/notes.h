#pragma once

#include <set>

#include "master/store/history.h"
#include "master/store/models.h"

namespace drover::store {

// A page ends with the note that brings it to this size.
inline constexpr int64_t kNotePageBytes = 1'000'000;

// Returns the model's name if the request is for a model, and otherwise nothing.
std::optional<std::string> ModelNameOf(const v1::SetNoteRequest& request);

// Sets a note, or deletes it if the request's JSON is empty. A model or a template goes to its own
// table, and a model protects the checkpoints in `held` from deletion. Returns ABORTED if the
// stored revision differs from the request's or, with `own_only`, if `user` is not the owner.
absl::StatusOr<v1::Note> WriteNote(Database& database, const v1::SetNoteRequest& request,
                                   const HeldCheckpoints& held, const std::string& user,
                                   bool own_only, absl::Time now);

// Moves a workspace's note, model or template to the request's `new_about` and `new_key`, which are
// both set. Returns ALREADY_EXISTS if there is one.
absl::Status MoveNote(Database& database, const v1::SetNoteRequest& request);

// Deletes a workspace's notes and templates.
absl::Status DeleteWorkspaceNotes(Database& database, const std::string& workspace);

struct NotePage {
  std::vector<v1::Note> notes;
  // Where the next page begins, or zero if this is the last.
  int64_t next_after = 0;
};

// Returns a page of notes, models and templates. `scope` applies only if the request has no
// `about`.
absl::StatusOr<NotePage> ListNotes(Database& database, const v1::ListNotesRequest& request,
                                   const Scope& scope, PageRange range);

}  // namespace drover::store
