#include "master/formats/kubernetes/annotations.h"

#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/model/object_key.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {

void ReadAnnotations(const Manifest& manifest, v1::JobSpec& spec) {
  static const std::vector<std::string> kKnownKeys = {"drover/pool",
                                                      "drover/queue",
                                                      "drover/preemptible",
                                                      "drover/restart",
                                                      "drover/stall-timeout",
                                                      "drover/starting-timeout",
                                                      "drover/tensorboard-logdir",
                                                      "drover/tensorboard-image"};
  const Cursor annotations = manifest.at["metadata"]["annotations"];
  for (const Cursor& entry : annotations.Children()) {
    const std::string& key = entry.node().key;
    const std::string& value = entry.node().text;
    if (key != kLastAppliedAnnotation) (*spec.mutable_origin()->mutable_annotations())[key] = value;
    if (key.starts_with("drover/") && std::ranges::count(kKnownKeys, key) == 0)
      entry.Error("unknown key" + Suggestion(key, kKnownKeys));
    if (key.starts_with("kueue.x-k8s.io/podset-"))
      entry.Warn("has no effect here: it belongs on a pod template");
    if (key == "drover/pool") spec.set_pool(value);
    if (key == "drover/queue" || key == "scheduling.volcano.sh/queue-name") spec.set_queue(value);
    if (key == "drover/preemptible" || key == "volcano.sh/preemptable")
      spec.set_preemptible(Schema::Boolean().Read(entry) == true);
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
  }
  for (const auto& label : At(manifest.json["metadata"], "labels").items())
    spec.add_labels(label.key() + "=" + label.value().get<std::string>());
}

}  // namespace drover::formats::kubernetes
