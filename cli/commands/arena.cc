// drover submit: the manifests that Arena's flags stand for.

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands/arguments.h"
#include "cli/commands/shared.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/config/yaml.h"
#include "common/model/pod.h"
#include "common/os/file.h"

namespace drover::cli {
namespace {

using StringPair = std::pair<std::string, std::string>;

class ArenaJob {
 public:
  explicit ArenaJob(ArenaOptions options) : options_(std::move(options)) {}

  absl::StatusOr<std::string> Manifests() {
    if (options_.command.empty()) return Invalid("give the command to run");
    if (Value("sync-mode").empty() != Value("sync-source").empty())
      return Invalid("--sync-mode and --sync-source go together");
    AddVolumes();
    Json job = options_.kind == "tf" ? TfJob() : options_.kind == "mpi" ? MpiJob() : PyTorchJob();
    job["apiVersion"] = "kubeflow.org/v1";
    job["metadata"] = {{"labels", Pairs("label")}, {"annotations", Annotations()}};
    job["spec"]["runPolicy"] = RunPolicy();
    if (!Value("schedule").empty()) job = WrapInCron(job);
    job["metadata"]["name"] = Value("name");
    RETURN_IF_ERROR(status_);
    return documents_ + ToYaml(job);
  }

 private:
  const std::string& Value(const std::string& flag) { return options_.values[flag]; }
  // Returns the value of `flag`, or else that of `other`.
  const std::string& ValueOr(const std::string& flag, const std::string& other) {
    return Value(flag).empty() ? Value(other) : Value(flag);
  }

  StringPair Split(const std::string& flag, const std::string& text, char separator) {
    if (text.find(separator) == std::string::npos)
      status_.Update(Invalid("--", flag, ": ", Quote(text), " has no ", std::string(1, separator)));
    return absl::StrSplit(text, absl::MaxSplits(separator, 1));
  }
  Json Pairs(const std::string& flag) {
    std::map<std::string, std::string> pairs;
    for (const std::string& text : options_.lists[flag]) pairs.insert(Split(flag, text, '='));
    return pairs;
  }
  int64_t Seconds(const std::string& flag) {
    const absl::StatusOr<absl::Duration> span =
        ParseDurationFlag(("--" + flag).c_str(), Value(flag));
    status_.Update(span.status());
    return absl::ToInt64Seconds(absl::Ceil(span.value_or(absl::ZeroDuration()), absl::Seconds(1)));
  }

  void Mount(const Json& source, const std::string& path, const std::string& sub_path = "") {
    const std::string name = absl::StrCat("volume-", volumes_.size());
    volumes_.emplace_back(source)["name"] = name;
    mounts_.push_back({{"name", name}, {"mountPath", path}, {"subPath", sub_path}});
  }

  void AddVolumes() {
    // The code's volume must be first, because its init container mounts "volume-0".
    if (!Value("sync-mode").empty())
      Mount({{"emptyDir", Json::object()}}, fs::path(Value("working-dir")) / "code");
    if (!Value("share-memory").empty())
      Mount({{"emptyDir", {{"medium", "Memory"}, {"sizeLimit", Value("share-memory")}}}},
            "/dev/shm");
    for (const std::string& text : options_.lists["config-file"]) {
      const auto [from, to] = Split("config-file", text, ':');
      const absl::StatusOr<std::string> content = ReadFile(from, limits::kEntriesBytes);
      status_.Update(content.status());
      const std::string name = absl::StrCat(Value("name"), "-config-", volumes_.size());
      documents_ += ToYaml({{"apiVersion", "v1"},
                            {"kind", "ConfigMap"},
                            {"metadata", {{"name", name}}},
                            {"binaryData", {{"file", absl::Base64Escape(content.value_or(""))}}}}) +
                    "---\n";
      Mount({{"configMap", {{"name", name}}}}, to, "file");
    }
    first_data_mount_ = std::ssize(mounts_);
    for (const std::string& text : options_.lists["data"]) {
      const auto [claim, path] = Split("data", text, ':');
      Mount({{"persistentVolumeClaim", {{"claimName", claim}}}}, path);
    }
    for (const std::string& text : options_.lists["data-dir"]) {
      const StringPair paths = absl::StrSplit(text, absl::MaxSplits(':', 1));
      Mount({{"hostPath", {{"path", paths.first}}}},
            paths.second.empty() ? paths.first : paths.second);
    }
  }

  Json Variables() {
    Json values = {{"workers", absl::StrCat(options_.counts["workers"])},
                   {"gpus", absl::StrCat(options_.counts["gpus"])}};
    values.update(Pairs("env"));
    Json variables = Json::array();
    for (const auto& entry : values.items())
      variables.push_back({{"name", entry.key()}, {"value", Verbatim(entry.value())}});
    return variables;
  }

