#include "master/service/file_service.h"

#include <absl/algorithm/container.h>

#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/pod.h"
#include "common/model/storage_layout.h"
#include "common/os/archive.h"
#include "master/service/job_tree.h"
#include "master/service/pushed_feed.h"
#include "master/store/checkpoints.h"
#include "master/store/contexts.h"

namespace drover::service {
namespace {

v1::FileInfo InfoOf(const TreeEntry& entry) {
  v1::FileInfo info;
  info.set_path(ToText(entry.path));
  info.set_type(entry.is_file() ? "file" : entry.is_folder() ? "folder" : "link");
  info.set_size(entry.size);
  *info.mutable_modify_time() = ToProto(entry.modified);
  info.set_target(ToText(entry.target));
  return info;
}

google::protobuf::Duration AgeLimitOf(const v1::DownloadEventsRequest& request) {
  constexpr int64_t kCentury = int64_t{100} * 365 * 24 * 3600;
  return ToProto(absl::Seconds(request.has_within_seconds()
                                   ? std::clamp<int64_t>(request.within_seconds(), 0, kCentury)
                                   : kCentury));
}

}  // namespace

FileService::FileService(Router& router, std::string cluster_id, store::Database& database,
                         const backends::CommandDispatcher& dispatcher,
                         authz::CallLimits& call_limits, background::JobDeleter& deleter)
    : cluster_id_(std::move(cluster_id)),
      database_(database),
      dispatcher_(dispatcher),
      call_limits_(call_limits),
      deleter_(deleter) {
  router.Add(*this, &FileService::ListFiles);
  router.Add(*this, &FileService::DownloadFiles);
  router.Add(*this, &FileService::DownloadContext);
  router.Add(*this, &FileService::DownloadEvents);
  router.Add(*this, &FileService::DeleteEvents);
}

telemetry::FeedOr<v1::ListFilesResponse> FileService::ListFiles(const Caller& caller,
                                                                const v1::ListFilesRequest& request,
                                                                const telemetry::Wake& wake) {
  ASSIGN_OR_RETURN(JobTree opened, JobTree::Open(database_, dispatcher_, cluster_id_, caller,
                                                 request.reference(), request.path()));
  const auto list = [tree = std::move(opened),
                     recursive = request.recursive()](const auto& push) mutable {
    v1::ListFilesResponse page;
    TreeFilter lister([&](const TreeEntry& entry) -> absl::StatusOr<bool> {
      if (!entry.is_folder() || entry.path != tree.path()) *page.add_files() = InfoOf(entry);
      if (page.files_size() == 1000) RETURN_IF_ERROR(push(std::exchange(page, {})));
      return false;
    });
    RETURN_IF_ERROR(tree.Walk(!recursive, /*with_content=*/false, lister));
    page.mutable_warnings()->Add(tree.warnings().begin(), tree.warnings().end());
    return push(std::move(page));
  };
  return PushedFeed<v1::ListFilesResponse>::Begin(call_limits_, caller, wake, list);
}

telemetry::FeedOr<v1::Chunk> FileService::DownloadFiles(const Caller& caller,
                                                        const v1::DownloadFilesRequest& request,
                                                        const telemetry::Wake& wake) {
  ASSIGN_OR_RETURN(JobTree opened, JobTree::Open(database_, dispatcher_, cluster_id_, caller,
                                                 request.reference(), request.path()));
  return BeginDownload(
      call_limits_, caller, wake, [tree = std::move(opened)](const ByteSink& sink) mutable {
        RETURN_IF_ERROR(WriteTar(
            [&](TreeSink& tar) { return tree.Walk(/*shallow=*/false, /*with_content=*/true, tar); },
            sink));
        return tree.warnings().empty() ? absl::OkStatus()
                                       : absl::FailedPreconditionError(tree.warnings().front());
      });
}

telemetry::FeedOr<v1::Chunk> FileService::DownloadContext(const Caller& caller,
                                                          const v1::DownloadContextRequest& request,
                                                          const telemetry::Wake& wake) {
  ASSIGN_OR_RETURN(const Reference owner, Reference::Parse(request.reference()));
  std::string digest;
  if (owner.is_job()) {
    ASSIGN_OR_RETURN(const auto found, store::ReadJob(database_, JobId{owner.id}));
    digest = found.spec().context_digest();
  } else {
    ASSIGN_OR_RETURN(const auto found, store::ReadExperiment(database_, ExperimentId{owner.id}));
    digest = found.spec().trial().context_digest();
  }
  if (digest.empty()) return absl::FailedPreconditionError(owner.ToString() + " has no context");
  return BeginDownload(call_limits_, caller, wake, [this, digest](const ByteSink& sink) {
    return store::ReadContext(database_, digest, sink);
  });
}

telemetry::FeedOr<v1::Chunk> FileService::DownloadEvents(const Caller& caller,
                                                         const v1::DownloadEventsRequest& request,
                                                         const telemetry::Wake& wake) {
  ASSIGN_OR_RETURN(const v1::GetJobResponse found,
                   store::ReadJob(database_, JobId{request.job_id()}));
  if (request.attempt_id() == 0) return DownloadEventFiles(caller, request, wake);
  const auto attempt = absl::c_find_if(found.attempts(), [&](const v1::Attempt& candidate) {
    return candidate.id() == request.attempt_id();
  });
  if (attempt == found.attempts().end())
    return absl::NotFoundError(absl::StrCat("the job has no attempt ", request.attempt_id()));
  v1::StorageRequest storage_request;
  *storage_request.mutable_within() = AgeLimitOf(request);
  v1::CheckpointLocation& folder = *storage_request.mutable_checkpoint();
  folder.set_host_path(found.spec().checkpoint_storage().host_path());
  folder.set_folder(ClusterFolder(cluster_id_) + "/" +
                    CheckpointsName(request.job_id(), attempt->id()));
  folder.set_name("tensorboard");
  if (const std::optional<v1::UnixUser> user = UserOf(found.spec().roles(0).container()))
    *folder.mutable_user() = *user;
  return BeginDownload(call_limits_, caller, wake,
                       [this, storage_request, agent = attempt->agent()](const ByteSink& sink) {
                         return storage_request.checkpoint().host_path().empty()
                                    ? absl::OkStatus()
                                    : dispatcher_.CallStorageNear(agent, storage_request, sink);
                       });
}

absl::StatusOr<v1::Done> FileService::DeleteEvents(const Caller& caller,
                                                   const v1::DeleteEventsRequest& request) {
  ASSIGN_OR_RETURN(const Reference work, Reference::Parse(request.reference()));
  RETURN_IF_ERROR(deleter_.DeleteEvents(work, caller.audit));
  return v1::Done();
}

telemetry::FeedOr<v1::Chunk> FileService::DownloadEventFiles(
    const Caller& caller, const v1::DownloadEventsRequest& request, const telemetry::Wake& wake) {
  // A TensorBoard's task reads what its owner may, unless others may open it.
  Caller reader = caller;
  if (caller.job) {
    ASSIGN_OR_RETURN(const auto own, store::ReadJob(database_, *caller.job));
    if (own.spec().interactive().reads_working_directories()) reader.name = own.job().owner();
  }
  ASSIGN_OR_RETURN(JobTree opened,
                   JobTree::Open(database_, dispatcher_, cluster_id_, reader,
                                 Reference(JobId{request.job_id()}).ToString(), ""));
  opened.KeepOnlyEventFiles(AgeLimitOf(request));
  return BeginDownload(
      call_limits_, caller, wake, [tree = std::move(opened)](const ByteSink& sink) mutable {
        return WriteTar(
            [&](TreeSink& tar) { return tree.Walk(/*shallow=*/false, /*with_content=*/true, tar); },
            sink);
      });
}

}  // namespace drover::service
