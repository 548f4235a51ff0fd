#pragma once

#include <utility>
#include <vector>

#include "common/config/schema.h"

// The parts of master.yaml, for master_schema.cc to put together.
namespace drover::config {

// A key that this version knows and does not act on.
inline Schema Ignored() { return Schema::Any().Warn("has no effect in this version"); }
inline Schema Port() { return Schema::Integer().Min(0).Max(65535); }
inline Schema Switch(bool default_value, const char* help) {
  return Schema::Boolean().Default(default_value).Help(help);
}
inline Schema Text(const char* help) { return Schema::String().Help(help); }
inline Schema Section(std::vector<Schema::Field> fields) {
  return Schema::Object(std::move(fields)).Default(Json::object());
}

// security_schema.cc
Schema SecuritySchema();
Schema OidcSchema();
Schema InternalSchema();

// services_schema.cc
Schema Url(const char* help);
Schema LoggingSchema();
Schema RetentionSchema();
Schema UserLimitsSchema();
Schema TelemetrySchema();
Schema WebhooksSchema();

// provider_schema.cc
Schema ProviderSchema();

// kubernetes_schema.cc
std::vector<Schema::Field> KubernetesFields();
void CheckKubernetes(Json& manager, const Cursor& cursor);
void ResolveKubernetesPool(const Json& manager, Json& pool, const Cursor& cursor);

// resources_schema.cc
Schema TaskDefaultsSchema(bool with_defaults);
Schema ResourceManagerSchema();
Schema AdditionalManagersSchema();
Schema PoolSchema();
// Checks the pools against each other, and fills in what each inherits.
void ResolvePools(Json& settings, const Cursor& cursor);

}  // namespace drover::config