  Json CodeSync(const std::string& image) {
    const std::string source = Verbatim(Value("sync-source"));
    Json container = {
        {"name", "init-code"},
        {"image", Value("sync-image").empty() ? image : Value("sync-image")},
        {"imagePullPolicy", Value("image-pull-policy")},
        {"env", Variables()},
        {"volumeMounts", Json::array({{{"name", "volume-0"}, {"mountPath", "/code"}}})}};
    if (Value("sync-mode") == "rsync") {
      container["command"] = {"rsync", "-a", "--", source, "/code"};
      return container;
    }
    std::string project;
    RE2::PartialMatch(source, R"(([^/:]+?)(?:\.git)?/*$)", &project);
    for (const auto& [name, value] :
         {StringPair("REPO", source), {"DEST", project}, {"ROOT", "/code"}, {"ONE_TIME", "true"}})
      container["env"].push_back({{"name", "GIT_SYNC_" + name}, {"value", value}});
    if (Value("sync-image").empty())
      container["command"] = {
          "sh", "-c",
          R"(git clone ${GIT_SYNC_BRANCH:+"--branch=$GIT_SYNC_BRANCH"} -- "$GIT_SYNC_REPO" "/code/$GIT_SYNC_DEST")"};
    return container;
  }

  Json Tolerations() {
    Json tolerations = Json::array();
    for (const std::string& text : options_.lists["toleration"]) {
      std::string key;
      std::string value;
      std::string effect;
      std::string op;
      if (!RE2::FullMatch(text, "([^=:,]+)(?:=([^:,]*))?(?::([^,]*))?(?:,(.*))?", &key, &value,
                          &effect, &op))
        status_.Update(
            Invalid("--toleration: ", Quote(text), " is not KEY[=VALUE][:EFFECT][,OPERATOR]"));
      tolerations.push_back({{"key", text == "all" ? "" : key},
                             {"value", value},
                             {"effect", effect},
                             {"operator", op.empty() && value.empty() ? "Exists" : op}});
    }
    return tolerations;
  }

  Json Resources(const std::string& role, int gpus) {
    Json limits = Pairs("device");
    Json requests = Json::object();
    if (gpus > 0) limits["nvidia.com/gpu"] = gpus;
    if (options_.switches["rdma"]) limits["rdma/hca"] = 1;
    for (const std::string resource : {"cpu", "memory"}) {
      const std::string flag = options_.kind == "tf" ? absl::StrCat(role, "-", resource) : resource;
      if (!Value(flag).empty()) requests[resource] = Value(flag);
      if (!ValueOr(flag + "-limit", flag).empty())
        limits[resource] = ValueOr(flag + "-limit", flag);
    }
    return {{"requests", requests}, {"limits", limits}};
  }

  Json Role(const std::string& role, const char* container_name, int replicas, int gpus) {
    const std::string image = ValueOr(role + "-image", "image");
    if (image.empty()) status_.Update(Invalid("give --image"));
    Json container = {
        {"name", container_name},
        {"image", image},
        {"imagePullPolicy", Value("image-pull-policy")},
        {"workingDir", Value("working-dir")},
        {"command", {Value("shell"), "-c", Verbatim(absl::StrJoin(options_.command, " "))}},
        {"env", Variables()},
        {"resources", Resources(role, gpus)},
        {"volumeMounts", mounts_}};
    if (options_.switches["rdma"])
      container["securityContext"]["capabilities"]["add"] = {"IPC_LOCK"};
    if (!Value(role + "-port").empty())
      container["ports"].push_back(
          {{"name", "tfjob-port"}, {"containerPort", Value(role + "-port")}});
    Json pod = {
        {"containers", Json::array({container})},
        {"volumes", volumes_},
        {"tolerations", Tolerations()},
        {"nodeSelector",
         Pairs(options_.lists[role + "-selector"].empty() ? "selector" : role + "-selector")}};
    if (!Value("sync-mode").empty()) pod["initContainers"].push_back(CodeSync(image));
    if (!Value("priority").empty()) pod["priorityClassName"] = Value("priority");
    for (const std::string& secret : options_.lists["image-pull-secret"])
      pod["imagePullSecrets"].push_back({{"name", secret}});
    return {{"replicas", replicas},
            {"restartPolicy", options_.counts["retry"] > 0 ? "OnFailure" : "Never"},
            {"template", {{"spec", pod}}}};
  }

  Json TfJob() {
    std::map<std::string, int>& counts = options_.counts;
    Json roles = Json::object();
    for (const auto& [role, replicas] : {std::pair<std::string, int>("worker", counts["workers"]),
                                         {"ps", counts["ps"]},
                                         {"chief", options_.switches["chief"]},
                                         {"evaluator", options_.switches["evaluator"]}}) {
      if (replicas > 0)
        roles[role] = Role(role, "tensorflow", replicas, counts[role == "ps" ? "ps-gpus" : "gpus"]);
      for (const char* flag :
           {"-image", "-port", "-cpu", "-memory", "-cpu-limit", "-memory-limit", "-selector"}) {
        if (replicas == 0 && !(Value(role + flag).empty() && options_.lists[role + flag].empty()))
          std::cerr << "warning: --" << role << flag << " has no effect, since there is no " << role
                    << '\n';
      }
    }
    return {{"kind", "TFJob"},
            {"spec",
             {{"tfReplicaSpecs", roles},
              {"successPolicy", Value("success-policy") == "AllWorkers" ? "AllWorkers" : ""}}}};
  }

