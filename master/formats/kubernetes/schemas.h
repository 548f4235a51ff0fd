#pragma once

#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/config/schema.h"

// Parts that the schemas of several kinds have.
namespace drover::formats::kubernetes {

// A key that is ignored. It draws a warning unless its value is empty or `default_value`.
Schema Ignored(const std::string& why = "", const Json& default_value = nullptr);
// A key that cannot be ignored without changing the result or weakening security. It is an error
// unless its value is empty or `default_value`.
Schema Unsupported(const Json& default_value = nullptr);

Schema BoundedInteger(double min = 0, double max = 2147483647);
Schema Replicas();
Schema Strings();
Schema StringMap();
// A Kubernetes quantity, such as "100m", "4Gi" or 1e3. It is read as a number.
Schema Quantity();
Schema DnsLabel();
Schema DnsName();
Schema AbsolutePath();
Schema Metadata();
// `{name: ...}`
Schema NameReference();
// A list whose items have different values under `key`.
Schema UniqueList(const Schema& item, const std::string& key = "name");
// For an object that has exactly one of these keys, or with `optional` at most one.
Schema::Rule OneOf(const std::vector<std::string>& keys, bool optional = false);

Schema ClaimSpec();
Schema VariableList();
Schema ResourceRequirements();
Schema ContainerSecurity();
Schema VolumeMounts();
Schema NodeAffinity();
Schema Tolerations(const Schema& seconds);
// A pod's spec without its containers, and with them. `deadline` reads activeDeadlineSeconds.
Schema PodSettings(const Schema& deadline = Unsupported());
Schema PodSpec(const Schema& deadline);
Schema PodTemplate();

// Returns the list or the map under a key, or an empty map if the key is missing.
const Json& At(const Json& object, const std::string& key);
google::protobuf::Duration SecondsOf(const Json& seconds);

}  // namespace drover::formats::kubernetes
