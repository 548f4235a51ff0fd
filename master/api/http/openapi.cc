#include "master/api/http/gateway.h"

namespace drover::api {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

class OpenApi {
 public:
  Json Describe(const google::protobuf::ServiceDescriptor& service) {
    Json paths;
    for (int i = 0; i < service.method_count(); ++i) {
      const auto& method = *service.method(i);
      const bool both_ways = method.client_streaming() && method.server_streaming();
      paths[kGatewayPrefix + std::string(method.name())] =
          both_ways ? Json{{"get", WebSocket(method)}} : Json{{"post", Operation(method)}};
    }
    const Json fields = {{"code", {{"type", "integer"}}}, {"message", {{"type", "string"}}}};
    schemas_["Error"] = ObjectOf(fields);
    const Json token = {{"type", "http"}, {"scheme", "bearer"}};
    return {{"openapi", "3.0.3"},
            {"info", {{"title", "Drover"}, {"version", DROVER_VERSION}}},
            {"security", Json::array({{{"token", Json::array()}}})},
            {"paths", paths},
            {"components", {{"schemas", schemas_}, {"securitySchemes", {{"token", token}}}}}};
  }

 private:
  static Json ObjectOf(Json properties) {
    return {
        {"type", "object"}, {"properties", std::move(properties)}, {"additionalProperties", false}};
  }
  static Json Text(const char* format) { return {{"type", "string"}, {"format", format}}; }
  static Json SchemaRef(const std::string& name) {
    return {{"$ref", "#/components/schemas/" + name}};
  }

  Json Content(const Descriptor& message, bool streamed) {
    if (&message == v1::Chunk::descriptor())
      return {{"application/octet-stream", {{"schema", Text("binary")}}}};
    if (!streamed) return {{"application/json", {{"schema", MessageSchema(message)}}}};
    const Json line = ObjectOf({{"result", MessageSchema(message)}, {"error", SchemaRef("Error")}});
    return {{"application/x-ndjson", {{"schema", line}}}};
  }

  Json Operation(const google::protobuf::MethodDescriptor& method) {
    const Json refusal = {
        {"application/json", {{"schema", ObjectOf({{"error", SchemaRef("Error")}})}}}};
    Json operation = {{"operationId", method.name()}};
    operation["requestBody"] = {{"required", true},
                                {"content", Content(*method.input_type(), false)}};
    operation["responses"]["200"] = {
        {"description", method.output_type()->name()},
        {"content", Content(*method.output_type(), method.server_streaming())}};
    operation["responses"]["default"] = {{"description", "A refusal"}, {"content", refusal}};
    if (authz::FindRule(std::string(method.name()))->audience == authz::Rule::kAnyone)
      operation["security"] = Json::array();
    return operation;
  }

  // Describes Attach. The query's parameters are the fields that gRPC's first piece would carry.
  Json WebSocket(const google::protobuf::MethodDescriptor& method) {
    const Json query = {{"name", "to"},
                        {"in", "query"},
                        {"style", "form"},
                        {"explode", true},
                        {"schema", MessageSchema(*v1::AttachRequest::descriptor())}};
    Json operation = Operation(method);
    operation.erase("requestBody");
    operation["parameters"] = Json::array({query});
    operation["responses"].erase("200");
    operation["responses"]["101"] = {{"description", "A WebSocket with these messages"},
                                     {"content", Content(*method.output_type(), false)}};
    return operation;
  }

  Json MessageSchema(const Descriptor& message) {
    if (message.full_name() == "google.protobuf.Timestamp") return Text("date-time");
    if (message.full_name() == "google.protobuf.Duration")
      return {{"type", "string"}, {"pattern", R"(^-?\d+(\.\d+)?s$)"}};
    const std::string name(message.full_name().substr(message.file()->package().size() + 1));
    if (!schemas_.emplace(name, nullptr).second) return SchemaRef(name);
    Json properties = Json::object();
    for (int i = 0; i < message.field_count(); ++i) {
      const FieldDescriptor& field = *message.field(i);
      properties[field.name()] =
          field.is_map()
              ? Json{{"type", "object"},
                     {"additionalProperties", ValueSchema(*field.message_type()->map_value())}}
          : field.is_repeated() ? Json{{"type", "array"}, {"items", ValueSchema(field)}}
                                : ValueSchema(field);
    }
    schemas_[name] = ObjectOf(properties);
    return SchemaRef(name);
  }

  Json ValueSchema(const FieldDescriptor& field) {
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_MESSAGE:
        return MessageSchema(*field.message_type());
      case FieldDescriptor::CPPTYPE_ENUM: {
        Json names;
        for (int i = 0; i < field.enum_type()->value_count(); ++i)
          names.push_back(field.enum_type()->value(i)->name());
        return {{"type", "string"}, {"enum", names}};
      }
      case FieldDescriptor::CPPTYPE_STRING:
        return field.type() == FieldDescriptor::TYPE_BYTES ? Text("byte")
                                                           : Json{{"type", "string"}};
      case FieldDescriptor::CPPTYPE_BOOL:
        return {{"type", "boolean"}};
      case FieldDescriptor::CPPTYPE_INT32:
      case FieldDescriptor::CPPTYPE_UINT32:
        return {{"type", "integer"}};
      case FieldDescriptor::CPPTYPE_INT64:
      case FieldDescriptor::CPPTYPE_UINT64:
        return Text(field.cpp_type() == FieldDescriptor::CPPTYPE_INT64 ? "int64" : "uint64");
      default:
        const Json special = {{"type", "string"}, {"enum", {"NaN", "Infinity", "-Infinity"}}};
        return {{"oneOf", Json::array({{{"type", "number"}}, special})}};
    }
  }

  Json schemas_ = Json::object();
};

}  // namespace

std::string DescribeGateway() {
  return OpenApi().Describe(*v1::Done::descriptor()->file()->service(0)).dump();
}

}  // namespace drover::api
