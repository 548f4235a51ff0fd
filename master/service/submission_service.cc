#include "master/service/submission_service.h"

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "master/admission/documents.h"
#include "master/admission/interactive.h"
#include "master/admission/pipeline.h"
#include "master/admission/rerun.h"
#include "master/formats/specs/job_spec.h"
#include "master/store/contexts.h"

namespace drover::service {
namespace {

// A plain tar archive is larger than its content, by up to 1 KiB for each entry.
constexpr size_t kMaxUploadBytes = limits::kContextBytes + limits::kContextEntries * limits::kKiB;

}  // namespace

SubmissionService::SubmissionService(Router& router, const Reloadable<config::MasterConfig>& config,
                                     store::Database& database, store::ContextPins& pins,
                                     engine::Engine& engine, engine::SubmissionQueue& submissions,
                                     const authz::Authorizer& authorizer,
                                     authz::StorageQuota& quota,
                                     const admission::Pipeline& pipeline)
    : config_(config),
      database_(database),
      pins_(pins),
      engine_(engine),
      submissions_(submissions),
      authorizer_(authorizer),
      quota_(quota),
      pipeline_(pipeline) {
  router.Add(*this, &SubmissionService::Apply);
  router.Add(*this, &SubmissionService::Launch);
  router.Add(*this, &SubmissionService::UploadContext);
  router.Add(*this, &SubmissionService::SubmitJob);
}

absl::StatusOr<v1::UploadContextResponse> SubmissionService::UploadContext(
    const Caller& caller, const ByteSource& source) {
  std::string archive;
  while (true) {
    ASSIGN_OR_RETURN(const absl::string_view piece, source());
    if (piece.empty()) break;
    absl::StrAppend(&archive, piece);
    if (archive.size() > kMaxUploadBytes) {
      return Invalid("context: larger than the limit of ", FormatBytes(limits::kContextBytes));
    }
  }
  if (const absl::Status checked = CheckArchive(archive, ContextLimits()); !checked.ok()) {
    return Invalid("context: ", checked.message());
  }
  v1::UploadContextResponse response;
  response.set_digest(Sha256(archive));
  const std::shared_ptr<void> pin = pins_.Pin(response.digest());
  ASSIGN_OR_RETURN(store::Uploaders uploaders,
                   store::ReadUploaders(database_, {response.digest()}));
  if (!uploaders[response.digest()].contains(caller.name))
    RETURN_IF_ERROR(quota_.Reserve(caller.name, std::ssize(archive)));
  RETURN_IF_ERROR(
      store::WriteContext(database_, response.digest(), archive, caller.name, caller.audit));
  return response;
}

void SubmissionService::SubmitJob(const Caller& caller, const v1::SubmitJobRequest& request,
                                  engine::SubmissionQueue::Reply reply) {
  const auto admit = [&](core::Submission& submission) -> absl::Status {
    if (request.spec().has_interactive()) return Invalid("interactive: is for Launch");

    ASSIGN_OR_RETURN(core::Submission::Jobs jobs,
                     request.has_rerun()
                         ? admission::TranslateRerun(*config_.Get(), authorizer_, database_, caller,
                                                     request, submission.warnings)
                         : (core::Submission::Jobs{request.spec(), request.array_size()}));
    if (jobs.spec.array_limit() > 0 && jobs.array_size == 0)
      return Invalid("array_limit: is only for an array");
    RETURN_IF_ERROR(AddJobs(caller, std::move(jobs), submission, request.has_rerun()));
    return quota_.TryReserve(caller.name, static_cast<int64_t>(request.ByteSizeLong()));
  };
  Submit(caller, request.idempotency_key(), /*dry_run=*/false, admit, std::move(reply));
}

void SubmissionService::Apply(const Caller& caller, const v1::ApplyRequest& request,
                              engine::SubmissionQueue::Reply reply) {
  const auto admit = [&](core::Submission& submission) -> absl::Status {
    RETURN_IF_ERROR(
        admission::AddDocuments(pipeline_, *config_.Get(), engine_, caller, request, submission));
    return request.dry_run() ? absl::OkStatus()
                             : quota_.Reserve(caller.name, std::ssize(request.content()));
  };
  Submit(caller, request.idempotency_key(), request.dry_run(), admit, std::move(reply));
}

void SubmissionService::Launch(const Caller& caller, const v1::LaunchRequest& request,
                               engine::SubmissionQueue::Reply reply) {
  const auto admit = [&](core::Submission& submission) -> absl::Status {
    v1::JobSpec spec = request.spec();
    RETURN_IF_ERROR(
        admission::TranslateInteractive(*config_.Get(), authorizer_, database_, caller, spec));
    RETURN_IF_ERROR(AddJobs(caller, {std::move(spec)}, submission));
    return request.dry_run()
               ? absl::OkStatus()
               : quota_.Reserve(caller.name, static_cast<int64_t>(request.ByteSizeLong()));
  };
  Submit(caller, request.idempotency_key(), request.dry_run(), admit, std::move(reply));
}

void SubmissionService::Submit(const Caller& caller, const std::string& idempotency_key,
                               bool dry_run,
                               absl::FunctionRef<absl::Status(core::Submission&)> admit,
                               engine::SubmissionQueue::Reply reply) {
  if (!dry_run && (idempotency_key.size() > 256 || !IsText(idempotency_key)))
    return reply(Invalid("idempotency_key: must be text of up to 256 bytes"));
  const bool admin = caller.rights->admin();
  core::Submission submission = {
      .owner = caller.name,
      .idempotency_key = dry_run ? "" : idempotency_key,
      .dry_run = dry_run,
      .own_only = caller.rights->own_only,
      .any_context = admin,
      .max_unfinished_jobs = admin ? 0 : config_->At("/user_limits/unfinished_jobs").get<size_t>(),
      .audit = caller.audit->entry};
  // A refused submission is queued too, since its idempotency key may already have a stored
  // response.
  absl::Status admitted = admit(submission);
  submissions_.Submit(std::move(submission), std::move(admitted), std::move(reply));
}

absl::Status SubmissionService::AddJobs(const auth::Caller& caller, core::Submission::Jobs jobs,
                                        core::Submission& submission, bool is_rerun) {
  if (jobs.spec.has_origin() || jobs.spec.has_network() || !jobs.spec.uses().empty())
    return Invalid("origin, network and uses are the master's to set");
  if (jobs.spec.unmanaged()) return Invalid("unmanaged: is for experiments, through Apply");
  RETURN_IF_ERROR(pipeline_.Admit(
      {.caller = caller, .job = jobs.spec, .warnings = submission.warnings, .is_rerun = is_rerun}));
  int64_t tasks = 0;
  for (const v1::Role& role : jobs.spec.roles()) tasks += role.replicas();
  if (jobs.array_size < 0 || jobs.array_size * tasks > limits::kArraySize) {
    return Invalid("array_size: an array may have from 1 to ", limits::kArraySize, " tasks in all");
  }
  if (int64_t{jobs.array_size} * jobs.spec.after_size() > int64_t{limits::kLiveJobs}) {
    return Invalid(
        "after: too many for an array of this size; have it wait for one job that waits for them");
  }
  submission.items.emplace_back(std::move(jobs));
  return absl::OkStatus();
}

}  // namespace drover::service
