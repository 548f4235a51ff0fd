#include "master/formats/specs/pod_spec.h"

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "common/os/file.h"

namespace drover::formats {
namespace {

// Well within one request to a supervisor.
constexpr size_t kProbeCommandBytes = 65536;

bool IsOnlyForPods(int container_field) {
  using C = v1::Container;
  return (container_field >= C::kNameFieldNumber &&
          container_field < C::kSecurityOptionsFieldNumber) ||
         (container_field >= C::kStartupFieldNumber && container_field <= C::kPreStopFieldNumber);
}

bool StaysWithin(const std::string& relative) {
  const fs::path path = relative;
  return IsText(relative) && path.is_relative() && std::count(path.begin(), path.end(), "..") == 0;
}

class PodChecker {
 public:
  std::vector<std::string> Run(const v1::JobSpec& spec) && {
    int64_t pods = 0;
    for (const v1::Role& role : spec.roles()) {
      Require(role.has_pod() == spec.roles(0).has_pod(),
              "pod: all of a job's roles have one, or none has");
      role.has_pod() ? CheckPod(role) : CheckContainerWithoutPod(role.container());
      pods += role.has_pod() ? role.replicas() : 0;
    }
    CheckCommons(spec);
    Require(pods <= limits::kPodsPerJob, "replicas: a job may have ", limits::kPodsPerJob,
            " pods at most");
    Require(!spec.roles(0).has_pod() || IsDnsLabel(spec.workspace()),
            "workspace: a job with pods needs one that will do in a host name");
    for (const v1::Source& source : SourcesOf(spec)) {
      const absl::StatusOr<ObjectKey> key = ObjectKey::Parse(source.object());
      Require(key.ok() && key->workspace == spec.workspace() && key->ToString() == source.object(),
              Quote(source.object()), " is not an object of the job's workspace");
    }
    return std::move(problems_);
  }

 private:
  template <typename... Parts>
  void Require(bool holds, const Parts&... problem) {
    if (!holds && problems_.size() < limits::kDiagnostics)
      problems_.push_back(absl::StrCat(problem...));
  }

  void CheckContainerWithoutPod(const v1::Container& container) {
    Require(container.run_folder().empty() || IsDnsLabel(container.run_folder()),
            "run_folder: must be a plain name");
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    v1::Container::GetReflection()->ListFields(container, &fields);
    for (const auto* field : fields)
      Require(!IsOnlyForPods(field->number()), field->name(), ": needs a pod");
  }

  void CheckFiles(const v1::Volume& volume) {
    for (const v1::File& file : volume.files().files()) {
      Require(StaysWithin(file.path()) && file.mode() <= 0777 &&
                  (!file.path().empty() || file.has_source()),
              "volumes: the file ", Quote(file.path()), " must be within ", volume.name());
    }
  }

  void CheckVariable(const v1::Variable& variable) {
    const bool prefix = variable.has_source() && variable.source().key().empty();
    Require((prefix || !variable.name().empty()) &&
                variable.name().find('=') == std::string::npos && IsText(variable.name()) &&
                IsText(variable.text()),
            "env: ", Quote(variable.name()), " is not a variable's name, or its value is not text");
    Require(variable.text().size() <= limits::kVariableBytes, "env: ", Quote(variable.name()),
            " is longer than ", limits::kVariableBytes, " bytes");
  }

  void CheckCommons(const v1::JobSpec& spec) {
    const v1::PodCommons& commons = spec.pod_commons();
    Require(!spec.has_pod_commons() || spec.roles(0).has_pod(), "pod_commons: needs a pod");
    bool all_text = std::ranges::all_of(commons.variables(), &v1::Variable::has_text);
    for (const v1::Volume& volume : commons.volumes()) {
      all_text = all_text && volume.has_files() &&
                 std::ranges::all_of(volume.files().files(), &v1::File::has_text);
      CheckFiles(volume);
    }
    Require(all_text, "pod_commons: its files and variables must be text");
    for (const v1::Variable& variable : commons.variables()) CheckVariable(variable);
  }

