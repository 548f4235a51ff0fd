// The kinds that jobs refer to.

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/pod.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

// Translates a ConfigMap or a Secret. No error message shows a value, since it may be a secret.
std::vector<Item> TranslateEntries(const Manifest& manifest) {
  const bool secret = manifest.json["kind"] == "Secret";
  v1::Object object = manifest.NewObject();
  v1::Entries& entries = *object.mutable_entries();
  entries.set_immutable(manifest.json.value("immutable", false));
  size_t bytes = 0;
  for (const bool encoded : {true, false}) {
    const char* section =
        secret ? (encoded ? "data" : "stringData") : (encoded ? "binaryData" : "data");
    for (const Cursor& entry : manifest.at[section].Children()) {
      const std::string& key = entry.node().key;
      if (!RE2::FullMatch(key, R"([\w.-]{1,253})") || key == "." || key.starts_with(".."))
        entry.Error("a key has only letters, digits, -, _ and .");
      if (!entry.node().children.empty()) entry.Error("must be a string");
      v1::Value& value = (*entries.mutable_values())[key];
      value.set_protection(secret ? v1::PROTECTION_SECRET : v1::PROTECTION_NONE);
      value.set_data(entry.present() ? entry.node().text : "");
      if (encoded && !absl::Base64Unescape(std::string(value.data()), value.mutable_data()))
        entry.Error("is not base64");
      bytes += key.size() + value.data().size();
    }
  }
  if (bytes > limits::kEntriesBytes)
    manifest.at["data"].Error("is larger than the limit of " + FormatBytes(limits::kEntriesBytes));
  return {std::move(object)};
}

Schema EntriesSchema() {
  return Schema::Custom([](const Cursor& cursor) {
    if (cursor.node().kind != Node::Kind::kMap) cursor.Error("must be a map");
    return Json();
  });
}

v1::Amounts AmountsOf(const Json& quantities, const Cursor& at) {
  v1::Amounts amounts;
  for (const auto& entry : quantities.items()) {
    if (entry.key() == "pods" || entry.key() == "ephemeral-storage") {
      at[entry.key()].Warn("has no effect: it is not counted");
    } else {
      (*amounts.mutable_of())[entry.key() == "cpu"          ? "cpus"
                              : IsSlotResource(entry.key()) ? "slots"
                                                            : entry.key()] +=
          entry.value().get<double>();
    }
  }
  return amounts;
}

// Volcano's older way to nest queues: the hierarchy "root/eng/prod" with the weights "1/2/8" puts
// the queue under a parent named "root-eng".
void AddHierarchy(const Cursor& annotations, v1::SetQueueRequest& queue, std::vector<Item>& items) {
  const Cursor at = annotations["volcano.sh/hierarchy-weights"];
  const std::vector<std::string> path =
      absl::StrSplit(annotations["volcano.sh/hierarchy"].node().text, '/');
  const std::vector<std::string> weights = absl::StrSplit(at.node().text, '/');
  if (weights.size() != path.size() || path.size() > limits::kQueueDepth)
    return at.Error("must have one weight for each step of volcano.sh/hierarchy");
  std::string name = path[0];
  for (size_t step = 1; step < path.size(); ++step) {
    double weight = 0;
    if (!absl::SimpleAtod(weights[step], &weight) || weight <= 0)
      return at.Error("weights must be above 0");
    v1::SetQueueRequest& ancestor_or_self =
        step + 1 == path.size()
            ? queue
            : std::get<v1::SetQueueRequest>(items.emplace_back(v1::SetQueueRequest()));
    ancestor_or_self.set_pool(queue.pool());
    ancestor_or_self.set_parent(step == 1 ? "" : name);
    ancestor_or_self.set_weight(weight);
    name += "-" + path[step];
    if (&ancestor_or_self != &queue) ancestor_or_self.set_name(name);
  }
}

