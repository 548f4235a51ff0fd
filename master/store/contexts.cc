#include "master/store/contexts.h"

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "master/store/garbage.h"

namespace drover::store {
namespace {

absl::StatusOr<int64_t> CountChunks(Database& database, const std::string& digest) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query("SELECT chunks FROM contexts WHERE digest = $1", {digest}));
  if (rows.empty() || !IsText(digest)) {
    return absl::NotFoundError("no context was uploaded as " + Quote(digest));
  }
  return rows[0].Integer(0);
}

}  // namespace

absl::Status WriteContext(Database& database, const std::string& digest, absl::string_view archive,
                          const std::string& owner, const AuditHandle& audit) {
  constexpr size_t kStoredChunkBytes = limits::kMiB;
  const auto record_upload = [&](Database& target) {
    return target
        .Query(R"(INSERT INTO uploads (digest, owner, bytes) VALUES ($1, $2, $3)
        ON CONFLICT (digest, owner) DO UPDATE SET keep_until = DEFAULT)",
               {digest, owner, archive.size()})
        .status();
  };
  if (CountChunks(database, digest).ok()) return CommitAudited(database, audit, record_upload);
  // The row in `uploads` comes first, so that garbage collection finds the chunks of an interrupted
  // upload. Nothing can use the chunks until the row in `contexts` is committed.
  RETURN_IF_ERROR(record_upload(database));
  size_t chunks = 0;
  for (; chunks * kStoredChunkBytes < archive.size(); ++chunks) {
    const absl::string_view chunk = archive.substr(chunks * kStoredChunkBytes, kStoredChunkBytes);
    RETURN_IF_ERROR(
        database
            .Query("INSERT INTO context_chunks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                   {digest, chunks, BytesParam(chunk)})
            .status());
  }
  return CommitAudited(database, audit, [&](Database& transaction) {
    return transaction
        .Query("INSERT INTO contexts VALUES ($1, $2) ON CONFLICT DO NOTHING", {digest, chunks})
        .status();
  });
}

absl::Status ReadContext(Database& database, const std::string& digest, const ByteSink& sink) {
  ASSIGN_OR_RETURN(const int64_t chunks, CountChunks(database, digest));
  for (int64_t position = 0; position < chunks; ++position) {
    ASSIGN_OR_RETURN(
        const Rows rows,
        database.Query("SELECT data FROM context_chunks WHERE digest = $1 AND position = $2",
                       {digest, position}));
    if (rows.empty()) return absl::DataLossError("part of context " + digest + " is missing");
    RETURN_IF_ERROR(sink(rows[0].Text(0)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Uploaders> ReadUploaders(Database& database, const std::set<std::string>& digests) {
  Uploaders uploaders;
  if (digests.empty()) return uploaders;
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT digest, owner FROM contexts LEFT JOIN uploads USING (digest) WHERE digest = ANY($1))",
                                                   {TextsParam({digests.begin(), digests.end()})}));
  for (const Row& row : rows) uploaders[row.Text(0)].insert(row.Text(1));
  return uploaders;
}

std::shared_ptr<void> ContextPins::Pin(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  return {nullptr, [this, entry = pinned_.insert(digest)](void* /*nothing*/) {
            const std::lock_guard unpin_lock(mutex_);
            pinned_.erase(entry);
          }};
}

absl::Status ContextPins::DropIfUnused(Database& database, const std::string& digest) {
  const std::lock_guard lock(mutex_);
  return pinned_.contains(digest) ? absl::OkStatus() : DropContext(database, digest);
}

}  // namespace drover::store
