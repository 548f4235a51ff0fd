#include "master/service/documents.h"

#include "common/digest.h"
#include "common/object_key.h"
#include "common/text.h"
#include "master/formats/documents.h"
#include "master/formats/job_spec.h"
#include "master/service/admission.h"

namespace drover::service {
namespace {

class DocumentAdmitter {
 public:
  DocumentAdmitter(const Parts& parts, const v1::ApplyRequest& request,
                   core::Submission& submission)
      : parts_(parts), request_(request), submission_(submission) {
    v1::ApplyRequest flags = request;
    flags.clear_file_name();
    flags.clear_content();
    flags.clear_idempotency_key();
    flags.clear_dry_run();
    flags.clear_workspace();
    flags_digest_ = DigestOf(flags);
  }

  absl::Status operator()(formats::ExperimentDraft& draft) {
    AddFlags(*draft.spec.mutable_trial());
    if (request_.dry_run()) {
      // Looking for a warm start's checkpoint pins it.
      draft.source_trial.reset();
      draft.source_checkpoint.clear();
    }
    ASSIGN_OR_RETURN(
        v1::ExperimentSpec spec,
        AdmitExperiment(parts_.config, parts_.database, std::move(draft), submission_.warnings));
    submission_.items.emplace_back(std::move(spec));
    return absl::OkStatus();
  }

  absl::Status operator()(v1::JobSpec& spec) {
    RETURN_IF_ERROR(AdmitManifest(spec));
    RETURN_IF_ERROR(parts_.vault.Seal(spec));
    submission_.items.emplace_back(core::Submission::Jobs{std::move(spec)});
    return absl::OkStatus();
  }

  absl::Status operator()(v1::Object& object) {
    if (object.has_cron() && !request_.after().empty())
      return Invalid("a cron cannot wait for other work");
    if (object.has_cron()) RETURN_IF_ERROR(AdmitManifest(*object.mutable_cron()->mutable_job()));
    RETURN_IF_ERROR(parts_.vault.Seal(object));
    submission_.items.emplace_back(std::move(object));
    return absl::OkStatus();
  }

  absl::Status operator()(v1::SetQueueRequest& queue) {
    if (queue.pool().empty()) queue.set_pool(parts_.config.compute_pool);
    submission_.items.emplace_back(std::move(queue));
    return absl::OkStatus();
  }

 private:
  void AddFlags(v1::JobSpec& spec) const {
    spec.set_context_digest(request_.context_digest());
    formats::AddScheduling(request_, spec);
  }

  absl::Status AdmitManifest(v1::JobSpec& spec) const {
    AddFlags(spec);
    // Queues are in the compute pool unless they say otherwise, so their jobs are too.
    if (spec.pool().empty() && !spec.queue().empty()) spec.set_pool(parts_.config.compute_pool);
    // The same file with other flags, or another context, is another job.
    absl::StrAppend(spec.mutable_origin()->mutable_revision(), flags_digest_);
    absl::StrAppend(spec.mutable_origin()->mutable_identity(), flags_digest_);
    return AdmitJob(parts_.config, spec, submission_.warnings);
  }

  const Parts& parts_;
  const v1::ApplyRequest& request_;
  core::Submission& submission_;
  std::string flags_digest_;
};

}  // namespace

absl::Status AddDocuments(const Parts& parts, const v1::ApplyRequest& request,
                          core::Submission& submission) {
  if (!request.workspace().empty() && !IsDnsLabel(request.workspace()))
    return Invalid("workspace: ", Quote(request.workspace()), " is not a namespace's name");
  absl::Status reached;
  const auto find_runtime = [&](const std::string& key) -> std::optional<Json> {
    const absl::StatusOr<v1::Object> found =
        parts.engine.Call<v1::Object>([key](core::Core& core) { return core.Object(key); });
    if (!absl::IsNotFound(found.status())) reached.Update(found.status());
    return found.ok() ? Json::parse(found->runtime_json()) : Json();
  };
  Diagnostics diagnostics;
  const std::string name =
      request.file_name().empty() ? "file" : request.file_name().substr(0, 500);
  std::vector<formats::Document> documents = formats::ReadDocuments(
      request.content(), ToText(name), diagnostics, {request.workspace(), find_runtime});
  RETURN_IF_ERROR(reached);
  RETURN_IF_ERROR(diagnostics.status());
  submission.warnings = diagnostics.warnings();
  DocumentAdmitter admitter(parts, request, submission);
  for (formats::Document& document : documents) {
    if (const absl::Status admitted = std::visit(admitter, document.content); !admitted.ok())
      return {admitted.code(), absl::StrCat(document.origin, ": ", admitted.message())};
  }
  return absl::OkStatus();
}

}  // namespace drover::service
