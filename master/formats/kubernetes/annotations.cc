#include "master/formats/kubernetes/annotations.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/model/object_key.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

constexpr char kKueueQueue[] = "kueue.x-k8s.io/queue-name";
constexpr char kKueuePriority[] = "kueue.x-k8s.io/priority-class";
constexpr char kKueueTimeLimit[] = "kueue.x-k8s.io/max-exec-time-seconds";
constexpr char kVolcanoQueue[] = "scheduling.volcano.sh/queue-name";
constexpr char kVolcanoPreemptable[] = "volcano.sh/preemptable";

bool IsKueueJobLabel(const std::string& key) {
  return key == kKueueQueue || key == kKueuePriority || key == kKueueTimeLimit;
}

bool IsPodSetAnnotation(const std::string& key) {
  return key.starts_with("kueue.x-k8s.io/podset-");
}

// Whether the key is meant for Volcano, Kueue or the gang schedulers that Kubeflow works with.
// Kubeflow's own labels only describe.
bool IsForScheduler(const std::string& key) {
  static const RE2 kForScheduler(
      R"(([\w.-]+\.)?(volcano\.sh|kueue\.x-k8s\.io)/.*|sla-waiting-time|)"
      R"(scheduling\.k8s\.io/group-name|scheduling\.x-k8s\.io/.*|pod-group\.scheduling\..*)");
  return key != "volcano.sh/job-type" && RE2::FullMatch(key, kForScheduler);
}

// Warns of a scheduler's key that is not read where it stands.
void WarnOfUnreadKey(const std::string& key, const Cursor& at) {
  static const std::map<std::string, std::string> kAdvice = {
      {"kueue.x-k8s.io/job-min-parallelism", "a job gets all of its parallelism"},
      {"scheduling.k8s.io/group-name", "a gang is the pods of one job"},
      {"scheduling.volcano.sh/group-name", "a gang is the pods of one job"},
      {"scheduling.x-k8s.io/pod-group", "a gang is the pods of one job"},
      {"kueue.x-k8s.io/pod-group-name", "a gang is the pods of one job"},
      {"volcano.sh/cooldown-time", "a pool's min_run_time protects new jobs"},
      {"volcano.sh/task-priority", "a job has one priority"},
      {"volcano.sh/task-topology-affinity", "use podAffinity"},
      {"volcano.sh/task-topology-anti-affinity", "use podAntiAffinity"},
      {"volcano.sh/queue-name", std::string("use the annotation ") + kVolcanoQueue},
      {kVolcanoQueue, "it must be an annotation"}};
  if (IsKueueJobLabel(key)) return at.Warn("has no effect here: it must be a label of the job");
  if (IsPodSetAnnotation(key))
    return at.Warn("has no effect here: it belongs on a pod template, as an annotation");
  if (!IsForScheduler(key)) return;
  at.Warn(kAdvice.contains(key) ? "has no effect: " + kAdvice.at(key) : "has no effect");
}

void SetQueueUnlessChosen(const std::string& name, const Cursor& at, v1::JobSpec& spec) {
  if (spec.queue().empty()) spec.set_queue(name);
  if (name != spec.queue())
    at.Warn("has no effect: the job goes to the queue " + Quote(spec.queue()));
}

// Volcano takes the annotation or, failing that, the label.
std::optional<bool> ReadPreemptable(const Json& metadata, const Cursor& at) {
  for (const char* section : {"annotations", "labels"}) {
    if (!At(metadata, section).contains(kVolcanoPreemptable)) continue;
    bool preemptable = false;
    if (!absl::SimpleAtob(metadata[section][kVolcanoPreemptable].get<std::string>(), &preemptable))
      at[section][kVolcanoPreemptable].Error("must be true or false");
    return preemptable;
  }
  return std::nullopt;
}

