#include "master/admission/rerun.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/util/field_mask_util.h>

#include "common/base/json.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/hparams.h"
#include "common/model/reference.h"
#include "master/authz/redaction.h"
#include "master/store/history.h"

namespace drover::admission {
namespace {

using google::protobuf::util::FieldMaskUtil;

std::string Encoded(const std::string& text) { return text; }
std::string Encoded(const google::protobuf::Message& message) {
  return message.SerializeAsString();
}

template <typename Items>
void RemoveAll(const Items& unwanted, Items& items) {
  for (const auto& item : unwanted)
    items.erase(std::remove_if(items.begin(), items.end(),
                               [&](const auto& other) { return Encoded(other) == Encoded(item); }),
                items.end());
}

void RemoveStartupHook(v1::Container& container) {
  auto& words = *container.mutable_command();
  if (!container.user_command().empty() && words.size() > 4 && words[2].ends_with("\nexec \"$@\""))
    words.DeleteSubrange(0, 4);
}

// The pipeline adds the master's defaults again. Left in, they would count as the user's own, and
// need permissions.
void RemoveDefaults(const config::MasterConfig& config, v1::JobSpec& spec) {
  for (const core::PoolSettings& pool : config.core.pools) {
    if (pool.name == spec.pool() && pool.default_priority == spec.priority()) spec.clear_priority();
  }
  const auto found = config.task_defaults.find(spec.pool());
  const v1::Container defaults =
      found == config.task_defaults.end() ? v1::Container() : found->second.container;
  for (v1::Role& role : *spec.mutable_roles()) {
    v1::Container& container = *role.mutable_container();
    RemoveStartupHook(container);
    RemoveAll(defaults.mounts(), *container.mutable_mounts());
    RemoveAll(defaults.devices(), *container.mutable_devices());
    RemoveAll(defaults.add_capabilities(), *container.mutable_add_capabilities());
    RemoveAll(defaults.drop_capabilities(), *container.mutable_drop_capabilities());
    if (container.network() == defaults.network()) container.clear_network();
  }
}

void SetImage(const std::string& image, v1::Container& container) {
  container.set_image(image);
  for (auto& variant : *container.mutable_variants()) variant.second.clear_image();
}

// A tag may have moved on. An image that no registry has is known to other nodes only by its tag.
void PinImages(const v1::GetJobResponse& found, v1::JobSpec& spec) {
  for (v1::Role& role : *spec.mutable_roles()) {
    for (const v1::Attempt& attempt : found.attempts()) {
      if (attempt.role() == role.name() && absl::StrContains(attempt.image_digest(), '@'))
        SetImage(attempt.image_digest(), *role.mutable_container());
    }
  }
}

// The inputs stay the jobs that they were, however those ended. Nothing else is awaited again.
absl::Status PinInputs(store::Database& database, const v1::GetJobResponse& found,
                       v1::JobSpec& spec) {
  spec.clear_after();
  if (found.attempts().empty()) return absl::OkStatus();
  for (v1::Input& input : *spec.mutable_inputs()) {
    ASSIGN_OR_RETURN(const JobId source, store::ChooseInput(database, input, found));
    input.set_reference(Reference(source).ToString());
    spec.add_after("any:" + input.reference());
  }
  return absl::OkStatus();
}

absl::Status CopyField(const std::string& path, const google::protobuf::Message& from,
                       google::protobuf::Message& to) {
  if (!FieldMaskUtil::GetFieldDescriptors(to.GetDescriptor(), path, nullptr))
    return Invalid("rerun.changed: there is no field ", Quote(path));
  google::protobuf::FieldMask mask;
  mask.add_paths(path);
  FieldMaskUtil::MergeOptions options;
  options.set_replace_message_fields(true);
  options.set_replace_repeated_fields(true);
  FieldMaskUtil::MergeMessageTo(from, mask, options, &to);
  return absl::OkStatus();
}

absl::Status ApplyChanges(const v1::SubmitJobRequest& request, v1::JobSpec& spec) {
  const v1::JobSpec& changes = request.spec();
  const v1::Role role = changes.roles().empty() ? v1::Role() : changes.roles(0);
  const auto& changed = request.rerun().changed();
  if (absl::c_linear_search(changed, "pool")) spec.clear_queue();
  if (absl::c_linear_search(changed, "inputs")) spec.clear_after();
  for (const std::string& path : changed) {
    // Its sealed credential must not be sent anywhere else.
    if (path.starts_with("checkpoint_storage"))
      return Invalid("rerun.changed: checkpoint_storage cannot be changed");
    absl::string_view within = path;
    if (!absl::ConsumePrefix(&within, "roles.")) {
      RETURN_IF_ERROR(CopyField(path, changes, spec));
      continue;
    }
    if (spec.roles_size() > 1)
      return Invalid("it has several roles, so ", within, " cannot be changed");
    RETURN_IF_ERROR(CopyField(std::string(within), role, *spec.mutable_roles(0)));
    if (within == "container.image")
      SetImage(role.container().image(), *spec.mutable_roles(0)->mutable_container());
    if (within == "container.command")
      spec.mutable_roles(0)->mutable_container()->clear_user_command();
    if (within == "replicas") spec.mutable_roles(0)->clear_min_replicas();
  }
  for (v1::Role& target : *spec.mutable_roles()) {
    for (const auto& [name, value] : role.container().environment()) {
      (*target.mutable_container()->mutable_environment())[name] = value;
      for (auto& variant : *target.mutable_container()->mutable_variants())
        variant.second.mutable_environment()->erase(name);
    }
  }
  return absl::OkStatus();
}

// Returns the value with this dotted name, or null. A key may itself hold dots.
Json* FindHparam(Json& hparams, const std::string& name) {
  if (!hparams.is_object()) return nullptr;
  for (const auto& entry : hparams.items()) {
    if (name == entry.key()) return &entry.value();
    if (!name.starts_with(entry.key() + ".")) continue;
    if (Json* found = FindHparam(entry.value(), name.substr(entry.key().size() + 1))) return found;
  }
  return nullptr;
}

absl::Status ChangeHparams(const std::string& changes_json, v1::JobSpec& spec) {
  if (changes_json.empty()) return absl::OkStatus();
  if (!ParseJson(changes_json).value_or(nullptr).is_object())
    return Invalid("rerun.hparams_json: must be a JSON object");
  Json hparams = Json::parse(spec.hparams_json(), nullptr, false);
  std::vector<std::string> names;
  for (const auto& entry : FlattenHparams(spec.hparams_json())) names.push_back(entry.first);
  for (const auto& [name, value] : FlattenHparams(changes_json)) {
    Json* found = FindHparam(hparams, name);
    if (found == nullptr)
      return Invalid("it has no hyperparameter ", Quote(name),
                     names.empty() ? "; to change its command, give the new one after --"
                                   : Suggestion(name, names));
    *found = value;
  }
  if (hparams.is_object()) spec.set_hparams_json(hparams.dump());
  return absl::OkStatus();
}

// Makes a plain job that gets what the trial got.
absl::Status TakeFromTrial(store::Database& database, const v1::Job& trial, v1::JobSpec& spec,
                           std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(const auto found,
                   store::ReadExperiment(database, ExperimentId{trial.trial().experiment_id()}));
  Json hparams = Json::parse(trial.trial().hparams_json());
  if (trial.trial().generation() > 0) hparams.emplace("generation", trial.trial().generation());
  spec.set_hparams_json(hparams.dump());
  spec.mutable_metric_collection()->set_metric(
      found.experiment().metric().substr(0, limits::kMetricNameBytes));
  if (found.spec().has_warm_start() || trial.trial().parent_job_id() != 0)
    warnings.emplace_back(
        "warning: the trial went on from another's checkpoint or files, and this job starts "
        "without them");
  return absl::OkStatus();
}

// Returns the array's first job, and adds the indexes to run again to `jobs`.
absl::StatusOr<JobId> SelectFromArray(store::Database& database, const auth::Caller& caller,
                                      const v1::Rerun& rerun, core::Submission::Jobs& jobs) {
  v1::ListJobsRequest listing;
  listing.set_array(rerun.reference());
  ASSIGN_OR_RETURN(
      const std::vector<v1::Job> members,
      store::ListJobs(database, listing, caller.rights->Scope(), {.limit = limits::kArraySize}));
  if (members.empty()) return absl::NotFoundError("there is no " + rerun.reference());

  for (const v1::Job& job : members) {
    if (rerun.only_failed() && job.phase() != v1::PHASE_FAILED && job.phase() != v1::PHASE_CANCELED)
      continue;
    jobs.array_indexes.push_back(job.array_index());
    jobs.seeds.push_back(job.seed());
  }
  if (jobs.array_indexes.empty())
    return absl::FailedPreconditionError("no job of " + rerun.reference() + " has failed");
  return JobId{members.front().id()};
}

}  // namespace

absl::StatusOr<core::Submission::Jobs> TranslateRerun(const config::MasterConfig& config,
                                                      const authz::Authorizer& authorizer,
                                                      store::Database& database,
                                                      const auth::Caller& caller,
                                                      const v1::SubmitJobRequest& request,
                                                      std::vector<std::string>& warnings) {
  const v1::Rerun& rerun = request.rerun();
  const bool is_array = rerun.reference().starts_with("array/");
  if (rerun.only_failed() && !is_array)
    return Invalid("only an array, such as array/12, has failures to run again");
  if (request.array_size() != 0) return Invalid("array_size: a rerun has its original's");
  core::Submission::Jobs jobs;
  if (!is_array)
    RETURN_IF_ERROR(authorizer.CheckRightByName(caller, config::kView, rerun.reference()));
  ASSIGN_OR_RETURN(const JobId id, is_array ? SelectFromArray(database, caller, rerun, jobs)
                                            : store::ChooseJob(database, rerun.reference()));
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, store::ReadJob(database, id));
  if (!authz::MaySeePrivateData(caller, found.job().owner()))
    return absl::PermissionDeniedError(
        "only " + found.job().owner() +
        " and admins may run it again, since its code and variables are private");
  v1::JobSpec& spec = jobs.spec = found.spec();
  if (spec.has_origin()) return Invalid("it came from a manifest; apply that under another name");
  if (spec.has_interactive())
    return Invalid("it is interactive; start another with drover ", spec.interactive().kind());
  if (spec.unmanaged()) return Invalid("it did not run on the cluster");
  if (spec.roles(0).container().run_folder() == "determined")
    return Invalid(
        "it uses Determined's package, which needs an experiment; use drover continue, or det "
        "experiment fork");

  if (!is_array && found.job().has_array_index()) jobs.array_indexes = {found.job().array_index()};
  jobs.array_size = static_cast<int>(jobs.array_indexes.size());
  if (found.job().has_trial())
    RETURN_IF_ERROR(TakeFromTrial(database, found.job(), spec, warnings));
  // The jobs of an array have a seed each, and one spec.
  if (!is_array) spec.set_seed(found.job().seed());
  RETURN_IF_ERROR(PinInputs(database, found, spec));
  spec.clear_start_paused();
  RemoveDefaults(config, spec);
  PinImages(found, spec);
  RETURN_IF_ERROR(ApplyChanges(request, spec));
  RETURN_IF_ERROR(ChangeHparams(rerun.hparams_json(), spec));
  return jobs;
}

}  // namespace drover::admission
