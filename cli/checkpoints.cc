// drover checkpoint download.

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <fcntl.h>

#include <cmath>

#include "cli/shared.h"
#include "common/archive.h"
#include "common/digest.h"
#include "common/text.h"

namespace drover::cli {
namespace {

absl::StatusOr<std::string> ChooseCheckpoint(Client& client, const std::string& which) {
  if (!absl::StrContains(which, '/')) return ToText(which);
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(which));
  int64_t job = reference.id;
  v1::SearcherSpec searcher;
  if (!reference.is_job()) {
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, client.GetExperiment(reference.id));
    if (!found.experiment().has_best_value()) {
      return absl::NotFoundError(
          absl::StrCat(which, " has no best trial yet; see drover list checkpoints ", which));
    }
    job = found.experiment().best_job_id();
    searcher = found.spec().searcher();
  }
  ASSIGN_OR_RETURN(const std::optional<v1::Checkpoint> best, BestCheckpoint(client, job, searcher));
  if (!best)
    return absl::NotFoundError(Reference(JobId{job}).ToString() + " has no stored checkpoint");
  return best->location().id();
}

absl::Status DownloadInto(Client::Stub& stub, grpc::ClientContext& context, const std::string& id,
                          const fs::path& folder) {
  RETURN_IF_ERROR(RemoveTree(folder));
  RETURN_IF_ERROR(CreateFolders(folder));
  ASSIGN_OR_RETURN(const Fd target, Open(folder, O_RDONLY | O_DIRECTORY));
  v1::DownloadCheckpointRequest request;
  request.set_id(id);
  const auto reader = stub.DownloadCheckpoint(&context, request);
  v1::Chunk chunk;
  bool ended = false;
  absl::Status unpacked = Unpack(
      [&]() -> absl::StatusOr<absl::string_view> {
        ended = ended || !reader->Read(&chunk);
        return ended ? absl::string_view() : chunk.data();
      },
      target, {});
  if (!unpacked.ok() && !ended) {
    context.TryCancel();
    return unpacked;
  }
  while (!ended && reader->Read(&chunk)) {
  }
  RETURN_IF_ERROR(FromGrpc(reader->Finish()));
  return unpacked;
}

}  // namespace

absl::StatusOr<std::optional<v1::Checkpoint>> BestCheckpoint(Client& client, int64_t job,
                                                             const v1::SearcherSpec& searcher) {
  // Higher is better. Among checkpoints without a metric, the latest wins.
  const auto merit = [&](const v1::Checkpoint& checkpoint) {
    const bool judged =
        !searcher.metric().empty() && checkpoint.has_value() && !std::isnan(checkpoint.value());
    const int64_t later = judged ? -1 : 1;
    return std::tuple(judged,
                      !judged                        ? 0
                      : searcher.smaller_is_better() ? -checkpoint.value()
                                                     : checkpoint.value(),
                      later * checkpoint.attempt_id(), later * checkpoint.report_offset());
  };
  v1::ListCheckpointsRequest request;
  request.set_reference(Reference(JobId{job}).ToString());
  std::optional<v1::Checkpoint> best;
  RETURN_IF_ERROR(client.ForEachPage(&Client::Stub::ListCheckpoints, request,
                                     [&](const v1::ListCheckpointsResponse& page) {
                                       for (const v1::Checkpoint& checkpoint : page.checkpoints()) {
                                         if (!best || merit(checkpoint) > merit(*best))
                                           best = checkpoint;
                                       }
                                     }));
  return best;
}

Outcome DownloadCheckpoint(const Globals& globals, const std::string& which, std::string folder) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const std::string id, ChooseCheckpoint(*client, which));
  if (folder.empty()) folder = id;
  std::error_code error;
  if (Exists(folder) && !(fs::is_directory(folder, error) && fs::is_empty(folder, error))) {
    return absl::AlreadyExistsError(folder + " exists, and is not an empty folder");
  }
  // The folder appears only when it is complete.
  const fs::path target = (fs::absolute(folder) / "").lexically_normal().parent_path();
  const fs::path draft = target.native() + ".part-" + RandomHex(4);
  const absl::Cleanup tidy = [&] { RemoveTree(draft).IgnoreError(); };
  RETURN_IF_ERROR(
      client->Retry(/*streaming=*/true, [&](Client::Stub& stub, grpc::ClientContext& context) {
        return DownloadInto(stub, context, id, draft);
      }));
  if (rename(draft.c_str(), target.c_str()) != 0) return ErrnoError("cannot create ", folder);
  std::cout << folder << '\n';
  return 0;
}

}  // namespace drover::cli
