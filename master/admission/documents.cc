#include "master/admission/documents.h"

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/admission/pipeline.h"
#include "master/authz/rules.h"
#include "master/formats/documents.h"
#include "master/formats/kubernetes/default_runtimes.h"
#include "master/formats/specs/job_spec.h"

namespace drover::admission {
namespace {

class DocumentAdmitter {
 public:
  DocumentAdmitter(const Pipeline& pipeline, const config::MasterConfig& config,
                   const auth::Caller& caller, const v1::ApplyRequest& request,
                   core::Submission& submission)
      : pipeline_(pipeline),
        config_(config),
        caller_(caller),
        request_(request),
        submission_(submission) {
    v1::ApplyRequest flags = request;
    flags.clear_file_name();
    flags.clear_content();
    flags.clear_idempotency_key();
    flags.clear_dry_run();
    flags.clear_must_be_new();
    flags.clear_workspace();
    flags.clear_provenance();
    flags_digest_ = DigestOf(flags);
  }

  absl::Status operator()(formats::ExperimentDraft& draft) {
    AddFlags(*draft.spec.mutable_trial());
    draft.spec.set_start_paused(request_.paused());
    if (request_.unmanaged()) formats::MakeUnmanaged(draft);
    RETURN_IF_ERROR(
        pipeline_.Admit({caller_, *draft.spec.mutable_trial(), submission_.warnings, &draft}));
    submission_.items.emplace_back(std::move(draft.spec));
    return absl::OkStatus();
  }

  absl::Status operator()(v1::JobSpec& spec) {
    RETURN_IF_ERROR(TranslateManifest(spec));
    RETURN_IF_ERROR(pipeline_.Admit({caller_, spec, submission_.warnings}));

    submission_.items.emplace_back(core::Submission::Jobs{std::move(spec)});
    return absl::OkStatus();
  }

  absl::Status operator()(v1::Object& object) {
    if (object.has_cron() && !request_.after().empty())
      return Invalid("a cron cannot wait for other work");
    if (object.has_cron())
      RETURN_IF_ERROR(TranslateManifest(*object.mutable_cron()->mutable_job()));
    RETURN_IF_ERROR(pipeline_.Admit(caller_, object, submission_.warnings));
    submission_.items.emplace_back(std::move(object));
    return absl::OkStatus();
  }

  absl::Status operator()(v1::SetQueueRequest& queue) {
    RETURN_IF_ERROR(authz::CheckAdmin(caller_, "apply a queue"));
    if (queue.pool().empty()) queue.set_pool(config_.compute_pool);
    submission_.items.emplace_back(std::move(queue));
    return absl::OkStatus();
  }

 private:
  void AddFlags(v1::JobSpec& spec) const {
    spec.set_context_digest(request_.context_digest());
    formats::AddScheduling(request_, spec);
  }

  absl::Status TranslateManifest(v1::JobSpec& spec) const {
    if (request_.paused() || request_.determined() || request_.unmanaged())
      return Invalid("paused, determined and unmanaged are for experiments");
    AddFlags(spec);
    // Queues default to the compute pool, so a job that names a queue does too.
    if (spec.pool().empty() && !spec.queue().empty()) spec.set_pool(config_.compute_pool);
    // The same file with other flags, or with another context, counts as a different job.
    absl::StrAppend(spec.mutable_origin()->mutable_revision(), flags_digest_);
    absl::StrAppend(spec.mutable_origin()->mutable_identity(), flags_digest_);
    return absl::OkStatus();
  }

  const Pipeline& pipeline_;
  const config::MasterConfig& config_;
  const auth::Caller& caller_;

  const v1::ApplyRequest& request_;
  core::Submission& submission_;
  std::string flags_digest_;
};

}  // namespace

absl::Status AddDocuments(const Pipeline& pipeline, const config::MasterConfig& config,
                          engine::Engine& engine, const auth::Caller& caller,
                          const v1::ApplyRequest& request, core::Submission& submission) {
  const std::string workspace =
      request.workspace().empty() ? DefaultWorkspaceFor(caller) : request.workspace();
  RETURN_IF_ERROR(auth::CheckName("workspace", workspace));
  submission.must_be_new = request.must_be_new();
  absl::Status lookup_status;
  const auto find_runtime = [&](const std::string& key) -> std::optional<Json> {
    if (!authz::MaySeeObject(*caller.rights, key)) return Json();
    const absl::StatusOr<v1::Object> found =
        engine.Call<v1::Object>([key](core::Core& core) { return core.Object(key); });
    if (!absl::IsNotFound(found.status())) lookup_status.Update(found.status());
    return found.ok() ? Json::parse(found->runtime_json())
                      : formats::kubernetes::DefaultRuntimeSpec(key);
  };
  Diagnostics diagnostics;
  const std::string name =
      request.file_name().empty() ? "file" : request.file_name().substr(0, 500);
  const auto apply_policy = [&](Node& file) {
    const Node* named = file.Find("workspace");
    pipeline.ApplyPolicyToFile(
        named != nullptr && !named->text.empty() && named->kind == Node::Kind::kScalar ? named->text
                                                                                       : workspace,
        file, submission.warnings);
  };
  std::vector<formats::Document> documents =
      formats::ReadDocuments(request.content(), ToText(name), diagnostics,
                             {workspace, find_runtime}, request.determined(), apply_policy);
  RETURN_IF_ERROR(lookup_status);
  RETURN_IF_ERROR(diagnostics.status());
  std::ranges::copy(diagnostics.warnings(), std::back_inserter(submission.warnings));
  DocumentAdmitter admitter(pipeline, config, caller, request, submission);
  for (formats::Document& document : documents) {
    if (const absl::Status admitted = std::visit(admitter, document.content); !admitted.ok())
      return {admitted.code(), absl::StrCat(document.origin, ": ", admitted.message())};
  }
  return absl::OkStatus();
}

}  // namespace drover::admission
