#include "master/store/notes.h"

#include <absl/strings/strip.h>

#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "master/service/service.h"

namespace drover::service {

absl::StatusOr<v1::Note> Service::SetNote(const Caller& caller, const v1::SetNoteRequest& request) {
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
    RETURN_IF_ERROR(store::ReadStanding(parts_.database, reference).status());
    note.set_about(reference.ToString());
  }
  return store::WriteNote(parts_.database, note, caller.name,
                          of_workspace && caller.rights->own_only, absl::Now());
}

absl::StatusOr<v1::ListNotesResponse> Service::ListNotes(const Caller& caller,
                                                         const v1::ListNotesRequest& request) {
  ASSIGN_OR_RETURN(const store::Slice slice, SliceOf(request.page()));
  ASSIGN_OR_RETURN(std::vector<v1::Note> notes,
                   store::ListNotes(parts_.database, request, caller.rights->Scope(), slice));
  v1::ListNotesResponse response;
  for (v1::Note& note : notes) *response.add_notes() = std::move(note);
  if (std::ssize(notes) == slice.limit || response.ByteSizeLong() >= store::kNotePageBytes)
    response.set_next_page_token(absl::StrCat(response.notes().rbegin()->id()));
  return response;
}

}  // namespace drover::service
