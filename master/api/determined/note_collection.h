#pragma once

#include <cstring>

#include "master/api/determined/translation.h"

namespace drover::determined {

// Records of one kind, such as models or templates, that are stored as notes of workspaces, and
// looked up by name across all workspaces.
class NoteCollection {
 public:
  NoteCollection(Exchange& x, const std::string& kind) : x_(x), kind_(kind), prefix_(kind + "/") {}

  std::vector<v1::Note> All() const { return x_.Notes("", prefix_); }
  std::string NameOf(const v1::Note& note) const { return note.key().substr(prefix_.size()); }
  int64_t WorkspaceIdOf(const v1::Note& note) const {
    return x_.WorkspaceId(note.about().substr(strlen("workspace/")));
  }

  // Returns the oldest note with this name that the caller sees, so that a later one in another
  // workspace cannot shadow it.
  std::optional<v1::Note> Find(const std::string& name) const {
    for (v1::Note& note : x_.Notes("", prefix_ + name)) {
      if (NameOf(note) == name) return std::move(note);
    }
    return std::nullopt;
  }
  v1::Note Get(const std::string& name) const {
    if (std::optional<v1::Note> note = Find(name)) return *std::move(note);
    ThrowNotFound(kind_ + " " + Quote(name));
  }

  v1::Note Add(const std::string& workspace, const std::string& name, const Json& value) const {
    if (name.empty()) Must(Invalid("a ", kind_, " needs a name"));
    if (Find(name))
      Must(absl::AlreadyExistsError("there is a " + kind_ + " " + Quote(name) + " already"));
    return x_.Call<v1::SetNoteRequest>({{"about", "workspace/" + workspace},
                                        {"key", prefix_ + name},
                                        {"json", value.dump()},
                                        {"revision", 0}});
  }
  // Replaces the note's value, or deletes the note if `value` is null. Fails if the note has
  // changed since it was read.
  v1::Note Replace(const v1::Note& note, const Json& value) const {
    return x_.Call<v1::SetNoteRequest>({{"about", note.about()},
                                        {"key", note.key()},
                                        {"json", value.is_null() ? "" : value.dump()},
                                        {"revision", note.revision()}});
  }
  // Replaces the note's value, and gives it this workspace and name. An empty one stays as it is.
  v1::Note Move(const v1::Note& note, const Json& value, const std::string& workspace,
                const std::string& name) const {
    const bool renames = !name.empty() && name != NameOf(note);
    const bool moves = !workspace.empty() && "workspace/" + workspace != note.about();
    if (renames && Find(name))
      Must(absl::AlreadyExistsError("there is a " + kind_ + " " + Quote(name) + " already"));
    return x_.Call<v1::SetNoteRequest>({{"about", note.about()},
                                        {"key", note.key()},
                                        {"json", value.dump()},
                                        {"revision", note.revision()},
                                        {"new_about", moves ? "workspace/" + workspace : ""},
                                        {"new_key", renames ? prefix_ + name : ""}});
  }

 private:
  Exchange& x_;
  std::string kind_;
  std::string prefix_;
};

}  // namespace drover::determined
