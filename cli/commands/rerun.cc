// drover rerun and drover code.

#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/shared.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/config/schema.h"
#include "common/model/hparams.h"

namespace drover::cli {
namespace {

// Returns the spec of a job, of an experiment's trials or of an array's jobs.
absl::StatusOr<v1::JobSpec> FetchSpec(Client& client, const std::string& text) {
  ASSIGN_OR_RETURN(const std::vector<std::string> jobs, ExpandArrays(client, {text}));
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(jobs.front()));
  if (reference.is_job()) {
    ASSIGN_OR_RETURN(const v1::GetJobResponse found, client.GetJob(reference.id));
    return found.spec();
  }
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, client.GetExperiment(reference.id));
  return found.spec().trial();
}

// The flags for slots depend on each other, so those that are not given keep the original's values.
void KeepShape(const v1::Role& original, RunOptions& options) {
  const bool has_nodes = original.one_per_agent();
  if (!options.slots)
    options.slots = original.resources().slots() * (has_nodes ? original.replicas() : 1);
  if (options.nodes != 0 || options.replicas != 1) return;
  (has_nodes ? options.nodes : options.replicas) = original.replicas();
}

// All constraints are one field, but a flag replaces only those of its own kind.
void KeepOtherConstraints(const v1::Role& original, const SchedulingOptions& options,
                          v1::Role& role) {
  std::set<v1::ConstraintKind> replaced;
  for (const ConstraintFlag& flag : kConstraintFlags) {
    if (!options.constraints.at(flag.name).empty()) replaced.insert(KindOf(flag));
  }
  for (const v1::Constraint& constraint : original.placement().constraints()) {
    if (!replaced.contains(constraint.kind()))
      *role.mutable_placement()->add_constraints() = constraint;
  }
}

}  // namespace

Outcome Rerun(const Globals& globals, const RerunOptions& options) {
  RETURN_IF_ERROR(CheckReferenceOrArray(options.reference));
  v1::SubmitJobRequest request;
  v1::Rerun& rerun = *request.mutable_rerun();
  rerun.set_only_failed(options.only_failed);
  rerun.mutable_changed()->Add(options.changed.begin(), options.changed.end());
  nlohmann::json hparams;
  for (const std::string& text : options.params) {
    std::string name;
    std::string value;
    if (!IsText(text) || !RE2::FullMatch(text, "(?s)([^=]+)=(.*)", &name, &value))
      return Invalid("--param: ", Quote(text), " is not NAME=VALUE");
    hparams[name] = ParseHparamValue(value);
  }
  if (!hparams.is_null()) rerun.set_hparams_json(hparams.dump());

  ASSIGN_OR_RETURN(const std::shared_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(*rerun.mutable_reference(), options.reference.starts_with("array/")
                                                   ? options.reference
                                                   : ResolveName(*client, options.reference));
  ASSIGN_OR_RETURN(const v1::JobSpec original, FetchSpec(*client, rerun.reference()));
  RunOptions job = options.job;
  KeepShape(original.roles(0), job);
  ASSIGN_OR_RETURN(*request.mutable_spec(), SpecOf(job));
  KeepOtherConstraints(original.roles(0), job.scheduling,
                       *request.mutable_spec()->mutable_roles(0));
  if (!job.command.empty()) {
    rerun.add_changed("roles.container.command");
    // A name that was only the old command would now mislead.
    if (original.name() ==
        Abridged(absl::StrJoin(UserCommandOf(original.roles(0).container()), " "), 60))
      rerun.add_changed("name");
  }
  return SubmitAndFollow(globals, job, client, std::move(request));
}

Outcome DownloadCode(const Globals& globals, const std::string& reference,
                     const std::string& folder, bool diff) {
  if (diff == !folder.empty()) return Invalid("give a folder to put the code in, or --diff");
  RETURN_IF_ERROR(CheckReferenceOrArray(reference));
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const std::vector<std::string> jobs, ExpandArrays(*client, {reference}));
  v1::DownloadContextRequest request;
  ASSIGN_OR_RETURN(*request.mutable_reference(), ResolveName(*client, jobs.front()));
  ASSIGN_OR_RETURN(const v1::JobSpec spec, FetchSpec(*client, request.reference()));
  if (diff) {
    if (spec.context_digest() == kHidden)
      return absl::PermissionDeniedError("its code is for its owner and admins");
    if (!spec.has_provenance())
      return absl::NotFoundError("its context did not come from a git checkout");
    std::cout << spec.provenance().diff();
    return spec.provenance().diff_truncated()
               ? Outcome(absl::DataLossError(
                     "the diff was too large to keep whole; the context has all of the code"))
               : 0;
  }
  RETURN_IF_ERROR(
      DownloadToNewFolder(*client, folder, [&](Client::Stub& stub, grpc::ClientContext& context) {
        return stub.DownloadContext(&context, request);
      }));
  if (spec.has_provenance())
    std::cerr << "drover: this is " << Printable(DescribeProvenance(spec.provenance())) << '\n';
  std::cout << folder << '\n';
  return 0;
}

}  // namespace drover::cli
