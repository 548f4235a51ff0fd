// Shows a job's tasks as pods.

#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "common/base/limits.h"
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "common/model/reference.h"
#include "master/api/kubernetes/item.h"
#include "master/plugins/pod_labels.h"

namespace drover::kubernetes_api {
namespace {

std::string ExpandFor(const v1::GetJobResponse& job, int rank, const std::string& text) {
  return Expand(text,
                {{"DROVER_JOB_NAME", job.spec().name()},
                 {"DROVER_REPLICA", absl::StrCat(job.job().tasks(rank).replica())}},
                limits::kFileBytes);
}

// Each of a role's pods shows its template, so that a small manifest could make a huge list.
bool IsTooLargeToRepeat(const v1::Role& role) {
  return role.replicas() > 1 && role.ByteSizeLong() * role.replicas() > kRepeatedTemplateBytes;
}

// One task, as far as it is its pod's. It points into a Subject.
class PodView {
 public:
  PodView(const v1::GetJobResponse& found, int rank, const v1::Attempt* latest)
      : found_(found),
        rank_(rank),
        task_(found.job().tasks(rank)),
        role_(found.spec().roles(task_.role())),
        backs_off_(latest != nullptr && IsBackingOff(task_, *latest)),
        attempt_(latest != nullptr && (task_.state() != v1::TASK_STATE_PENDING || backs_off_)
                     ? *latest
                     : v1::Attempt::default_instance()) {}

  // Kubernetes deletes the pods that a job no longer needs.
  bool exists() const {
    const v1::Phase phase = found_.job().phase();
    if (task_.state() == v1::TASK_STATE_PENDING && !backs_off_)
      return phase != v1::PHASE_PAUSED && !IsFinished(phase);
    return task_.state() != v1::TASK_STATE_REMOVED;
  }
  int number() const { return task_.attempts() + (attempt_.id() == 0 ? 1 : 0); }
  const v1::Role& role() const { return role_; }
  const v1::Attempt& attempt() const { return attempt_; }
  bool ready() const { return task_.state() == v1::TASK_STATE_RUNNING && !task_.unready(); }

  std::string Phase() const {
    if (backs_off_) return IsFinished(found_.job().phase()) ? "Failed" : "Running";
    if (task_.state() == v1::TASK_STATE_PENDING || task_.state() == v1::TASK_STATE_STARTING)
      return "Pending";
    if (task_.state() == v1::TASK_STATE_RUNNING) return "Running";
    return task_.state() == v1::TASK_STATE_SUCCEEDED ? "Succeeded" : "Failed";
  }

  // Returns the word in the column STATUS.
  std::string Reason() const {
    if (backs_off_) return Phase() == "Running" ? "CrashLoopBackOff" : "Error";
    if (task_.state() == v1::TASK_STATE_STARTING) return "ContainerCreating";
    if (task_.state() == v1::TASK_STATE_SUCCEEDED) return "Completed";
    if (task_.state() == v1::TASK_STATE_STOPPED) return "Terminated";
    if (task_.state() != v1::TASK_STATE_FAILED) return Phase();
    static const std::map<v1::ExitReason, std::string> kReasons = {
        {v1::EXIT_REASON_OUT_OF_MEMORY, "OOMKilled"},
        {v1::EXIT_REASON_IMAGE_NOT_FOUND, "ErrImagePull"},
        {v1::EXIT_REASON_COMMAND_NOT_FOUND, "StartError"},
        {v1::EXIT_REASON_START_FAILED, "StartError"},
        {v1::EXIT_REASON_AGENT_LOST, "NodeLost"}};
    const auto known = kReasons.find(attempt_.exit().reason());
    return known != kReasons.end() ? known->second : "Error";
  }

  std::string Address() const {
    if (attempt_.id() == 0) return "";
    return role_.pod().host_network() || !found_.spec().has_network()
               ? attempt_.host()
               : DottedQuad(AddressOfRank(found_.spec().network(), rank_));
  }

  int WorkContainers() const {
    return static_cast<int>(std::ranges::count_if(
        ContainersOf(role_),
        [](const v1::Container* each) { return each->duty() != v1::DUTY_INIT; }));
  }

  Json Spec() const {
    Json spec = {
        {"hostname", ExpandFor(found_, rank_, role_.pod().hostname())},
        {"restartPolicy", role_.restart_policy() == v1::RESTART_POLICY_NEVER    ? "Never"
                          : role_.restart_policy() == v1::RESTART_POLICY_ALWAYS ? "Always"
                                                                                : "OnFailure"}};
    if (!role_.pod().subdomain().empty())
      spec["subdomain"] = ExpandFor(found_, rank_, role_.pod().subdomain());
    if (role_.pod().host_network()) spec["hostNetwork"] = true;
    for (const v1::Container* container : ContainersOf(role_))
      spec[container->duty() == v1::DUTY_WORK ? "containers" : "initContainers"].push_back(
          ContainerSpec(*container, IsTooLargeToRepeat(role_)));
    return spec;
  }