void ReadJobLabel(const std::string& key, const std::string& value, const Cursor& at,
                  v1::JobSpec& spec) {
  if (key == kKueueQueue) {
    value.empty() ? at.Error("must name a queue") : SetQueueUnlessChosen(value, at, spec);
  } else if (key == kKueuePriority) {
    if (!IsDnsName(value)) at.Error(Quote(value) + " is not the name of a PriorityClass");
    spec.set_priority_class(ObjectKey::Of("priorityclass", "", value));
  } else if (key == kKueueTimeLimit) {
    int seconds = 0;
    if (!absl::SimpleAtoi(value, &seconds) || seconds < 1)
      at.Error("must be a whole number from 1");
    spec.mutable_time_limit()->set_seconds(seconds);
  } else if (key != kVolcanoPreemptable) {
    WarnOfUnreadKey(key, at);
  }
}

void ReadOwnAnnotation(const Manifest& manifest, const Cursor& entry, v1::JobSpec& spec) {
  static const std::vector<std::string> kKnownKeys = {"drover/pool",
                                                      "drover/queue",
                                                      "drover/preemptible",
                                                      "drover/restart",
                                                      "drover/evaluator-timeout",
                                                      "drover/stall-timeout",
                                                      "drover/starting-timeout",
                                                      "drover/tensorboard-logdir",
                                                      "drover/tensorboard-image"};
  const std::string& key = entry.node().key;
  if (std::ranges::count(kKnownKeys, key) == 0)
    entry.Error("unknown key" + Suggestion(key, kKnownKeys));
  if (key == "drover/pool") spec.set_pool(entry.node().text);
  if (key == "drover/queue") spec.set_queue(entry.node().text);
  if (key == "drover/preemptible") spec.set_preemptible(Schema::Boolean().Read(entry) == true);
  if (key == "drover/stall-timeout") {
    if (const Json timeout = Schema::Duration().Read(entry); timeout.is_string())
      *spec.mutable_stall_timeout() = ToProto(DurationOf(timeout));
  }
  if (key == "drover/restart") Schema::Enum({"task", "job"}).Read(entry);
  if (key == "drover/starting-timeout") {
    if (const Json timeout = Schema::Duration().Read(entry); timeout.is_string())
      *plugins::AddPolicy(*spec.mutable_policies(), v1::EVENT_TASK_PENDING, v1::ACTION_FAIL)
           .mutable_timeout() = ToProto(DurationOf(timeout));
  }
  if ((key == "drover/restart" || key.starts_with("drover/tensorboard-")) &&
      !manifest.json.value("apiVersion", "").starts_with("kubeflow.org/"))
    entry.Warn("has no effect: it is for the kinds of kubeflow.org");
  if (key == "drover/evaluator-timeout" &&
      !At(At(manifest.json, "spec"), "tfReplicaSpecs").contains("evaluator"))
    entry.Warn("has no effect: it is for a TFJob with an Evaluator");
}

// Returns the value of the job's own label or annotation, if it has one with this key.
std::optional<std::string> JobValueOf(const v1::JobSpec& spec, const std::string& section,
                                      const std::string& key) {
  if (section == "annotations") {
    const auto& annotations = spec.origin().annotations();
    return annotations.contains(key) ? std::optional(annotations.at(key)) : std::nullopt;
  }
  for (const std::string& label : spec.labels()) {
    if (label.starts_with(key + "=")) return label.substr(key.size() + 1);
  }
  return std::nullopt;
}

// A job is preempted as a whole. Unless its own metadata decides, all its templates must allow it.
void ApplyPodPreemptable(const Json& metadata, const Cursor& at, v1::JobSpec& spec) {
  const std::optional<bool> preemptable = ReadPreemptable(metadata, at);
  const bool job_decides = JobValueOf(spec, "annotations", "drover/preemptible") ||
                           JobValueOf(spec, "annotations", kVolcanoPreemptable) ||
                           JobValueOf(spec, "labels", kVolcanoPreemptable);
  if (!job_decides && spec.roles_size() == 1) spec.set_preemptible(preemptable.value_or(false));
  if (preemptable.value_or(job_decides && spec.preemptible()) == spec.preemptible()) return;
  if (!job_decides) spec.set_preemptible(false);
  at.Warn(absl::StrCat(kVolcanoPreemptable, " has no effect: ",
                       job_decides
                           ? "the job's own metadata decides"
                           : "a job is preempted as a whole, so all its templates need it"));
}

}  // namespace