  void CheckPod(const v1::Role& role) {
    const v1::Pod& pod = role.pod();
    Require(!role.may_span(), "may_span: not for a pod");
    Require(role.container().run_folder().empty() &&
                std::all_of(
                    pod.containers().begin(), pod.containers().end(),
                    [](const v1::Container& container) { return container.run_folder().empty(); }),
            "run_folder: not for a pod");
    Require(role.container().duty() == v1::DUTY_WORK, "duty: a role's own container does the work");
    Require(pod.containers_size() < limits::kContainersPerPod, "containers: the limit is ",
            limits::kContainersPerPod);
    Require(!pod.hostname().empty(), "hostname: is required");
    for (const std::string& line : pod.hosts())
      Require(RE2::FullMatch(line, R"([\da-fA-F.:]+( [\w.-]+)+)"), "hosts: ", Quote(line),
              " is not an address and names");
    std::map<std::string, const v1::Volume*> volumes;
    for (const v1::Volume& volume : pod.volumes()) {
      Require(IsDnsLabel(volume.name()) && volumes.emplace(volume.name(), &volume).second,
              "volumes: ", Quote(volume.name()), " is not a name, or is there twice");
      Require(volume.content_case() != v1::Volume::CONTENT_NOT_SET &&
                  (!volume.has_own_claim() || IsDnsName(volume.own_claim())) &&
                  (!volume.has_host() || volume.host().path().starts_with('/')),
              "volumes: ", volume.name(), " has no valid source");
      CheckFiles(volume);
    }
    std::set<std::string> names;
    for (const v1::Container* container : ContainersOf(role)) {
      Require(IsDnsLabel(container->name()) && names.insert(container->name()).second,
              "containers: ", Quote(container->name()), " is not a name, or is there twice");
      CheckPodContainer(*container, volumes);
    }
  }

  void CheckProbe(const char* key, const v1::Probe& probe, bool is_hook) {
    Require(probe.has_sleep_seconds()
                ? is_hook && probe.command().empty() && probe.port() == 0
                : !probe.command().empty() || (probe.port() >= 1 && probe.port() <= 65535),
            key, ": needs a command or a port", is_hook ? ", or only a time to sleep" : "");
    Require(std::min({probe.initial_delay_seconds(), probe.period_seconds(),
                      probe.timeout_seconds(), probe.successes(), probe.failures(),
                      probe.grace_seconds(), probe.sleep_seconds()}) >= 0,
            key, ": no time or count may be negative");
    size_t bytes = 0;
    for (const std::string& word : probe.command()) bytes += word.size() + 1;
    Require(bytes <= kProbeCommandBytes && std::ranges::all_of(probe.command(), IsText), key,
            ": its command must be text of at most ", kProbeCommandBytes, " bytes");
  }

  void CheckProbesAndHooks(const v1::Container& container) {
    if (container.has_startup()) CheckProbe("startupProbe", container.startup(), false);
    if (container.has_liveness()) CheckProbe("livenessProbe", container.liveness(), false);
    if (container.has_post_start()) CheckProbe("postStart", container.post_start(), true);
    if (container.has_pre_stop()) CheckProbe("preStop", container.pre_stop(), true);
    Require(container.duty() != v1::DUTY_INIT ||
                !(container.has_startup() || container.has_liveness() ||
                  container.has_post_start() || container.has_pre_stop()),
            "initContainers: ", Quote(container.name()),
            " may have probes and hooks only as a sidecar, with restartPolicy: Always");
  }

  void CheckPodContainer(const v1::Container& container,
                         const std::map<std::string, const v1::Volume*>& volumes) {
    Require(container.pod_spec_json().empty(), "pod_spec_json: not for a pod");
    Require(!container.image().empty(), "image: is required in a pod");
    for (const v1::Variable& variable : container.variables()) CheckVariable(variable);
    CheckProbesAndHooks(container);
    std::set<std::string> paths;
    for (const v1::VolumeMount& mount : container.volume_mounts()) {
      const auto volume = volumes.find(mount.volume());
      Require(volume != volumes.end(), "volumeMounts: there is no volume ", Quote(mount.volume()));
      Require(mount.path().starts_with('/') && paths.insert(mount.path()).second,
              "volumeMounts: ", Quote(mount.path()),
              " is not an absolute path, or has two volumes");
      Require(StaysWithin(mount.sub_path()), "subPath: ", Quote(mount.sub_path()),
              " must be within its volume");
      Require(mount.sub_path().empty() || volume == volumes.end() ||
                  !volume->second->scratch().in_memory(),
              "subPath: not for a volume in memory");
    }
  }

  std::vector<std::string> problems_;
};

}  // namespace

std::vector<std::string> ValidatePods(const v1::JobSpec& spec) { return PodChecker().Run(spec); }

void ForEachValue(google::protobuf::Message& message, absl::FunctionRef<void(v1::Value&)> visit) {
  if (message.GetDescriptor() == v1::Value::descriptor())
    return visit(static_cast<v1::Value&>(message));
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr ||
        (field->is_map() && field->message_type()->map_value()->message_type() == nullptr))
      continue;
    if (!field->is_repeated()) ForEachValue(*reflection.MutableMessage(&message, field), visit);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      ForEachValue(*reflection.MutableRepeatedMessage(&message, field, i), visit);
  }
}

}  // namespace drover::formats