  Json Status() const {
    const auto condition = [](const char* type, bool holds,
                              const google::protobuf::Timestamp& time) {
      return Json{{"type", type},
                  {"status", holds ? "True" : "False"},
                  {"lastTransitionTime", TimeText(time)}};
    };
    const auto& changed = attempt_.has_end_time()     ? attempt_.end_time()
                          : attempt_.has_start_time() ? attempt_.start_time()
                                                      : found_.job().create_time();
    const bool placed = attempt_.id() != 0;
    Json status = {
        {"phase", Phase()},
        {"conditions",
         {condition("PodScheduled", placed, placed ? attempt_.create_time() : changed),
          condition("Initialized", attempt_.has_start_time(), changed),
          condition("ContainersReady", ready(), changed), condition("Ready", ready(), changed)}}};
    if (!placed) return status;
    status.update({{"hostIP", attempt_.host()},
                   {"podIP", Address()},
                   {"startTime", TimeText(attempt_.create_time())}});
    for (const v1::Container* container : ContainersOf(role_)) {
      if (container->duty() != v1::DUTY_WORK) continue;
      status["containerStatuses"].push_back({{"name", container->name()},
                                             {"image", container->image()},
                                             {"imageID", attempt_.image_digest()},
                                             {"ready", ready()},
                                             {"started", Phase() == "Running"},
                                             {"restartCount", number() - 1},
                                             {"state", ContainerState()}});
      if (backs_off_ && Phase() == "Running")
        status["containerStatuses"].back().update(
            {{"started", false},
             {"lastState", Terminated(attempt_.exit().code() == 0 ? "Completed" : "Error")}});
    }
    return status;
  }

 private:
  Json ContainerSpec(const v1::Container& container, bool is_abridged) const {
    Json json = {{"name", container.name()}, {"image", container.image()}};
    if (is_abridged) return json;
    for (const std::string& word : container.command()) json["command"].push_back(word);
    for (const std::string& word : container.args()) json["args"].push_back(word);
    for (const v1::Variable& variable : container.variables()) {
      if (variable.has_text())
        json["env"].push_back(
            {{"name", variable.name()}, {"value", ExpandFor(found_, rank_, variable.text())}});
    }
    for (const v1::VolumeMount& mount : container.volume_mounts())
      json["volumeMounts"].push_back(
          {{"name", mount.volume()}, {"mountPath", mount.path()}, {"readOnly", mount.read_only()}});
    const auto add = [&](const char* section, const char* name, int64_t amount, int64_t scale = 1) {
      if (amount == 0) return;
      json["resources"][section][name] =
          amount % scale == 0 ? absl::StrCat(amount / scale) : absl::StrCat(amount, "m");
    };
    const v1::Resources& limits = container.limits();
    add("limits", "nvidia.com/gpu", std::lround(limits.slots() * 1000), 1000);
    add("limits", "cpu", limits.cpu_millis(), 1000);
    // The SDK of Kubeflow Trainer fails on limits with neither of the above.
    add(json.contains("resources") ? "limits" : "requests", "memory", limits.memory_bytes());
    add("requests", "cpu", container.cpu_request_millis(), 1000);
    return json;
  }

  Json ContainerState() const {
    if (Phase() == "Pending" || (backs_off_ && Phase() == "Running"))
      return {{"waiting", {{"reason", Reason()}, {"message", attempt_.waiting_for()}}}};
    if (Phase() == "Running")
      return {{"running", {{"startedAt", TimeText(attempt_.start_time())}}}};
    return Terminated(Reason());
  }

  Json Terminated(const std::string& reason) const {
    return {{"terminated",
             {{"exitCode", attempt_.exit().code()},
              {"reason", reason},
              {"message", attempt_.exit().message()},
              {"startedAt", TimeText(attempt_.has_start_time() ? attempt_.start_time()
                                                               : attempt_.create_time())},
              {"finishedAt", TimeText(attempt_.end_time())}}}};
  }

