#pragma once

#include "master/authz/authorizer.h"
#include "master/authz/storage_quota.h"
#include "master/background/storage_collector.h"
#include "master/service/router.h"
#include "master/store/database.h"
#include "master/store/notes.h"

namespace drover::service {

// Keeps clients' own JSON about jobs, experiments and workspaces, models and templates included.
class NoteService {
 public:
  NoteService(Router& router, store::Database& database, const authz::Authorizer& authorizer,
              authz::StorageQuota& quota, background::StorageCollector& storage_collector);

  absl::StatusOr<v1::Note> SetNote(const Caller& caller, const v1::SetNoteRequest& request);
  absl::StatusOr<v1::ListNotesResponse> ListNotes(const Caller& caller,
                                                  const v1::ListNotesRequest& request);

 private:
  absl::Status PrepareMove(const auth::Caller& caller, v1::SetNoteRequest& note) const;
  absl::StatusOr<store::HeldCheckpoints> CheckpointsOfModel(const auth::Caller& caller,
                                                            const std::string& workspace,
                                                            const std::string& model,
                                                            const std::string& json);
  absl::Status ReserveForNote(const auth::Caller& caller, int64_t bytes);

  store::Database& database_;
  const authz::Authorizer& authorizer_;
  authz::StorageQuota& quota_;
  background::StorageCollector& storage_collector_;
};

}  // namespace drover::service