std::vector<Item> TranslateQueue(const Manifest& manifest) {
  const Json& spec = manifest.spec();
  const Cursor at = manifest.at["spec"];
  if (manifest.name == "root") {
    at.Warn("has no effect: the root queue is the pool itself");
    return {};
  }
  v1::SetQueueRequest queue;
  queue.set_name(manifest.name);
  queue.set_pool(At(manifest.json["metadata"], "annotations").value("drover/pool", ""));
  queue.set_parent(spec["parent"] == "root" ? "" : spec["parent"].get<std::string>());
  queue.set_weight(spec["weight"]);
  queue.set_reclaimable(spec["reclaimable"]);
  *queue.mutable_cap() = AmountsOf(At(spec, "capability"), at["capability"]);
  *queue.mutable_deserved() = AmountsOf(At(spec, "deserved"), at["deserved"]);
  *queue.mutable_guarantee() =
      AmountsOf(At(At(spec, "guarantee"), "resource"), at["guarantee"]["resource"]);
  std::vector<Item> items;
  if (const Cursor annotations = manifest.at["metadata"]["annotations"];
      annotations["volcano.sh/hierarchy"].present())
    AddHierarchy(annotations, queue, items);
  items.emplace_back(std::move(queue));
  return items;
}

}  // namespace

Kind ConfigMapKind() {
  return {.name = "ConfigMap",
          .api_versions = {"v1"},
          .fields = {{"data", EntriesSchema()},
                     {"binaryData", EntriesSchema()},
                     {"immutable", Schema::Boolean()}},
          .translate = TranslateEntries};
}

Kind SecretKind() {
  // A secret's purpose follows from its keys, so `type` is accepted and not used.
  return {.name = "Secret",
          .api_versions = {"v1"},
          .fields = {{"data", EntriesSchema()},
                     {"stringData", EntriesSchema()},
                     {"type", Schema::String()},
                     {"immutable", Schema::Boolean()}},
          .translate = TranslateEntries};
}

Kind ClaimKind() {
  return {.name = "PersistentVolumeClaim",
          .api_versions = {"v1"},
          .fields = {{"spec", ClaimSpec()}},
          .translate = [](const Manifest& manifest) -> std::vector<Item> {
            v1::Object object = manifest.NewObject();
            object.mutable_claim();
            return {std::move(object)};
          }};
}

Kind PriorityClassKind() {
  return {.name = "PriorityClass",
          .api_versions = {"scheduling.k8s.io/v1", "scheduling.k8s.io/v1beta1"},
          .fields = {{"value", BoundedInteger(-2147483648.0, 1e9).Required()},
                     {"globalDefault", Schema::Boolean().Default(false)},
                     {"description", Schema::String()},
                     {"preemptionPolicy",
                      Ignored("the pool's policy decides", "PreemptLowerPriority")}},
          .translate = [](const Manifest& manifest) -> std::vector<Item> {
            v1::Object object = manifest.NewObject();
            object.mutable_priority_class()->set_value(manifest.json["value"]);
            object.mutable_priority_class()->set_global_default(manifest.json["globalDefault"]);
            return {std::move(object)};
          }};
}

// A namespace is a workspace, which needs no creating, so the manifest yields nothing.
Kind NamespaceKind() {
  return {.name = "Namespace",
          .api_versions = {"v1"},
          .fields = {{"spec", Ignored()}},
          .translate = [](const Manifest& /*manifest*/) { return std::vector<Item>(); }};
}

Kind QueueKind() {
  const Schema amounts = Schema::MapOf(Quantity());
  const Schema spec = Schema::Object({{"weight", BoundedInteger(1, 65535).Default(1)},
                                      {"capability", amounts},
                                      {"deserved", amounts},
                                      {"guarantee", Schema::Object({{"resource", amounts}})},
                                      {"reclaimable", Schema::Boolean().Default(true)},
                                      {"parent", Schema::String().Default("")},
                                      {"priority", Ignored("queues go by their shares", 0)},
                                      {"dequeueStrategy", Ignored("", "traverse")},
                                      {"type", Ignored()},
                                      {"extendClusters", Ignored()},
                                      {"affinity", Unsupported()}});
  return {.name = "Queue",
          .api_versions = {"scheduling.volcano.sh/v1beta1"},
          .fields = {{"spec", spec.Default(Json::object())}},
          .translate = TranslateQueue};
}

}  // namespace drover::formats::kubernetes
