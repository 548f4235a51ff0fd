#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/client/client.h"
#include "cli/commands/commands.h"
#include "cli/output/table.h"
#include "common/model/reference.h"
#include "common/os/file_tree.h"

// Steps that several commands have in common.
namespace drover::cli {

struct UploadedContext {
  // `request` is a JobSpec or an ApplyRequest.
  template <typename Request>
  void AddTo(Request& request) const {
    request.set_context_digest(digest);
    if (provenance) *request.mutable_provenance() = *provenance;
  }

  std::string digest;
  std::optional<v1::Provenance> provenance;
};
// submit.cc. Uploads `folder` as a context, unless it is empty. `command` is only used to warn of
// files that it names and that are left out.
absl::StatusOr<UploadedContext> UploadContext(Client& client, const std::string& folder,
                                              const std::string& command);
// run.cc. Warns if the command names a file that is here, and there is no context to send it in.
void WarnOfMissingContext(const RunOptions& options);
// submit.cc. Submits `content` as if it had been read from `options.file`.
Outcome ApplyText(const Globals& globals, const ApplyOptions& options, std::string content);
void PrintReferences(const Globals& globals, const v1::SubmitResponse& response);

// run.cc. Builds the job spec that the flags describe.
absl::StatusOr<v1::JobSpec> SpecOf(const RunOptions& options);
// Uploads the context, submits the request and, unless detached, follows its jobs as `run` does.
Outcome SubmitAndFollow(const Globals& globals, const RunOptions& options,
                        const std::shared_ptr<Client>& client, v1::SubmitJobRequest request);

// list.cc. The result lacks the owner that `mine` stands for.
absl::StatusOr<v1::Filter> FilterOf(const FilterOptions& options);
absl::Status FillInCaller(Client& client, const FilterOptions& options, v1::Filter& filter);

// logs.cc. Prints a job's log. With several tasks, each line begins with its task's rank.
absl::Status PrintLogs(Client& client, JobId job, const LogsOptions& options);

// simulate.cc. Writes `content` to `path`, which may be a pipe or a device.
absl::Status WriteOutputFile(const std::string& path, absl::string_view content);

// wait.cc. Waits until all references have finished. Returns 0 if all completed, 124 on a timeout,
// and otherwise 1.
Outcome Await(Client& client, const WaitOptions& options);

// checkpoints.cc. Returns the experiment's stored checkpoint with the best value, if any has a
// value.
absl::StatusOr<std::optional<v1::Checkpoint>> BestCheckpoint(
    Client& client, const v1::GetExperimentResponse& found);

// files.cc. Reads a call's stream as a tar archive.
absl::Status ReceiveTar(grpc::ClientContext& context, grpc::ClientReader<v1::Chunk>& reader,
                        TreeSink& sink);

// Fills a new or empty folder, which appears only when it is complete.
absl::Status DownloadToNewFolder(Client& client, const std::string& folder,
                                 const std::function<std::unique_ptr<grpc::ClientReader<v1::Chunk>>(
                                     Client::Stub&, grpc::ClientContext&)>& open);

// show.cc. Adds rows about the experiment's best trial and checkpoint to `table`.
absl::Status DescribeBestTrial(Client& client, const v1::GetExperimentResponse& found,
                               Table& table);
// Prints the spec of a job that has not been created, for a dry run.
void PrintSpec(const v1::JobSpec& spec);
// Such as "3f2a9c1e4b7d on main, with uncommitted changes".
std::string DescribeProvenance(const v1::Provenance& provenance);
// Such as "12 of 32 trials finished (7 stopped early, 1 failed)".
std::string DescribeProgress(const v1::Experiment& experiment);

// objects.cc
Outcome ShowObject(const Globals& globals, Client& client, const std::string& key);
std::vector<std::string> ObjectRow(const v1::Object& object);
// Resolves a job's name, such as "tfjob/mnist", to its reference. Any other valid text is returned
// unchanged.
absl::StatusOr<std::string> ResolveName(Client& client, const std::string& text);
// Replaces each array's reference, such as "array/12", with those of its jobs.
absl::StatusOr<std::vector<std::string>> ExpandArrays(Client& client,
                                                      const std::vector<std::string>& texts);
// Replaces the names among the values of --after with the references of their jobs.
absl::Status ResolveDependencies(Client& client,
                                 google::protobuf::RepeatedPtrField<std::string>& after);
// As CheckReference, and also takes an array's reference.
absl::Status CheckReferenceOrArray(const std::string& text);
// Fails unless `text` is a reference or an object's key.
absl::Status CheckReference(const std::string& text);

// A job or an experiment, with a client for its cluster.
struct Target {
  Reference reference;
  std::unique_ptr<Client> client;
};
// Checks `text` first, so that a bad argument is reported even without a master, and then resolves
// it.
absl::StatusOr<Target> FindTarget(const Globals& globals, const std::string& text);
// attach.cc. Like FindTarget, but the result is a job. An experiment with one trial stands for that
// trial.
absl::StatusOr<Target> FindJob(const Globals& globals, const std::string& text);

v1::ConstraintKind KindOf(const ConstraintFlag& flag);

}  // namespace drover::cli