  // Arena's --workers counts the master replica too.
  Json PyTorchJob() {
    const int workers = options_.counts["workers"];
    if (workers == 0) status_.Update(Invalid("--workers: must be at least 1"));
    Json spec = {{"pytorchReplicaSpecs",
                  {{"Master", Role("master", "pytorch", 1, options_.counts["gpus"])}}}};
    if (workers > 1)
      spec["pytorchReplicaSpecs"]["Worker"] =
          Role("worker", "pytorch", workers - 1, options_.counts["gpus"]);
    if (!Value("nproc-per-node").empty()) spec["nprocPerNode"] = Value("nproc-per-node");
    return {{"kind", "PyTorchJob"}, {"spec", spec}};
  }

  Json MpiJob() {
    const int gpus = options_.counts["gpus"];
    Json launcher = Role("launcher", "mpi", 1, 0);
    Json worker = Role("worker", "mpi", options_.counts["workers"], gpus);
    worker["template"]["spec"]["containers"][0].erase("command");
    Json& container = launcher["template"]["spec"]["containers"][0];
    container.erase("resources");
    Json& mounts = container["volumeMounts"];
    if (!options_.switches["mounts-on-launcher"] && !options_.switches["tensorboard"])
      mounts.erase(mounts.begin() + first_data_mount_, mounts.end());
    return {{"kind", "MPIJob"},
            {"spec",
             {{"slotsPerWorker", std::max(gpus, 1)},
              {"mpiReplicaSpecs", {{"Launcher", launcher}, {"Worker", worker}}}}}};
  }

  Json Annotations() {
    Json annotations = Pairs("annotation");
    if (options_.switches["tensorboard"])
      annotations["drover/tensorboard-logdir"] = Value("logdir");
    if (!Value("tensorboard-image").empty())
      annotations["drover/tensorboard-image"] = Value("tensorboard-image");
    if (!Value("tensorboard-image").empty() && !options_.switches["tensorboard"])
      status_.Update(Invalid("--tensorboard-image needs --tensorboard"));
    if (!Value("starting-timeout").empty())
      annotations["drover/starting-timeout"] = absl::StrCat(Seconds("starting-timeout"), "s");
    const std::map<std::string, std::string> initials = {
        {"w", "worker"}, {"p", "ps"}, {"c", "chief"}, {"e", "evaluator"}};
    std::vector<std::string> roles =
        absl::StrSplit(absl::AsciiStrToLower(Value("role-sequence")), ',', absl::SkipEmpty());
    for (std::string& role : roles) role = initials.contains(role) ? initials.at(role) : role;
    if (!roles.empty()) annotations["job-role-sequence"] = absl::StrJoin(roles, ",");
    return annotations;
  }

  Json RunPolicy() {
    Json policy = {{"cleanPodPolicy", Value("clean-task-policy")},
                   {"backoffLimit", options_.counts["retry"]}};
    if (options_.switches["suspend"] && Value("schedule").empty()) policy["suspend"] = true;
    if (!Value("running-timeout").empty())
      policy["activeDeadlineSeconds"] = Seconds("running-timeout");
    if (!Value("ttl-after-finished").empty())
      policy["ttlSecondsAfterFinished"] = Seconds("ttl-after-finished");
    return policy;
  }

  Json WrapInCron(const Json& job) {
    Json spec = {{"schedule", Value("schedule")},
                 {"timeZone", Value("time-zone")},
                 {"concurrencyPolicy", Value("concurrency-policy")},
                 {"historyLimit", Value("history-limit")},
                 {"suspend", options_.switches["suspend"]},
                 {"template", {{"workload", job}}}};
    if (!Value("deadline").empty()) spec["deadline"] = Value("deadline");
    return {{"apiVersion", "apps.kubedl.io/v1alpha1"}, {"kind", "Cron"}, {"spec", spec}};
  }

  ArenaOptions options_;
  absl::Status status_;
  // The YAML documents that precede the job's own.
  std::string documents_;
  Json volumes_ = Json::array();
  Json mounts_ = Json::array();
  int64_t first_data_mount_ = 0;
};

}  // namespace

Outcome SubmitArena(const Globals& globals, const ArenaOptions& options) {
  ASSIGN_OR_RETURN(std::string manifests, ArenaJob(options).Manifests());
  if (options.print) {
    std::cout << manifests;
    return 0;
  }
  ApplyOptions apply = options.apply;
  apply.file = "(what --print shows)";
  return ApplyText(globals, apply, std::move(manifests));
}

}  // namespace drover::cli