void ReadAnnotations(const Manifest& manifest, v1::JobSpec& spec) {
  const Json& metadata = manifest.json["metadata"];
  const Cursor at = manifest.at["metadata"];
  spec.set_preemptible(ReadPreemptable(metadata, at).value_or(false));
  for (const Cursor& entry : at["annotations"].Children()) {
    const std::string& key = entry.node().key;
    if (key != kLastAppliedAnnotation)
      (*spec.mutable_origin()->mutable_annotations())[key] = entry.node().text;
    if (key.starts_with("drover/")) {
      ReadOwnAnnotation(manifest, entry, spec);
    } else if (key != kVolcanoQueue && key != kVolcanoPreemptable &&
               !(IsPodSetAnnotation(key) && manifest.json.value("kind", "") == "Pod")) {
      WarnOfUnreadKey(key, entry);
    }
  }
  if (const Cursor queue = at["annotations"][kVolcanoQueue]; queue.present())
    SetQueueUnlessChosen(queue.node().text, queue, spec);
  for (const auto& label : At(metadata, "labels").items()) {
    spec.add_labels(label.key() + "=" + label.value().get<std::string>());
    ReadJobLabel(label.key(), label.value(), at["labels"][label.key()], spec);
  }
}

void ReadPodMetadata(const Json& metadata, const Cursor& at, const PodNames& names,
                     v1::JobSpec& spec) {
  ApplyPodPreemptable(metadata, at, spec);
  for (const std::string section : {"labels", "annotations"}) {
    for (const auto& entry : At(metadata, section).items()) {
      const std::string& key = entry.key();
      const std::string value = entry.value();
      const Cursor cursor = at[section][key];
      // What the job has too has been dealt with there.
      if (key == kVolcanoPreemptable || names.fields.contains(key) ||
          (section == "annotations" && IsPodSetAnnotation(key)) ||
          JobValueOf(spec, section, key) == value)
        continue;
      if (section == "annotations" && key == kVolcanoQueue) {
        SetQueueUnlessChosen(value, cursor, spec);
      } else if (section == "annotations" && key.starts_with("drover/")) {
        cursor.Warn("has no effect here: it must be an annotation of the job");
      } else {
        WarnOfUnreadKey(key, cursor);
      }
    }
  }
}

void WarnOfTemplateKeys(const Json& metadata, const Cursor& at, const v1::JobSpec& spec) {
  for (const std::string section : {"labels", "annotations"}) {
    for (const auto& entry : At(metadata, section).items()) {
      const std::string& key = entry.key();
      const std::string value = entry.value();
      if (IsForScheduler(key) && JobValueOf(spec, section, key) != value &&
          (key != kVolcanoQueue || value != spec.queue()))
        at.Warn(key + " has no effect on the template of a JobSet or of its Jobs");
    }
  }
}

void SetQueue(const std::string& name, const Cursor& at, v1::JobSpec& spec) {
  if (name.empty()) return;
  if (!spec.queue().empty() && name != spec.queue())
    at.Warn("overrides the queue " + Quote(spec.queue()) + " in the job's metadata");
  spec.set_queue(name);
}

void SetPriorityClass(const std::string& name, const Cursor& at, v1::JobSpec& spec) {
  const std::string key = ObjectKey::Of("priorityclass", "", name);
  if (spec.priority_class().empty()) spec.set_priority_class(key);
  if (key != spec.priority_class())
    at.Warn(absl::StrCat("has no effect: the label ", kKueuePriority, " decides"));
}

}  // namespace drover::formats::kubernetes
