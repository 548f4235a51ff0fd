#include "master/authz/rules.h"

#include <absl/strings/strip.h>

#include <set>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"

namespace drover::authz {
namespace {

using auth::Caller;
using config::Right;

absl::Status CheckWatch(const Authorizer& authorizer, const Caller& caller,
                        const v1::WatchRequest& request) {
  if (request.references_size() > limits::kArraySize)
    return Invalid("references: the limit is ", limits::kArraySize);
  std::vector<Reference> references;
  for (const std::string& text : request.references()) {
    ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
    references.push_back(reference);
  }
  return authorizer.CheckRight(caller, config::kView, references);
}

// Whoever may delete a checkpoint may delete a part of it.
absl::Status CheckPrune(const Authorizer& authorizer, const Caller& caller,
                        const v1::PruneCheckpointRequest& request) {
  v1::ControlCheckpointRequest removal;
  removal.set_id(request.id());
  removal.set_remove(true);
  return authorizer.CheckCheckpointControl(caller, removal);
}

template <typename Request>
absl::Status CheckCurves(const Authorizer& authorizer, const Caller& caller,
                         const Request& request) {
  if (request.job_ids_size() > limits::kCurves)
    return Invalid("job_ids: the limit is ", limits::kCurves);
  std::vector<Reference> jobs;
  for (const int64_t id : request.job_ids()) jobs.emplace_back(JobId{id});
  return authorizer.CheckRight(caller, config::kView, jobs);
}

absl::Status CheckLogs(const Authorizer& authorizer, const Caller& caller,
                       const v1::StreamLogsRequest& request) {
  if (request.more_job_ids_size() >= limits::kLogsPerStream)
    return Invalid("more_job_ids: the limit is ", limits::kLogsPerStream - 1);
  std::vector<Reference> jobs = {JobId{request.job_id()}};
  for (const int64_t id : request.more_job_ids()) jobs.emplace_back(JobId{id});
  return authorizer.CheckRight(caller, config::kView, jobs);
}

absl::Status CheckSetUser(const Caller& caller, const v1::SetUserRequest& request) {
  v1::SetUserRequest rest = request;
  rest.clear_name();
  rest.clear_display_name();
  rest.clear_password();
  rest.clear_old_password();
  rest.clear_prehashed();
  if (request.name() == caller.name && rest.ByteSizeLong() == 0) return absl::OkStatus();
  return CheckAdmin(caller, "change users, beyond one's own password and display name");
}

absl::Status CheckCreateToken(const Caller& caller, const v1::CreateTokenRequest& request) {
  if (request.join() || (!request.user().empty() && request.user() != caller.name))
    return CheckAdmin(caller, "make tokens for others");
  return CheckRightIn(caller, config::kCreateTokens, "");
}

// A role or a webhook without a workspace applies to the whole cluster, and so needs an admin.
absl::Status CheckManager(const Caller& caller, const std::string& workspace) {
  return workspace.empty() ? CheckAdmin(caller, "do this for the whole cluster")
                           : CheckRightIn(caller, config::kManage, workspace);
}

template <typename Request, typename Check>
Rule::Check CheckOn(Check check) {
  return [check](const Authorizer& authorizer, const Caller& caller,
                 const google::protobuf::Message& request) {
    return check(authorizer, caller, dynamic_cast<const Request&>(request));
  };
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name.
#define DROVER_RULE(Method, audience, changes, condition)                                    \
  {                                                                                          \
    #Method, {                                                                               \
      Rule::audience, changes,                                                               \
          CheckOn<v1::Method##Request>(                                                      \
              []([[maybe_unused]] const Authorizer& authorizer, const Caller& caller,        \
                 [[maybe_unused]] const v1::Method##Request& request) { return condition; }) \
    }                                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

std::map<std::string, Rule> MakeRules() {
  constexpr bool kReads = false;
  constexpr bool kChanges = true;
  using config::kEdit;
  using config::kManage;
  using config::kView;
  const Rule listing = {Rule::kUsers, kReads};
  const Rule submitting = {
      Rule::kUsers, kChanges,
      [](const Authorizer& /*authorizer*/, const Caller& caller, const auto& /*request*/) {
        const auto edits = [](const auto& entry) { return (entry.second & kEdit) != 0; };
        return std::ranges::any_of(caller.rights->by_workspace, edits)
                   ? absl::OkStatus()
                   : CheckRightIn(caller, kEdit, "");
      },
      /*submits=*/true};
  const auto for_admins = [](bool changes) {
    return Rule{Rule::kUsers, changes,
                [](const Authorizer& /*authorizer*/, const Caller& caller,
                   const auto& /*request*/) { return CheckAdmin(caller, "do this"); }};
  };
  return {
      {"GET /health", {Rule::kAnyone, kReads}},
      {"GET /oidc/sso", {Rule::kAnyone, kReads}},
      {"GET /oidc/callback", {Rule::kAnyone, kChanges}},
      {"GET /openapi.json", {Rule::kAnyone, kReads}},
      {"GET /logins.json", {Rule::kAnyone, kReads}},
      {"GET /metrics",
       {Rule::kUsers, kReads,
        [](const Authorizer& /*authorizer*/, const Caller& caller, const auto& /*request*/) {
          return CheckRightIn(caller, kView, "");
        }}},
      {"proxy", listing},
      {"Login", {Rule::kAnyone, kChanges}},
      {"Logout", {Rule::kUsers, kChanges}},
      {"GetCluster", {Rule::kUsersAndTasks, kReads}},

      {"UploadContext", {Rule::kUsers, kChanges, submitting.check}},
      {"SubmitJob", submitting},
      {"Apply", submitting},
      {"Launch", submitting},
      DROVER_RULE(Attach, kUsers, kChanges, authorizer.CheckAttach(caller, request)),
      {"Attach by key",
       {Rule::kAnyone, kChanges,
        CheckOn<v1::AttachRequest>(
            [](const Authorizer& authorizer, const Caller& /*caller*/,
               const v1::AttachRequest& request) { return authorizer.CheckShellKey(request); })}},
      {"Browse",
       {Rule::kUsers, kReads,
        CheckOn<v1::AttachRequest>([](const Authorizer& authorizer, const Caller& caller,
                                      const v1::AttachRequest& request) {
          return authorizer.CheckEndpoint(caller, JobId{request.job_id()}, request.port());
        })}},
      DROVER_RULE(GetLink, kUsers, kReads,
                  authorizer.CheckEndpoint(
                      caller, JobId{request.job_id()},
                      request.has_port() ? std::optional(request.port()) : std::nullopt)),
      DROVER_RULE(ContinueExperiment, kUsers, kChanges,
                  authorizer.CheckRight(caller, kEdit, {ExperimentId{request.id()}})),
      DROVER_RULE(ContinueJob, kUsers, kChanges,
                  authorizer.CheckRight(caller, kEdit, {JobId{request.id()}})),
      DROVER_RULE(GetStacks, kUsers, kReads,
                  authorizer.CheckInspect(caller, JobId{request.job_id()})),
      DROVER_RULE(AddTrial, kUsers, kChanges,
                  authorizer.CheckRight(caller, kEdit, {ExperimentId{request.experiment_id()}})),
      DROVER_RULE(Track, kUsers, kChanges,
                  authorizer.CheckRight(caller, kEdit, {JobId{request.job_id()}})),
      DROVER_RULE(Control, kUsers, kChanges,
                  authorizer.CheckRightByName(caller, kEdit, request.reference())),
      DROVER_RULE(Update, kUsers, kChanges, authorizer.CheckUpdate(caller, request)),
      DROVER_RULE(Move, kUsers, kChanges, authorizer.CheckMove(caller, request)),
      DROVER_RULE(DeleteObject, kUsers, kChanges,
                  authorizer.CheckObjectRight(caller, kEdit, request.key())),

      DROVER_RULE(EditExperiment, kUsers, kChanges,
                  authorizer.CheckRight(caller, kEdit, {ExperimentId{request.id()}})),
      DROVER_RULE(SetLogRetention, kUsers, kChanges,
                  authorizer.CheckRightByName(caller, kEdit, request.reference())),
      DROVER_RULE(
          RecordProfile, kUsersAndTasks, kChanges,
          authorizer.CheckRight(caller, caller.job ? kView : kEdit, {JobId{request.job_id()}})),
      DROVER_RULE(ListProfile, kUsersAndTasks, kReads,
                  authorizer.CheckRight(caller, kView, {JobId{request.job_id()}})),
      DROVER_RULE(
          RaiseAlert, kUsersAndTasks, kChanges,
          caller.job ? absl::OkStatus() : absl::PermissionDeniedError("only a task raises alerts")),
      DROVER_RULE(DeleteExperiment, kUsers, kChanges,
                  authorizer.CheckRight(caller, kEdit, {ExperimentId{request.id()}})),
      DROVER_RULE(DeleteJob, kUsers, kChanges,
                  authorizer.CheckRight(caller, kEdit, {JobId{request.id()}})),
      DROVER_RULE(ControlCheckpoint, kUsersAndTasks, kChanges,
                  authorizer.CheckCheckpointControl(caller, request)),
      DROVER_RULE(PruneCheckpoint, kUsersAndTasks, kChanges,
                  CheckPrune(authorizer, caller, request)),
      DROVER_RULE(DeleteEvents, kUsers, kChanges,
                  authorizer.CheckRightByName(caller, kEdit, request.reference())),
      DROVER_RULE(SetNote, kUsersAndTasks, kChanges,
                  authorizer.CheckNote(caller, kEdit, request.about())),
      DROVER_RULE(
          Report, kUsersAndTasks, kChanges,
          caller.job ? absl::OkStatus() : absl::PermissionDeniedError("only a task reports")),

      DROVER_RULE(ListNotes, kUsersAndTasks, kReads,
                  request.about().empty()
                      ? absl::OkStatus()
                      : authorizer.CheckNote(caller, RightToList(request), request.about())),
      DROVER_RULE(GetCheckpoint, kUsersAndTasks, kReads,
                  authorizer.CheckSeesCheckpoint(caller, request.id())),
      DROVER_RULE(GetObject, kUsers, kReads,
                  authorizer.CheckObjectRight(caller, kView, request.key())),
      DROVER_RULE(GetExperiment, kUsers, kReads,
                  authorizer.CheckRight(caller, kView, {ExperimentId{request.id()}})),
      DROVER_RULE(
          ListJobs, kUsersAndTasks, kReads,
          request.experiment_id() == 0 && !caller.job
              ? absl::OkStatus()
              : authorizer.CheckViewOrTensorBoard(caller, ExperimentId{request.experiment_id()})),
      DROVER_RULE(GetJob, kUsersAndTasks, kReads,
                  authorizer.CheckViewOrTensorBoard(caller, JobId{request.id()})),
      DROVER_RULE(DownloadEvents, kUsersAndTasks, kReads,
                  authorizer.CheckViewOrTensorBoard(caller, JobId{request.job_id()})),
      DROVER_RULE(Explain, kUsersAndTasks, kReads,
                  authorizer.CheckRightByName(caller, kView, request.reference())),
      DROVER_RULE(ListMetrics, kUsersAndTasks, kReads,
                  authorizer.CheckViewOrTensorBoard(caller, JobId{request.job_id()})),
      DROVER_RULE(ListMetricNames, kUsersAndTasks, kReads,
                  CheckCurves(authorizer, caller, request)),
      DROVER_RULE(SampleMetric, kUsersAndTasks, kReads, CheckCurves(authorizer, caller, request)),
      DROVER_RULE(SampleActivity, kUsers, kReads,
                  request.has_job_id()
                      ? authorizer.CheckRight(caller, kView, {JobId{request.job_id()}})
                      : absl::OkStatus()),
      DROVER_RULE(StreamLogs, kUsersAndTasks, kReads, CheckLogs(authorizer, caller, request)),
      DROVER_RULE(ListCheckpoints, kUsersAndTasks, kReads,
                  authorizer.CheckRightByName(caller, kView, request.reference())),
      DROVER_RULE(DownloadCheckpoint, kUsersAndTasks, kReads,
                  authorizer.CheckSeesCheckpoint(caller, request.id())),
      DROVER_RULE(DownloadContext, kUsersAndTasks, kReads,
                  authorizer.CheckContextReader(caller, request.reference())),
      DROVER_RULE(ListFiles, kUsersAndTasks, kReads,
                  authorizer.CheckRightByName(caller, kView, request.reference())),
      DROVER_RULE(DownloadFiles, kUsersAndTasks, kReads,
                  authorizer.CheckRightByName(caller, kView, request.reference())),
      DROVER_RULE(Watch, kUsersAndTasks, kReads, CheckWatch(authorizer, caller, request)),
      DROVER_RULE(WatchChanges, kUsers, kReads,
                  request.reference().empty()
                      ? absl::OkStatus()
                      : authorizer.CheckRightByName(caller, kView, request.reference())),
      {"ListRuns", listing},
      {"ListExperiments", listing},
      {"ListHistory", listing},
      {"ListObjects", listing},
      {"ListObjectVersions", listing},
      {"WatchObjects", listing},
      {"DescribeObjects", listing},
      {"GetUsage", listing},
      {"ListAgents", listing},
      {"ListPools", listing},
      {"ListInstances", listing},
      {"ListQueues", listing},
      {"ListWaiting", listing},
      {"ListUsers", listing},
      {"ListGroups", listing},
      {"ListWorkspaces", listing},
      {"ListTokens", listing},
      {"ListSecrets", listing},
      {"SetSecret", {Rule::kUsers, kChanges}},
      {"ListWebhooks", listing},

      DROVER_RULE(SetUser, kUsers, kChanges, CheckSetUser(caller, request)),
      DROVER_RULE(SetWorkspace, kUsers, kChanges, authorizer.CheckSetWorkspace(caller, request)),
      DROVER_RULE(DeleteWorkspace, kUsers, kChanges, CheckRightIn(caller, kManage, request.name())),
      DROVER_RULE(SetProject, kUsers, kChanges,
                  CheckRightIn(caller, config::kEditProjects, request.workspace())),
      DROVER_RULE(DeleteProject, kUsers, kChanges,
                  CheckRightIn(caller, kManage, request.workspace())),
      DROVER_RULE(Assign, kUsers, kChanges, CheckManager(caller, request.workspace())),
      DROVER_RULE(CreateToken, kUsers, kChanges, CheckCreateToken(caller, request)),
      DROVER_RULE(CreateWebhook, kUsers, kChanges,
                  CheckManager(caller, request.webhook().workspace())),
      DROVER_RULE(GetPolicy, kUsers, kReads,
                  request.workspace().empty() ? absl::OkStatus()
                                              : CheckRightIn(caller, kView, request.workspace())),
      // These four need no check, since their handlers find only what the caller may list.
      {"EditToken", {Rule::kUsers, kChanges}},
      {"EditWebhook", {Rule::kUsers, kChanges}},
      {"RevokeToken", {Rule::kUsers, kChanges}},
      {"DeleteWebhook", {Rule::kUsers, kChanges}},

      {"SetPolicy", for_admins(kChanges)},
      {"SetAnnouncement", for_admins(kChanges)},
      {"SetLogLevel", for_admins(kChanges)},
      {"ApplyRetention", for_admins(kChanges)},
      {"SetGroup", for_admins(kChanges)},
      {"DeleteGroup", for_admins(kChanges)},
      {"SetQueue", for_admins(kChanges)},
      {"DeleteQueue", for_admins(kChanges)},
      {"SetAvailability", for_admins(kChanges)},
      {"RevokeAgent", for_admins(kChanges)},
      {"ListAudit", for_admins(kReads)},
      {"Diagnose", for_admins(kReads)},
      {"GetSettings", for_admins(kReads)},
      {"ListJournal", for_admins(kReads)},
  };
}

}  // namespace

bool IsOpenToOwnerTokens(const std::string& method) {
  static const std::set<std::string> kClosed = {
      "Attach",     "Browse",      "proxy",     "GetLink", "CreateToken", "EditToken",
      "ListTokens", "RevokeToken", "SetSecret", "SetUser", "Logout"};
  return !kClosed.contains(method);
}

const Rule* FindRule(const std::string& method) {
  static const std::map<std::string, Rule> kRules = MakeRules();
  const auto found = kRules.find(method);
  return found == kRules.end() ? nullptr : &found->second;
}

}  // namespace drover::authz
