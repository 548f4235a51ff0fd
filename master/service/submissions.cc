#include <absl/cleanup/cleanup.h>

#include <set>

#include "common/limits.h"
#include "common/quantity.h"
#include "common/text.h"
#include "master/formats/documents.h"
#include "master/formats/job_spec.h"
#include "master/service/admission.h"
#include "master/service/service.h"
#include "master/store/contexts.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

// An upload is held in memory, to be checked before any of it is stored.
constexpr int kMostUploads = 8;
// A plain tar archive is larger than its content, by up to 1 KiB for each entry.
constexpr size_t kMostUploadBytes = limits::kContextBytes + limits::kContextEntries * limits::kKiB;

absl::Status CheckContext(store::Database& database, const std::string& digest) {
  return digest.empty() ? absl::OkStatus() : store::FindContext(database, digest).status();
}

}  // namespace

absl::StatusOr<v1::UploadContextResponse> Service::UploadContext(const Caller& /*caller*/,
                                                                 const ByteSource& source) {
  const absl::Cleanup done = [this] { --uploads_; };
  if (++uploads_ > kMostUploads) {
    return absl::UnavailableError("too many contexts are being uploaded; try again shortly");
  }
  std::string archive;
  while (true) {
    ASSIGN_OR_RETURN(const absl::string_view piece, source());
    if (piece.empty()) break;
    absl::StrAppend(&archive, piece);
    if (archive.size() > kMostUploadBytes) {
      return Invalid("context: larger than the limit of ", FormatBytes(limits::kContextBytes));
    }
  }
  if (const absl::Status checked = CheckArchive(archive, ContextLimits()); !checked.ok()) {
    return Invalid("context: ", checked.message());
  }
  v1::UploadContextResponse response;
  ASSIGN_OR_RETURN(*response.mutable_digest(), store::WriteContext(parts_.database, archive));
  return response;
}

absl::StatusOr<v1::SubmitResponse> Service::SubmitJob(const Caller& caller,
                                                      const v1::SubmitJobRequest& request) {
  return SubmitOnce(caller, request.idempotency_key(), [&](core::Submission& submission) {
    core::Submission::Jobs jobs = {request.spec(), request.array_size()};
    RETURN_IF_ERROR(AdmitJob(parts_.config, jobs.spec, submission.warnings));
    int64_t tasks = 0;
    for (const v1::Role& role : jobs.spec.roles()) tasks += role.replicas();
    if (jobs.array_size < 0 || jobs.array_size * tasks > limits::kArraySize) {
      return Invalid("array_size: an array may have from 1 to ", limits::kArraySize,
                     " tasks in all");
    }
    if (int64_t{jobs.array_size} * jobs.spec.after_size() > int64_t{limits::kLiveJobs}) {
      return Invalid(
          "after: too many for an array of this size; have it wait for one job that waits for "
          "them");
    }
    submission.items.emplace_back(std::move(jobs));
    return CheckContext(parts_.database, request.spec().context_digest());
  });
}

absl::StatusOr<v1::SubmitResponse> Service::Apply(const Caller& caller,
                                                  const v1::ApplyRequest& request) {
  return SubmitOnce(caller, request.idempotency_key(), [&](core::Submission& submission) {
    Diagnostics diagnostics;
    const std::string name =
        request.file_name().empty() ? "file" : request.file_name().substr(0, 500);
    std::vector<formats::ExperimentDraft> drafts =
        formats::ReadDocuments(request.content(), ToText(name), diagnostics);
    RETURN_IF_ERROR(diagnostics.status());
    RETURN_IF_ERROR(CheckContext(parts_.database, request.context_digest()));
    submission.warnings = diagnostics.warnings();
    for (formats::ExperimentDraft& draft : drafts) {
      const std::string origin = draft.origin;
      draft.spec.mutable_trial()->set_context_digest(request.context_digest());
      formats::AddScheduling(request, *draft.spec.mutable_trial());
      absl::StatusOr<v1::ExperimentSpec> spec =
          AdmitExperiment(parts_.config, parts_.database, std::move(draft), submission.warnings);
      if (!spec.ok()) {
        return absl::Status(spec.status().code(),
                            absl::StrCat(origin, ": ", spec.status().message()));
      }
      submission.items.emplace_back(*std::move(spec));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::SubmitResponse> Service::SubmitOnce(
    const Caller& caller, const std::string& key,
    const std::function<absl::Status(core::Submission&)>& fill) {
  if (key.size() > 256 || !IsText(key))
    return Invalid("idempotency_key: must be text of up to 256 bytes");
  // Held until the outcome is committed, also if this call gives up first. So a repeat either
  // finds the key here, or finds its receipt in the database.
  std::shared_ptr<void> claim;
  if (!key.empty()) {
    const std::pair name(caller.name, key);
    if (const std::lock_guard lock(mutex_); !submitting_.insert(name).second) {
      return absl::UnavailableError("a submission with this key is under way; try again shortly");
    }
    claim.reset(this, [name](Service* service) {
      const std::lock_guard lock(service->mutex_);
      service->submitting_.erase(name);
    });
    ASSIGN_OR_RETURN(std::optional<v1::SubmitResponse> receipt,
                     store::ReadReceipt(parts_.database, caller.name, key));
    if (receipt) return *std::move(receipt);
  }
  // Each further round means that something it waits for has finished meanwhile.
  while (true) {
    core::Submission submission = {.owner = caller.name, .idempotency_key = key};
    RETURN_IF_ERROR(fill(submission));
    RETURN_IF_ERROR(FindFinished(submission));
    absl::StatusOr<v1::SubmitResponse> response = parts_.engine.Call<v1::SubmitResponse>(
        [claim, submission = std::move(submission)](core::Core& core) mutable {
          return core.Submit(std::move(submission));
        });
    if (!absl::IsAborted(response.status())) return response;
  }
}

absl::Status Service::FindFinished(core::Submission& submission) {
  std::set<Reference> asked;
  for (const core::Submission::Item& item : submission.items) {
    const auto* jobs = std::get_if<core::Submission::Jobs>(&item);
    for (const std::string& text :
         (jobs != nullptr ? jobs->spec : std::get<v1::ExperimentSpec>(item).trial()).after()) {
      ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
      if (!asked.insert(reference).second) continue;
      ASSIGN_OR_RETURN(const Standing standing, StandingOf(reference));
      if (IsFinished(standing.phase)) submission.finished[reference] = standing.phase;
    }
  }
  return absl::OkStatus();
}

}  // namespace drover::service
