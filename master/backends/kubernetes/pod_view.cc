#include "master/backends/kubernetes/pod_view.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/model/registries.h"
#include "master/backends/kubernetes/informer.h"

namespace drover::kubernetes {
namespace {

// Returns a pod's effective requests, as Kubernetes's scheduler computes them.
Amounts RequestsOf(const Json& spec) {
  Amounts running;
  Amounts peak;
  for (const Json& container : Field(spec, "/initContainers")) {
    for (const auto& [name, amount] : AmountsOf(Field(container, "/resources/requests"))) {
      peak[name] = std::max(peak[name], running[name] + amount);
      if (TextAt(container, "/restartPolicy") == "Always") running[name] += amount;
    }
  }
  for (const Json& container : Field(spec, "/containers")) {
    for (const auto& [name, amount] : AmountsOf(Field(container, "/resources/requests")))
      running[name] += amount;
  }
  for (const auto& [name, amount] : running) peak[name] = std::max(peak[name], amount);
  for (const auto& [name, amount] : AmountsOf(Field(spec, "/resources/requests")))
    peak[name] = amount;
  for (const auto& [name, amount] : AmountsOf(Field(spec, "/overhead"))) peak[name] += amount;
  return peak;
}

std::string MessageOrReason(const Json& state) {
  const std::string message = TextAt(state, "/message");
  return message.empty() ? TextAt(state, "/reason") : message;
}

// Notes any problem in a container's status, and returns whether the container has started.
bool ReadContainer(const Json& status, PodView& view) {
  const std::string name = TextAt(status, "/name");
  const Json& waiting = Field(status, "/state/waiting");
  const std::string waiting_reason = TextAt(waiting, "/reason");
  if (absl::StrContains(waiting_reason, "Image")) {
    (absl::StrContains(waiting_reason, "Never") || waiting_reason == "InvalidImageName"
         ? view.failure
         : view.stall) =
        ExitOf(IsFinalPullError(waiting_reason + " " + MessageOrReason(waiting))
                   ? v1::EXIT_REASON_IMAGE_NOT_FOUND
                   : v1::EXIT_REASON_LOST,
               "cannot pull " + TextAt(status, "/image") + ": " + MessageOrReason(waiting));
  } else if (waiting_reason.ends_with("Error")) {
    view.stall = ExitOf(v1::EXIT_REASON_START_FAILED, name + ": " + MessageOrReason(waiting));
  }
  const Json& ended = Field(status, "/state/terminated");
  const std::string cause = TextAt(ended, "/reason");
  view.out_of_memory = view.out_of_memory || cause == "OOMKilled";
  if (name == kPrepareContainer && !ended.is_null()) {
    view.prepared = Field(ended, "/exitCode") == 0;
    const std::string output(absl::StripAsciiWhitespace(MessageOrReason(ended)));
    if (!view.prepared)
      view.failure = ExitOf(v1::EXIT_REASON_START_FAILED, output.substr(output.rfind('\n') + 1));
  } else if (cause == "StartError" || cause == "ContainerCannotRun") {
    view.failure = ExitOf(v1::EXIT_REASON_START_FAILED, name + ": " + MessageOrReason(ended));
  } else if (name == kAgentContainer && !ended.is_null() && !view.failure) {
    view.failure = ExitOf(v1::EXIT_REASON_LOST, "the agent in its pod has ended: " + cause);
  }
  return !ended.is_null() || !Field(status, "/state/running").is_null();
}

void ReadProgress(const Json& pod, PodView& view) {
  view.address = TextAt(pod, "/status/podIP");
  view.uid = TextAt(pod, "/metadata/uid");
  absl::ParseTime(absl::RFC3339_full, TextAt(pod, "/metadata/creationTimestamp"), &view.start_time,
                  nullptr);
  if (const Json placed = ConditionOf(pod, "PodScheduled"); !view.scheduled) {
    view.stall =
        ExitOf(v1::EXIT_REASON_LOST,
               "Kubernetes did not place its pod: " +
                   (placed.is_null() ? "no scheduler has looked at it" : MessageOrReason(placed)));
  }
  for (const Json& status : Field(pod, "/status/initContainerStatuses"))
    view.init_started =
        (ReadContainer(status, view) && Field(status, "/name") == kPrepareContainer) ||
        view.init_started;
  const Json& statuses = Field(pod, "/status/containerStatuses");
  view.up = !statuses.empty() && !view.address.empty();
  for (const Json& status : statuses) view.up = ReadContainer(status, view) && view.up;
  view.init_started = view.init_started || view.up;
  const auto passed = [&](const Json& container) {
    return (!container.contains("readinessProbe") && !container.contains("startupProbe")) ||
           std::any_of(statuses.begin(), statuses.end(), [&](const Json& status) {
             return Field(status, "/name") == Field(container, "/name") &&
                    Field(status, "/ready") == true;
           });
  };
  const Json& containers = Field(pod, "/spec/containers");
  view.ready = view.up && std::all_of(containers.begin(), containers.end(), passed);

  if (const Json target = ConditionOf(pod, "DisruptionTarget");
      TextAt(target, "/status") == "True") {
    view.disruption = "its pod was evicted: " + MessageOrReason(target);
  } else if (!TextAt(pod, "/status/reason").empty()) {
    view.disruption = "its node has ended its pod: " + MessageOrReason(Field(pod, "/status"));
  } else if (!TextAt(pod, "/metadata/deletionTimestamp").empty()) {
    view.disruption = "its pod was deleted";
  }
  if (!view.disruption.empty() && (view.finished || view.failure))
    view.failure = ExitOf(v1::EXIT_REASON_LOST, view.disruption);
  if (view.finished && !view.failure)
    view.failure = ExitOf(v1::EXIT_REASON_START_FAILED, "an init container of its pod has failed");
}

}  // namespace

PodView ViewOf(const Json& pod, const std::string& cluster_id) {
  const std::string phase = TextAt(pod, "/status/phase");
  PodView view = {.key = KeyOf(pod),
                  .node = TextAt(pod, "/spec/nodeName"),
                  .finished = phase == "Succeeded" || phase == "Failed"};
  view.scheduled = !view.node.empty();
  const Json& labels = Field(pod, "/metadata/labels");
  const Json& priority = Field(pod, "/spec/priority");
  const bool is_placeholder =
      labels.contains(kPlaceholderLabel) && priority.is_number() && priority < 0;
  if (!view.finished && !is_placeholder) view.requests = RequestsOf(Field(pod, "/spec"));
  if (const Json& annotations = Field(pod, "/metadata/annotations");
      labels.contains(kPlaceholderLabel) && labels[kPlaceholderLabel] == cluster_id &&
      annotations.contains(kPoolAnnotation))
    view.placeholder_pool = annotations[kPoolAnnotation];
  if (!labels.contains(kClusterLabel) || labels[kClusterLabel] != cluster_id ||
      labels.contains(kFinishedLabel))
    return view;
  try {
    view.assignment =
        Json::parse(
            pod.at("metadata").at("annotations").at(kAssignmentAnnotation).get<std::string>())
            .get<PodAssignment>();
  } catch (const Json::exception&) {
    return view;
  }
  view.node = view.assignment->node;
  ReadProgress(pod, view);
  return view;
}

v1::Exit ExitOf(v1::ExitReason reason, const std::string& message) {
  v1::Exit exit;
  exit.set_reason(reason);
  exit.set_code(125);
  exit.set_message(ToText(message.substr(0, 2000)));
  return exit;
}

}  // namespace drover::kubernetes
