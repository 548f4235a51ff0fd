#include "master/api/kubernetes/wire/protobuf_body.h"

#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <google/protobuf/unknown_field_set.h>

#include <map>

#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::kubernetes_api {
namespace {

using google::protobuf::UnknownField;

struct Field {
  const char* name;
  // "text", "bytes", "number", "boolean", "ignored", or a key of Messages. After "[]" it is a list,
  // and after "{}" a map.
  absl::string_view type;
};

// The fields of each message, by their numbers in Kubernetes's generated.proto files.
const std::map<absl::string_view, std::map<int, Field>>& Messages() {
  static const Field kMetadata = {"metadata", "Metadata"};
  static const Field kStatus = {"status", "ignored"};
  static const std::map<absl::string_view, std::map<int, Field>> kMessages = {
      {"Envelope", {{1, {"type", "Type"}}, {2, {"raw", "bytes"}}}},
      {"Type", {{1, {"apiVersion", "text"}}, {2, {"kind", "text"}}}},
      {"{}text", {{1, {"key", "text"}}, {2, {"value", "text"}}}},
      {"{}bytes", {{1, {"key", "text"}}, {2, {"value", "bytes"}}}},
      {"Metadata",
       {{1, {"name", "text"}},
        {2, {"generateName", "text"}},
        {3, {"namespace", "text"}},
        {5, {"uid", "text"}},
        {6, {"resourceVersion", "text"}},
        {8, {"creationTimestamp", "ignored"}},
        {11, {"labels", "{}text"}},
        {12, {"annotations", "{}text"}},
        {13, {"ownerReferences", "ignored"}}}},
      {"ConfigMap",
       {{1, kMetadata},
        {2, {"data", "{}text"}},
        {3, {"binaryData", "{}bytes"}},
        {4, {"immutable", "boolean"}}}},
      {"Secret",
       {{1, kMetadata},
        {2, {"data", "{}bytes"}},
        {3, {"type", "text"}},
        {4, {"stringData", "{}text"}},
        {5, {"immutable", "boolean"}}}},
      {"Namespace", {{1, kMetadata}, {2, {"spec", "ignored"}}, {3, kStatus}}},
      {"PriorityClass",
       {{1, kMetadata},
        {2, {"value", "number"}},
        {3, {"globalDefault", "boolean"}},
        {4, {"description", "text"}},
        {5, {"preemptionPolicy", "text"}}}},
      {"Pod", {{1, kMetadata}, {2, {"spec", "PodSpec"}}, {3, kStatus}}},
      {"PodSpec",
       {{2, {"containers", "[]Container"}},
        {3, {"restartPolicy", "text"}},
        {4, {"terminationGracePeriodSeconds", "number"}},
        {5, {"activeDeadlineSeconds", "number"}},
        {7, {"nodeSelector", "{}text"}},
        {15, {"imagePullSecrets", "[]Name"}},
        {20, {"initContainers", "[]Container"}},
        {24, {"priorityClassName", "text"}},
        {6, {"dnsPolicy", "text"}}}},
      {"Container",
       {{1, {"name", "text"}},
        {2, {"image", "text"}},
        {3, {"command", "[]text"}},
        {4, {"args", "[]text"}},
        {5, {"workingDir", "text"}},
        {7, {"env", "[]Variable"}},
        {8, {"resources", "Resources"}},
        {14, {"imagePullPolicy", "text"}}}},
      {"Name", {{1, {"name", "text"}}}},
      {"Resources", {{1, {"limits", "{}Quantity"}}, {2, {"requests", "{}Quantity"}}}},
      {"{}Quantity", {{1, {"key", "text"}}, {2, {"value", "Quantity"}}}},
      {"Quantity", {{1, {"text", "text"}}}},
      {"Variable", {{1, {"name", "text"}}, {2, {"value", "text"}}}},
      {"Job", {{1, kMetadata}, {2, {"spec", "JobSpec"}}, {3, kStatus}}},
      {"JobSpec",
       {{1, {"parallelism", "number"}},
        {2, {"completions", "number"}},
        {3, {"activeDeadlineSeconds", "number"}},
        {6, {"template", "Pod"}},
        {7, {"backoffLimit", "number"}},
        {8, {"ttlSecondsAfterFinished", "number"}},
        {9, {"completionMode", "text"}},
        {10, {"suspend", "boolean"}}}},
      {"CronJob", {{1, kMetadata}, {2, {"spec", "CronJobSpec"}}, {3, kStatus}}},
      {"CronJobSpec", {{1, {"schedule", "text"}}, {5, {"jobTemplate", "Job"}}}},
      {"DeleteOptions",
       {{1, {"gracePeriodSeconds", "ignored"}},
        {4, {"propagationPolicy", "text"}},
        {5, {"dryRun", "[]text"}}}}};
  return kMessages;
}

absl::StatusOr<Json> Decode(absl::string_view message, absl::string_view bytes);

// Go writes each field that is no pointer, and so cannot tell an empty one from an absent one.
bool IsEmpty(const UnknownField& field) {
  return field.type() == UnknownField::TYPE_VARINT
             ? field.varint() == 0
             : field.type() == UnknownField::TYPE_LENGTH_DELIMITED &&
                   field.length_delimited().empty();
}

absl::StatusOr<Json> ValueOf(absl::string_view type, const UnknownField& field) {
  const bool is_number = type == "number" || type == "boolean";
  if (field.type() != (is_number ? UnknownField::TYPE_VARINT : UnknownField::TYPE_LENGTH_DELIMITED))
    return Invalid("the body is not valid");
  if (type == "boolean") return field.varint() != 0;
  if (is_number) return static_cast<int64_t>(field.varint());
  if (type == "bytes") return absl::Base64Escape(field.length_delimited());
  if (type == "Quantity") {
    ASSIGN_OR_RETURN(const Json quantity, Decode(type, field.length_delimited()));
    return Json(quantity.value("text", ""));
  }
  if (type != "text") return Decode(type, field.length_delimited());
  if (!IsText(field.length_delimited())) return Invalid("the body has text that is not UTF-8");
  return std::string(field.length_delimited());
}

absl::StatusOr<Json> Decode(absl::string_view message, absl::string_view bytes) {
  const auto known = Messages().find(message);
  if (known == Messages().end()) return Invalid("send a ", Quote(message), " as JSON");
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return Invalid("the body is not valid");
  Json json = Json::object();
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& field = fields.field(i);
    const auto found = known->second.find(field.number());
    if (found == known->second.end()) {
      if (IsEmpty(field)) continue;
      return Invalid("field ", field.number(), " of ", message, " can be sent only as JSON; ",
                     "with kubectl, add --dry-run=client -o json | kubectl create -f -");
    }
    auto [name, type] = found->second;
    const bool is_list = absl::ConsumePrefix(&type, "[]");
    if (type == "ignored" || (!is_list && type == "text" && IsEmpty(field))) continue;
    ASSIGN_OR_RETURN(Json value, ValueOf(type, field));
    if (absl::StartsWith(type, "{}")) {
      json[name][value.value("key", "")] = value.value("value", "");
    } else {
      is_list ? json[name].push_back(std::move(value)) : void(json[name] = std::move(value));
    }
  }
  return json;
}

}  // namespace

absl::StatusOr<Json> DecodeProtobufBody(absl::string_view body) {
  if (!absl::ConsumePrefix(&body, absl::string_view("k8s\0", 4)))
    return Invalid("the body is not in Kubernetes's encoding");
  ASSIGN_OR_RETURN(const Json envelope, Decode("Envelope", body));
  const Json type = envelope.value("type", Json::object());
  std::string raw;
  absl::Base64Unescape(envelope.value("raw", ""), &raw);
  ASSIGN_OR_RETURN(Json json, Decode(type.value("kind", ""), raw));
  json.update(type);
  return json;
}

}  // namespace drover::kubernetes_api