  const v1::GetJobResponse& found_;
  const int rank_;
  const v1::Task& task_;
  const v1::Role& role_;
  const bool backs_off_;
  const v1::Attempt& attempt_;
};

// Returns the metadata that all of a role's pods share.
Json RoleMetadata(const Subject& subject, const v1::Role& role, bool bare) {
  Json metadata = bare ? Json::parse(ObjectItem(subject)->metadata_json) : ServerMetadata(subject);
  for (const auto& [key, value] : role.labels()) metadata["labels"][key] = value;
  if (!IsTooLargeToRepeat(role)) {
    for (const auto& [key, value] : role.pod().annotations()) metadata["annotations"][key] = value;
  }
  metadata["annotations"]["drover/job"] = absl::StrCat("job/", subject.details.job().job().id());
  if (bare) return metadata;
  Json owner = ReferenceTo(subject);
  owner.erase("namespace");
  owner["controller"] = true;
  metadata["ownerReferences"].push_back(std::move(owner));
  return metadata;
}

}  // namespace

std::string PodName(const v1::GetJobResponse& job, int rank) {
  const v1::Pod& pod = job.spec().roles(job.job().tasks(rank).role()).pod();
  return ExpandFor(job, rank, pod.name().empty() ? pod.hostname() : pod.name());
}

bool IsBackingOff(const v1::Task& task, const v1::Attempt& latest) {
  const v1::ExitReason reason = latest.exit().reason();
  return task.state() == v1::TASK_STATE_PENDING && latest.has_exit() &&
         reason != v1::EXIT_REASON_STOPPED && reason != v1::EXIT_REASON_LOST &&
         reason != v1::EXIT_REASON_AGENT_LOST && (latest.exit().code() != 0 || task.restarts() > 0);
}

std::string PodUid(const v1::Job& job, int rank, int attempt) {
  return absl::StrFormat("%08x-%04x-4000-8000-%012x", attempt, rank, job.id());
}

Items PodItems(const std::shared_ptr<const Subject>& subject) {
  const v1::GetJobResponse& found = subject->details.job();
  const bool bare = subject->details.object().key().starts_with("pod/");
  std::vector<const v1::Attempt*> latest(found.job().tasks_size());
  for (const v1::Attempt& attempt : found.attempts()) latest.at(attempt.rank()) = &attempt;
  std::vector<Json> by_role;
  for (const v1::Role& role : found.spec().roles())
    by_role.push_back(RoleMetadata(*subject, role, bare));

  Items items;
  for (int rank = 0; rank < found.job().tasks_size(); ++rank) {
    const PodView pod(found, rank, latest[rank]);
    if (!pod.exists() && !bare) continue;
    const v1::Task& task = found.job().tasks(rank);
    Json& metadata = by_role[task.role()];
    if (!bare) {
      metadata["name"] = PodName(found, rank);
      metadata["uid"] = PodUid(found.job(), rank, pod.number());
    }
    for (const auto& [key, value] : pod.role().pod().labels())
      metadata["labels"][key] = ExpandFor(found, rank, value);
    const auto own_labels = plugins::ReplicaLabelsOf(found.spec(), task);
    for (const auto& [key, value] : own_labels) metadata["labels"][key] = value;
    const auto item = std::make_shared<Item>(metadata);
    for (const auto& [key, value] : own_labels) metadata["labels"].erase(key);
    item->fields.insert({{"spec.nodeName", pod.attempt().agent()}, {"status.phase", pod.Phase()}});
    const auto or_none = [](const std::string& text) {
      return Json(text.empty() ? "<none>" : text);
    };
    const int containers = pod.WorkContainers();
    item->cells = {Json(absl::StrCat(pod.ready() ? containers : 0, "/", containers)),
                   Json(pod.Reason()),
                   Json(pod.number() - 1),
                   FromProto(found.job().create_time()),
                   or_none(pod.Address()),
                   or_none(pod.attempt().agent())};
    item->fingerprint = absl::HashOf(pod.Reason(), pod.ready(), pod.attempt().id(),
                                     pod.attempt().waiting_for(), bare ? item->version : "");
    item->make_body = [subject, pod, bare] {
      Json body = {
          {"status", pod.Status()},
          {"spec", bare ? StoredManifest(subject->details).value("spec", Json()) : pod.Spec()}};
      // As in Kubernetes, a limit stands for a request that is missing.
      for (Json& container : body["spec"]["containers"]) {
        if (!container.contains(Json::json_pointer("/resources/limits"))) continue;
        Json& resources = container["resources"];
        for (const auto& [name, amount] : resources["limits"].items())
          resources["requests"].emplace(name, amount);
      }
      if (!pod.attempt().agent().empty()) body["spec"]["nodeName"] = pod.attempt().agent();
      return body.dump();
    };
    item->job = found.job().id();
    item->rank = rank;
    item->key = subject->details.object().key();
    items.push_back(item);
  }
  return items;
}

}  // namespace drover::kubernetes_api
