#include "cli/output/json_output.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <cmath>
#include <iostream>
#include <map>
#include <string>
#include <utility>

#include "common/base/time.h"
#include "common/model/reference.h"
#include "drover/v1/experiment.pb.h"

namespace drover::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using nlohmann::ordered_json;

// TASK_STATE_RUNNING of TaskState becomes "running".
std::string EnumName(const google::protobuf::EnumValueDescriptor& value) {
  std::string prefix(value.type()->name());
  RE2::GlobalReplace(&prefix, "([a-z])([A-Z])", "\\1_\\2");
  return absl::AsciiStrToLower(
      absl::StripPrefix(value.name(), absl::AsciiStrToUpper(prefix) + "_"));
}

ordered_json FloatToJson(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  if (std::abs(value) < 1e15 && value == std::floor(value)) return std::llround(value);
  return value;
}

// `index` is negative for a field that is not repeated.
ordered_json ValueOf(const Message& message, const FieldDescriptor* field, int index) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
#define DROVER_GET(Type)                            \
  (index < 0 ? reflection.Get##Type(message, field) \
             : reflection.GetRepeated##Type(message, field, index))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return DROVER_GET(Int32);
    case FieldDescriptor::CPPTYPE_INT64:
      return DROVER_GET(Int64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return DROVER_GET(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return DROVER_GET(UInt64);
    case FieldDescriptor::CPPTYPE_BOOL:
      return DROVER_GET(Bool);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return FloatToJson(DROVER_GET(Float));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return FloatToJson(DROVER_GET(Double));
    case FieldDescriptor::CPPTYPE_ENUM:
      return EnumName(*DROVER_GET(Enum));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(DROVER_GET(Message));
    case FieldDescriptor::CPPTYPE_STRING:
      break;
  }
  const std::string text = DROVER_GET(String);
#undef DROVER_GET
  if (!field->name().ends_with("_json")) return text;
  return text.empty() ? ordered_json() : ordered_json::parse(text, nullptr, false);
}

ordered_json FieldOf(const Message& message, const FieldDescriptor* field) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (!field->is_repeated()) {
    return field->has_presence() && !reflection.HasField(message, field)
               ? ordered_json()
               : ValueOf(message, field, -1);
  }
  ordered_json items = ordered_json::array();
  for (int i = 0; i < reflection.FieldSize(message, field); ++i)
    items.push_back(ValueOf(message, field, i));
  if (!field->is_map()) return items;
  std::map<std::string, ordered_json> sorted;
  for (ordered_json& entry : items) sorted[entry["key"]] = std::move(entry["value"]);
  return sorted;
}

// A config map may hold bytes that are not text.
std::string Dump(const ordered_json& value, int indent) {
  return value.dump(indent, ' ', false, ordered_json::error_handler_t::replace);
}

}  // namespace

ordered_json ToJson(const Message& message) {
  if (const auto* time = dynamic_cast<const google::protobuf::Timestamp*>(&message)) {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", FromProto(*time), absl::UTCTimeZone());
  }
  if (const auto* duration = dynamic_cast<const google::protobuf::Duration*>(&message)) {
    return absl::ToDoubleSeconds(FromProto(*duration));
  }
  ordered_json object = ordered_json::object();
  if (const auto* job = dynamic_cast<const v1::Job*>(&message))
    object["ref"] = Reference(JobId{job->id()}).ToString();
  if (const auto* experiment = dynamic_cast<const v1::Experiment*>(&message)) {
    object["ref"] = Reference(ExperimentId{experiment->id()}).ToString();
  }
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    object[std::string(absl::StripSuffix(field->name(), "_json"))] = FieldOf(message, field);
  }
  return object;
}

void PrintJson(const ordered_json& value) { std::cout << Dump(value, 2) << '\n'; }

void JsonArrayPrinter::Add(const ordered_json& value) {
  std::cout << (std::exchange(empty_, false) ? "[\n" : ",\n") << Dump(value, -1);
}

void JsonArrayPrinter::Finish() const { std::cout << (empty_ ? "[]\n" : "\n]\n"); }

}  // namespace drover::cli
