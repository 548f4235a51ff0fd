// drover checkpoint.

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <cmath>
#include <cstdio>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands/shared.h"
#include "common/base/digest.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/archive.h"
#include "master/searcher/retention.h"

namespace drover::cli {
namespace {

// Returns the first checkpoint with the highest `score`. Checkpoints whose score is nullopt are
// skipped.
template <typename Score>
absl::StatusOr<std::optional<v1::Checkpoint>> FindCheckpoint(Client& client, Reference owner,
                                                             Score score) {
  v1::ListCheckpointsRequest request;
  request.set_reference(owner.ToString());
  std::optional<v1::Checkpoint> best;
  RETURN_IF_ERROR(client.ForEachPage(
      &Client::Stub::ListCheckpoints, request, [&](const v1::ListCheckpointsResponse& page) {
        for (const v1::Checkpoint& checkpoint : page.checkpoints()) {
          if (score(checkpoint) && (!best || score(checkpoint) > score(*best))) best = checkpoint;
        }
      }));
  return best;
}

absl::StatusOr<std::string> ChooseCheckpoint(Client& client, const std::string& which) {
  if (!absl::StrContains(which, '/')) return ToText(which);
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(which));
  if (reference.is_job()) {
    ASSIGN_OR_RETURN(const auto latest,
                     FindCheckpoint(client, reference, [](const v1::Checkpoint& checkpoint) {
                       return std::optional(searcher::OrderOf(checkpoint));
                     }));
    if (latest) return latest->location().id();
    return absl::NotFoundError(which + " has no stored checkpoint");
  }
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, client.GetExperiment(reference.id));
  ASSIGN_OR_RETURN(const std::optional<v1::Checkpoint> best, BestCheckpoint(client, found));
  if (best) return best->location().id();
  return absl::NotFoundError(absl::StrCat(
      which, " has no stored checkpoint with a value of ", Quote(found.experiment().metric()),
      ", so none is the best; see drover list checkpoints ", which));
}

}  // namespace

absl::StatusOr<std::optional<v1::Checkpoint>> BestCheckpoint(
    Client& client, const v1::GetExperimentResponse& found) {
  const double sign = found.spec().searcher().smaller_is_better() ? -1 : 1;
  return FindCheckpoint(client, ExperimentId{found.experiment().id()},
                        [&](const v1::Checkpoint& checkpoint) {
                          return checkpoint.has_value() && !std::isnan(checkpoint.value())
                                     ? std::optional(sign * checkpoint.value())
                                     : std::nullopt;
                        });
}

Outcome ControlCheckpoints(const Globals& globals, const std::string& verb,
                           const std::vector<std::string>& ids) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  for (const std::string& id : ids) {
    v1::ControlCheckpointRequest request;
    request.set_id(ToText(id));
    verb == "delete" ? request.set_remove(true) : request.set_pin(verb == "pin");
    RETURN_IF_ERROR(client->Call(&Client::Stub::ControlCheckpoint, request).status());
  }
  return 0;
}

Outcome PruneCheckpoints(const Globals& globals, const std::vector<std::string>& ids,
                         const std::vector<std::string>& globs) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  v1::PruneCheckpointRequest request;
  for (const std::string& glob : globs) request.add_globs(ToText(glob));
  for (const std::string& id : ids) {
    request.set_id(ToText(id));
    ASSIGN_OR_RETURN(const v1::PruneCheckpointResponse left,
                     client->Call(&Client::Stub::PruneCheckpoint, request));
    int64_t files = 0;
    int64_t bytes = 0;
    for (const v1::FileInfo& file : left.files()) {
      files += file.type() == "folder" ? 0 : 1;
      bytes += file.size();
    }
    std::cout << request.id() << ": " << Count(files, "file") << " left, " << FormatBytes(bytes)
              << '\n';
  }
  return 0;
}

Outcome DownloadCheckpoint(const Globals& globals, const std::string& which, std::string folder) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const std::string id, ChooseCheckpoint(*client, which));
  if (folder.empty()) folder = id;
  v1::DownloadCheckpointRequest request;
  request.set_id(id);
  RETURN_IF_ERROR(
      DownloadToNewFolder(*client, folder, [&](Client::Stub& stub, grpc::ClientContext& context) {
        return stub.DownloadCheckpoint(&context, request);
      }));
  std::cout << folder << '\n';
  return 0;
}

}  // namespace drover::cli
