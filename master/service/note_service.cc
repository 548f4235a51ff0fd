#include "master/service/note_service.h"

#include <absl/strings/strip.h>

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/authz/rules.h"
#include "master/service/requests.h"
#include "master/store/checkpoints.h"
#include "master/store/notes.h"

namespace drover::service {

NoteService::NoteService(Router& router, store::Database& database,
                         const authz::Authorizer& authorizer, authz::StorageQuota& quota,
                         background::StorageCollector& storage_collector)
    : database_(database),
      authorizer_(authorizer),
      quota_(quota),
      storage_collector_(storage_collector) {
  router.Add(*this, &NoteService::SetNote);
  router.Add(*this, &NoteService::ListNotes);
}

absl::StatusOr<v1::Note> NoteService::SetNote(const Caller& caller,
                                              const v1::SetNoteRequest& request) {
  if (request.key().empty() || request.key().size() > limits::kNameBytes || !IsText(request.key()))
    return Invalid("key: must be text of 1 to ", limits::kNameBytes, " bytes");
  if (request.json().size() > limits::kNoteBytes)
    return Invalid("json: the limit is ", limits::kNoteBytes, " bytes");
  if (!request.json().empty()) RETURN_IF_ERROR(ParseJson(request.json()).status());
  v1::SetNoteRequest note = request;
  absl::string_view name = request.about();
  const bool of_workspace = absl::ConsumePrefix(&name, "workspace/");
  if (of_workspace) {
    RETURN_IF_ERROR(auth::CheckName("workspace", std::string(name)));
  } else {
    ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(name));
    RETURN_IF_ERROR(store::ReadPhase(database_, reference).status());
    note.set_about(reference.ToString());
  }
  const bool moves = !request.new_about().empty() || !request.new_key().empty();
  if (moves) RETURN_IF_ERROR(PrepareMove(caller, note));
  if (!request.json().empty()) RETURN_IF_ERROR(ReserveForNote(caller, std::ssize(request.json())));
  const std::optional<std::string> model = store::ModelNameOf(note);
  store::HeldCheckpoints held;
  if (model && !note.json().empty()) {
    ASSIGN_OR_RETURN(held, CheckpointsOfModel(caller, std::string(name), *model, note.json()));
  }
  v1::Note written;
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    ASSIGN_OR_RETURN(written,
                     store::WriteNote(transaction, note, held, caller.name,
                                      of_workspace && caller.rights->own_only, absl::Now()));
    if (!moves) return absl::OkStatus();
    written.set_about(note.new_about());
    written.set_key(note.new_key());
    return store::MoveNote(transaction, note);
  }));
  if (model) storage_collector_.Wake();
  return written;
}

absl::StatusOr<v1::ListNotesResponse> NoteService::ListNotes(const Caller& caller,
                                                             const v1::ListNotesRequest& request) {
  ASSIGN_OR_RETURN(const store::PageRange range, PageRangeOf(request.page()));
  ASSIGN_OR_RETURN(store::NotePage page,
                   store::ListNotes(database_, request,
                                    caller.rights->Scope(authz::RightToList(request)), range));
  v1::ListNotesResponse response;
  for (v1::Note& note : page.notes) *response.add_notes() = std::move(note);
  if (page.next_after != 0) response.set_next_page_token(absl::StrCat(page.next_after));
  return response;
}

// Checks where a note is to go, and fills in whichever half stays as it is.
absl::Status NoteService::PrepareMove(const auth::Caller& caller, v1::SetNoteRequest& note) const {
  if (note.new_about().empty()) note.set_new_about(note.about());
  if (note.new_key().empty()) note.set_new_key(note.key());
  absl::string_view workspace = note.new_about();
  if (!note.about().starts_with("workspace/") || !absl::ConsumePrefix(&workspace, "workspace/") ||
      note.json().empty())
    return Invalid("only a workspace's note can move, with its json, and only to a workspace");
  if (note.new_key().size() > limits::kNameBytes || !IsText(note.new_key()))
    return Invalid("new_key: must be text of 1 to ", limits::kNameBytes, " bytes");
  RETURN_IF_ERROR(auth::CheckName("workspace", std::string(workspace)));
  return authorizer_.CheckNote(caller, config::kEdit, note.new_about());
}

// Resolves the checkpoints that a model's JSON names. For each one that the model does not hold
// yet, the caller must be allowed to edit its job.
absl::StatusOr<store::HeldCheckpoints> NoteService::CheckpointsOfModel(const auth::Caller& caller,
                                                                       const std::string& workspace,
                                                                       const std::string& model,
                                                                       const std::string& json) {
  ASSIGN_OR_RETURN(const std::set<std::string> held,
                   store::ReadHeldCheckpoints(database_, workspace, model));
  store::HeldCheckpoints ids;
  for (const std::string& name : store::CheckpointsNamedIn(Json::parse(json))) {
    ids[name] = name;
    if (held.contains(name)) continue;
    ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, store::ReadCheckpoint(database_, name));
    ids[name] = checkpoint.location().id();
    if (held.contains(ids[name])) continue;
    RETURN_IF_ERROR(authorizer_.CheckSeesCheckpoint(caller, name));
    RETURN_IF_ERROR(authorizer_.CheckRight(caller, config::kEdit, {JobId{checkpoint.job_id()}}));
    if (checkpoint.state() != v1::CHECKPOINT_STATE_STORED)
      return absl::NotFoundError("there is no stored checkpoint " + Quote(name));
  }
  return ids;
}

// A task gets twice its owner's limits, since it would fail if its note were refused.
absl::Status NoteService::ReserveForNote(const auth::Caller& caller, int64_t bytes) {
  if (!caller.job) return quota_.Reserve(caller.name, bytes);
  ASSIGN_OR_RETURN(const auto found, store::ReadOwnership(database_, {*caller.job}));
  return quota_.Reserve(found.at(*caller.job).owner, bytes, /*slack=*/2);
}

}  // namespace drover::service
