// drover show.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands/shared.h"
#include "cli/output/json_output.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/config/yaml.h"
#include "common/model/hparams.h"
#include "common/model/placement.h"
#include "common/model/pod.h"

namespace drover::cli {
namespace {

void DescribeVariablesAndMounts(const v1::JobSpec& spec, const v1::Container& container,
                                Table& table) {
  auto variables = container.variables();
  variables.MergeFrom(spec.pod_commons().variables());
  for (const v1::Variable& variable : variables) {
    const std::string value = variable.has_source() ? "(from " + variable.source().object() + ")"
                              : variable.has_replica_plus()
                                  ? absl::StrCat("(its replica + ", variable.replica_plus(), ")")
                                  : variable.text();
    table.Add({"  Variable", variable.name() + "=" + value});
  }
  for (const v1::VolumeMount& mount : container.volume_mounts())
    table.Add({"  Mount", mount.volume() + " at " + mount.path()});
}

std::string DescribeConstraint(const v1::Constraint& constraint) {
  const std::string kind = absl::AsciiStrToLower(v1::ConstraintKind_Name(constraint.kind()));
  std::string text = absl::StrCat(
      constraint.weight() > 0 ? "preferred " : "",
      absl::StrReplaceAll(kind, {{"constraint_kind_", ""}, {"_", "-"}}), " by ",
      constraint.tier() > 0 ? absl::StrCat("tier ", constraint.tier()) : constraint.level());
  if (!constraint.roles().empty())
    absl::StrAppend(&text, ", with ", absl::StrJoin(constraint.roles(), " and "));
  for (const v1::Requirement& test : constraint.selector().requirements())
    absl::StrAppend(&text, ", with ", FormatRequirement(test));
  if (constraint.max_skew() > 1) absl::StrAppend(&text, ", skew ", constraint.max_skew());
  if (constraint.has_wait())
    absl::StrAppend(&text, ", wait ", RoughDuration(FromProto(constraint.wait())));
  if (constraint.group_size() > 0)
    absl::StrAppend(&text, ", in groups of ", constraint.group_size());
  return text;
}

void DescribeRoles(const v1::JobSpec& spec, bool in_full, Table& table,
                   const std::string& hparams_json = "") {
  for (const v1::Role& role : spec.roles()) {
    const v1::Resources& resources = role.resources();
    std::string needs =
        absl::StrCat(role.replicas() != 1 ? absl::StrCat(role.replicas(), " x ") : "",
                     resources.slots(), resources.slots() == 1 ? " slot" : " slots");
    if (const auto& models = role.placement().gpu_models(); !models.empty())
      absl::StrAppend(&needs, " of ", absl::StrJoin(models, " or "));
    for (const auto& [name, amount] :
         std::map<std::string, int64_t>(resources.named().begin(), resources.named().end()))
      absl::StrAppend(&needs, ", ", amount, " ", name);
    if (resources.cpu_millis() > 0)
      absl::StrAppend(&needs, ", ", static_cast<double>(resources.cpu_millis()) / 1000, " CPUs");
    if (resources.memory_bytes() > 0)
      absl::StrAppend(&needs, ", ", FormatBytes(resources.memory_bytes()));
    if (!role.container().image().empty())
      absl::StrAppend(&needs, ", image ", role.container().image());
    table.Add({"Role " + role.name(), needs});
    for (const v1::Requirement& test : role.placement().required())
      table.Add({"  Node selector", FormatRequirement(test)});
    for (const v1::Constraint& constraint : role.placement().constraints())
      table.Add({"  Constraint", DescribeConstraint(constraint)});
    if (role.min_replicas() < role.replicas())
      table.Add({"  Minimum", absl::StrCat(role.min_replicas())});
    if (role.has_pod()) table.Add({"  Host name", role.pod().hostname()});
    for (const v1::Container* container : ContainersOf(role)) {
      if (container != &role.container())
        table.Add({"  Container " + container->name(), container->image()});
      v1::Container shown;
      for (const std::string& word : UserCommandOf(*container)) shown.add_command(word);
      SubstituteHparams(FlattenHparams(hparams_json, /*with_groups=*/true), shown);
      std::vector<std::string> words = UserCommandOf(shown);
      words.insert(words.end(), container->args().begin(), container->args().end());
      table.Add({"  Command", CommandLineOf(words)});
      std::set<std::string> names;
      for (const auto& variable : container->environment()) {
        if (!variable.first.starts_with("DROVER_")) names.insert(variable.first);
      }
      if (!names.empty()) table.Add({"  Variables", absl::StrJoin(names, ", ")});
      if (in_full) DescribeVariablesAndMounts(spec, *container, table);
    }
  }
}

// The rows that jobs and experiments have in common.
template <typename Record>
Table Heading(Reference reference, const Record& record, const v1::JobSpec& spec,
              const std::string& hparams_json = "") {
  Table table;
  table.Add({reference.is_job() ? "Job" : "Experiment", reference.ToString()});
  table.Add({"Name", record.name()});
  table.Add({"Phase", absl::StrCat(PhaseName(record.phase()), record.reason().empty() ? "" : ": ",
                                   record.reason())});
  table.Add({"Owner", record.owner()});
  if (!spec.workspace().empty()) table.Add({"Workspace", spec.workspace()});
  if (!spec.labels().empty()) table.Add({"Labels", absl::StrJoin(spec.labels(), ", ")});
  table.Add({"Pool", absl::StrCat(record.pool(), " (queue ", record.queue(), ", priority ",
                                  record.priority(), ", weight ", record.weight(),
                                  spec.preemptible() ? ", preemptible)" : ")")});
  if (spec.has_time_limit())
    table.Add(
        {"Time limit", absl::FormatDuration(FromProto(spec.time_limit())) +
                           (spec.requeue_at_time_limit() ? ", then it is queued again" : "")});
  if (spec.has_warning_signal())
    table.Add(
        {"Signal", absl::StrCat(spec.warning_signal().name(), ", ",
                                absl::FormatDuration(FromProto(spec.warning_signal().before())),
                                " before that")});
  for (const auto& [name, timeout] : {std::pair("Stall timeout", FromProto(spec.stall_timeout())),
                                      {"Idle timeout", FromProto(spec.idle_timeout())}}) {
    if (timeout > absl::ZeroDuration()) table.Add({name, absl::FormatDuration(timeout)});
  }
  if (!spec.secrets().empty()) table.Add({"Secrets", absl::StrJoin(spec.secrets(), ", ")});
  if (!spec.after().empty()) table.Add({"After", absl::StrJoin(spec.after(), ", ")});
  table.Add({"Submitted", LocalTime(record.create_time())});
  if (record.has_end_time()) table.Add({"Finished", LocalTime(record.end_time())});
  DescribeRoles(spec, /*in_full=*/false, table, hparams_json);
  if (spec.has_provenance()) table.Add({"Code", DescribeProvenance(spec.provenance())});
  for (const v1::Input& input : spec.inputs())
    table.Add({"Input " + input.name(), input.reference()});
  if (!spec.setup().requirements().empty())
    table.Add({"Requirements", Abridged(ToText(spec.setup().requirements()), 100)});
  if (!spec.setup().command().empty()) table.Add({"Setup", spec.setup().command()});
  return table;
}

// Such as "2", or "2 (GPUs 4,5)".
std::string DescribeSlots(const v1::Attempt& attempt) {
  const std::string count = absl::StrCat(attempt.slot_millis() / 1000.0);
  return attempt.on_gpus() ? absl::StrCat(count, attempt.slots_size() > 1 ? " (GPUs " : " (GPU ",
                                          absl::StrJoin(attempt.slots(), ","), ")")
                           : count;
}

void DescribeFiles(const v1::Job& job, Table& table) {
  int64_t bytes = job.output_bytes();
  for (const v1::SavedFiles& saved : job.saved_files())
    bytes += std::min(saved.bytes(), INT64_MAX - bytes);
  if (bytes > 0 || !job.saved_files().empty())
    table.Add({"Files", absl::StrCat(FormatBytes(bytes), "; see drover ls job/", job.id())});
  for (const v1::SavedFiles& saved : job.saved_files()) {
    if (!saved.kept_at().empty())
      table.Add({"  Not saved", absl::StrCat("they are on ", saved.agent(), " in ", saved.kept_at(),
                                             ": ", saved.problem())});
  }
}

void PrintJob(const v1::GetJobResponse& found, bool csv) {
  const v1::Job& job = found.job();
  Table table = Heading(JobId{job.id()}, job, found.spec(),
                        job.has_trial() ? job.trial().hparams_json() : found.spec().hparams_json());
  std::set<std::string> images;
  for (const v1::Attempt& attempt : found.attempts()) {
    if (!attempt.image_digest().empty() && images.insert(attempt.image_digest()).second)
      table.Add({"Image digest", attempt.image_digest()});
  }
  if (job.has_array_index())
    table.Add({"Array",
               absl::StrCat(ArrayReference(JobId{ArrayOf(job)}), ", index ", job.array_index())});
  if (!found.spec().hparams_json().empty())
    table.Add({"Hyperparameters", DescribeHparams(found.spec().hparams_json())});
  if (const v1::Origin& origin = found.spec().origin(); found.spec().has_origin())
    table.Add({"Kind", absl::StrCat(origin.kind(), " (", origin.api_version(), ")",
                                    origin.cron().empty() ? "" : ", from " + origin.cron())});
  if (job.has_stall())
    table.Add({"Stalled since", LocalTime(job.stall().since()) + " " + job.stall().description()});
  if (job.has_idleness()) table.Add({"Idle since", LocalTime(job.idleness().since())});
  if (job.lingering()) table.Add({"Tasks", "some run on; drover kill stops them"});
  if (job.has_exit_code()) table.Add({"Exit code", absl::StrCat(job.exit_code())});
  table.Add({"Restarts", absl::StrCat(job.restarts(),
                                      found.spec().max_restarts() == INT32_MAX
                                          ? ""
                                          : absl::StrCat(" of ", found.spec().max_restarts()),
                                      ", and ", Count(job.interruptions(), "interruption"))});
  if (job.has_trial()) {
    const v1::Trial& trial = job.trial();
    table.Add({"Trial", absl::StrCat(trial.number(), " of ",
                                     Reference(ExperimentId{trial.experiment_id()}).ToString())});
    table.Add({"Hyperparameters", DescribeHparams(trial.hparams_json())});
    if (trial.parent_job_id() != 0)
      table.Add({"Generation",
                 absl::StrCat(trial.generation(), ", going on from job/", trial.parent_job_id())});
    if (trial.has_best_value())
      table.Add({"Best", absl::StrCat(trial.best_value(), " at step ", trial.best_step())});
  }
  if (job.has_latest_checkpoint()) table.Add({"Last checkpoint", PathOf(job.latest_checkpoint())});
  DescribeFiles(job, table);
  table.Print(std::cout, csv);
  if (csv) return;
  if (!found.status_json().empty())
    std::cout << '\n' << ToYaml({{"status", Json::parse(found.status_json())}});
  if (found.attempts().empty()) return;

  Table attempts;
  attempts.Add({"ATTEMPT", "ROLE", "RANK", "AGENT", "SLOTS", "STARTED", "RAN", "RESULT"});
  for (const v1::Attempt& attempt : found.attempts()) {
    std::string result = attempt.has_exit()         ? attempt.exit().message()
                         : attempt.has_end_time()   ? "saving its files"
                         : attempt.has_start_time() ? "running"
                                                    : "starting";
    if (!attempt.stop_reason().empty()) absl::StrAppend(&result, " (", attempt.stop_reason(), ")");
    attempts.Add({absl::StrCat(attempt.number()), attempt.role(), absl::StrCat(attempt.rank()),
                  attempt.agent(), DescribeSlots(attempt), LocalTime(attempt.start_time()),
                  Elapsed(attempt.start_time(), attempt.end_time()), result});
  }
  std::cout << '\n';
  attempts.Print(std::cout);
}

absl::Status PrintExperiment(Client& client, const v1::GetExperimentResponse& found, bool csv) {
  const v1::Experiment& experiment = found.experiment();
  const v1::ExperimentSpec& spec = found.spec();
  Table table = Heading(ExperimentId{experiment.id()}, experiment, spec.trial());
  if (!spec.project().empty()) table.Add({"Project", spec.project()});
  if (!spec.description().empty()) table.Add({"Description", spec.description()});
  table.Add({"Searcher", absl::StrCat(experiment.searcher(), ", for the ",
                                      spec.searcher().smaller_is_better() ? "lowest " : "highest ",
                                      experiment.metric(), ", with seed ", spec.seed())});
  table.Add({"Progress", DescribeProgress(experiment)});
  RETURN_IF_ERROR(DescribeBestTrial(client, found, table));
  table.Print(std::cout, csv);
  return absl::OkStatus();
}

// The record's own fields, with the rest of the response beside them.
void PrintFlat(const google::protobuf::Message& response, const char* record) {
  nlohmann::ordered_json rest = ToJson(response);
  nlohmann::ordered_json flat = rest[record];
  rest.erase(record);
  flat.update(rest);
  PrintJson(flat);
}

}  // namespace

absl::Status DescribeBestTrial(Client& client, const v1::GetExperimentResponse& found,
                               Table& table) {
  const v1::Experiment& experiment = found.experiment();
  if (!experiment.has_best_value()) {
    std::string text = "none";
    if (!experiment.metric_seen())
      text += " has reported the validation metric " + Quote(experiment.metric());
    if (!experiment.reported_instead().empty())
      text += ", but only " + absl::StrJoin(experiment.reported_instead(), ", ");
    table.Add({"Best trial", text});
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::GetJobResponse best, client.GetJob(experiment.best_job_id()));
  const v1::Trial& trial = best.job().trial();
  table.Add({"Best trial", Reference(JobId{experiment.best_job_id()}).ToString() +
                               (best.job().phase() == v1::PHASE_FAILED
                                    ? ", which later failed: " + best.job().reason()
                                    : "")});
  table.Add({"  " + experiment.metric(),
             absl::StrCat(trial.best_value(), " at step ", trial.best_step())});
  table.Add({"  Hyperparameters", DescribeHparams(trial.hparams_json())});
  ASSIGN_OR_RETURN(const std::optional<v1::Checkpoint> checkpoint, BestCheckpoint(client, found));
  const bool matches = checkpoint && checkpoint->job_id() == experiment.best_job_id() &&
                       checkpoint->value() == trial.best_value();
  if (!best.job().saved_files().empty() || best.job().output_bytes() > 0)
    table.Add({"  Files", absl::StrCat("see drover ls experiment/", experiment.id())});
  if (checkpoint || best.job().has_latest_checkpoint())
    table.Add({"  Checkpoint", matches ? PathOf(checkpoint->location()) : "none with that value"});
  if (!checkpoint || matches) return absl::OkStatus();
  table.Add({"Best checkpoint", PathOf(checkpoint->location())});
  table.Add({"  " + experiment.metric(),
             absl::StrCat(checkpoint->value(), " at step ", checkpoint->location().step(), " of ",
                          Reference(JobId{checkpoint->job_id()}).ToString())});
  return absl::OkStatus();
}

std::string DescribeProvenance(const v1::Provenance& provenance) {
  return absl::StrCat("commit ", provenance.commit(),
                      provenance.branch().empty() ? "" : " on " + provenance.branch(),
                      provenance.remote().empty() ? "" : " of " + provenance.remote(),
                      provenance.dirty() ? ", with uncommitted changes" : "");
}

std::string DescribeProgress(const v1::Experiment& experiment) {
  std::vector<std::string> notes;
  for (const auto& [count, what] : {std::pair(experiment.trials_stopped_early(), " stopped early"),
                                    {experiment.trials_failed(), " failed"},
                                    {experiment.trials_canceled(), " canceled"}}) {
    if (count > 0) notes.push_back(absl::StrCat(count, what));
  }
  return absl::StrCat(
      experiment.trials_completed() + experiment.trials_failed() + experiment.trials_canceled(),
      " of ", Count(experiment.trials_planned(), "trial"), " finished",
      notes.empty() ? "" : " (" + absl::StrJoin(notes, ", ") + ")");
}

void PrintSpec(const v1::JobSpec& spec) {
  Table table;
  table.Add({spec.has_origin() ? spec.origin().kind() : "Trial", spec.name()});
  const std::string queue = spec.queue().empty() ? "" : absl::StrCat("queue ", spec.queue(), ", ");
  table.Add({"Pool", absl::StrCat(spec.pool(), " (", queue, "priority ", spec.priority(), ")")});
  DescribeRoles(spec, /*in_full=*/true, table);
  table.Print(std::cout);
  std::cout << '\n';
}

Outcome Show(const Globals& globals, const std::string& text) {
  RETURN_IF_ERROR(CheckReference(text));
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const std::string resolved, ResolveName(*client, text));
  const absl::StatusOr<Reference> reference = Reference::Parse(resolved);
  if (!reference.ok()) return ShowObject(globals, *client, text);
  if (reference->is_job()) {
    ASSIGN_OR_RETURN(const v1::GetJobResponse found, client->GetJob(reference->id));
    globals.json() ? PrintFlat(found, "job") : PrintJob(found, globals.csv());
    return 0;
  }
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, client->GetExperiment(reference->id));
  if (globals.json()) {
    PrintFlat(found, "experiment");
  } else {
    RETURN_IF_ERROR(PrintExperiment(*client, found, globals.csv()));
  }
  return 0;
}

}  // namespace drover::cli
