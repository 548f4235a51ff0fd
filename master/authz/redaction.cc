#include "master/authz/redaction.h"

#include <absl/container/flat_hash_set.h>

#include "common/config/schema.h"
#include "common/config/yaml.h"
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "drover/v1/api.pb.h"
#include "master/formats/specs/pod_spec.h"

namespace drover::authz {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::Message;

void Hide(std::string& text) {
  if (!text.empty()) text = kHidden;
}

// Hides credentials, which are never shown to anyone, not even their owner.
void HideCredentials(v1::JobSpec& spec) {
  formats::ForEachValue(spec, [](v1::Value& value) {
    if (value.protection() != v1::PROTECTION_NONE) value.clear_data();
  });
  for (v1::Role& role : *spec.mutable_roles()) {
    for (v1::Container* container : ContainersOf(role)) {
      if (!container->has_registry_auth()) continue;
      v1::RegistryAuth& auth = *container->mutable_registry_auth();
      for (std::string* secret : {auth.mutable_password(), auth.mutable_auth(),
                                  auth.mutable_identitytoken(), auth.mutable_registrytoken()})
        Hide(*secret);
    }
  }
}

void HideVariables(v1::Container& container) {
  for (auto& variable : *container.mutable_environment()) Hide(variable.second);
  for (auto& variant : *container.mutable_variants()) {
    for (auto& variable : *variant.second.mutable_environment()) Hide(variable.second);
  }
  for (v1::Variable& variable : *container.mutable_variables()) {
    if (variable.has_text() || variable.has_value()) variable.set_text(kHidden);
  }
  container.clear_pod_spec_json();
}

// Hides what is only for the owner and admins. Digests are hidden too, since they would confirm a
// guess at a value.
void HidePrivateData(v1::JobSpec& spec) {
  for (v1::Role& role : *spec.mutable_roles()) {
    if (!role.has_container()) continue;
    for (v1::Container* container : ContainersOf(role)) HideVariables(*container);
  }
  Hide(*spec.mutable_context_digest());
  if (spec.has_provenance()) spec.mutable_provenance()->clear_diff();
  if (spec.has_setup()) Hide(*spec.mutable_setup()->mutable_requirements());
  if (!spec.has_origin()) return;
  v1::Origin& origin = *spec.mutable_origin();
  origin.clear_revision();
  origin.clear_identity();
  origin.clear_manifest_json();
  origin.mutable_annotations()->erase(kLastAppliedAnnotation);
}

// Hides the VALUE in each string NAME=VALUE, at any depth of lists and maps.
void HideAssignments(Json& value) {
  if (value.is_structured()) {
    for (Json& item : value) HideAssignments(item);
  } else if (value.is_string()) {
    const std::string text = value;
    value = text.substr(0, text.find('=') + 1) + kHidden;
  }
}

// Hides the variables, pod spec and secrets in the config of an experiment or of a Determined
// command.
Json WithoutVariables(Json config) {
  if (!config.is_object()) return Json::object();
  if (const auto environment = config.find("environment");
      environment != config.end() && environment->is_object()) {
    if (environment->contains("environment_variables"))
      HideAssignments((*environment)["environment_variables"]);
    environment->erase("pod_spec");
  }
  if (const auto data = config.find("data"); data != config.end() && data->contains("secrets"))
    (*data)["secrets"] = kHidden;
  return config;
}

void HideInJson(std::string& text) {
  if (!text.empty()) text = WithoutVariables(Json::parse(text, nullptr, false)).dump();
}

void HideManifestValues(Json& value) {
  if (!value.is_structured()) return;
  for (Json& inner : value) HideManifestValues(inner);
  if (!value.is_object()) return;
  value.erase(kLastAppliedAnnotation);
  for (const char* list : {"env", "httpHeaders"}) {
    if (!value.contains(list)) continue;
    for (Json& entry : value[list]) {
      if (entry.contains("value")) entry["value"] = kHidden;
    }
  }
  // A flag of Volcano's plugin may hold a private key.
  if (value.contains("plugins") && value["plugins"].contains("ssh"))
    HideAssignments(value["plugins"]["ssh"]);
}

void HidePrivateData(v1::ExperimentSpec& spec) {
  HideInJson(*spec.mutable_config_json());
  Diagnostics unused;
  const std::vector<Node> nodes = ParseYaml(spec.file_yaml(), "", unused);
  spec.set_file_yaml(nodes.empty() ? ""
                                   : ToYaml(WithoutVariables(
                                         Schema::Any().Read(Cursor(nodes[0], unused, false)))));
}

// Whether a message of this type can hold anything to hide. Most responses cannot, and so are not
// traversed.
bool MayHoldSecrets(const Descriptor* type) {
  static const absl::flat_hash_set<const Descriptor*> kTypes = [] {
    absl::flat_hash_set<const Descriptor*> found = {v1::JobSpec::descriptor(),
                                                    v1::Job::descriptor(), v1::Object::descriptor(),
                                                    v1::Note::descriptor()};
    absl::flat_hash_set<const Descriptor*> seen;
    const std::function<bool(const Descriptor*)> search = [&](const Descriptor* message) {
      for (int i = seen.insert(message).second ? 0 : message->field_count();
           i < message->field_count(); ++i) {
        if (const Descriptor* inner = message->field(i)->message_type();
            inner != nullptr && search(inner))
          found.insert(message);
      }
      return found.contains(message);
    };
    const auto* calls = v1::Done::descriptor()->file()->service(0);
    for (int i = 0; i < calls->method_count(); ++i) search(calls->method(i)->output_type());
    return found;
  }();
  return kTypes.contains(type);
}

template <typename Type>
Type* As(Message& message) {
  return message.GetDescriptor() == Type::descriptor() ? static_cast<Type*>(&message) : nullptr;
}

void RedactMessage(const auth::Caller& caller, Message& message, bool may_see_private) {
  if (!MayHoldSecrets(message.GetDescriptor())) return;
  if (auto* job = As<v1::Job>(message)) {
    if (!MaySeePrivateData(caller, *job)) job->clear_spec_digest();
    return;
  }
  if (auto* spec = As<v1::JobSpec>(message)) {
    HideCredentials(*spec);
    if (!may_see_private) HidePrivateData(*spec);
    return;
  }
  if (auto* note = As<v1::Note>(message)) {
    if (note->key() == "determined/command" && !MaySeePrivateData(caller, note->owner()) &&
        caller.name != note->about())
      HideInJson(*note->mutable_json());
    return;
  }
  if (auto* object = As<v1::Object>(message)) {
    may_see_private = MaySeePrivateData(caller, object->owner());
    if (!may_see_private) object->clear_revision();
    if (!may_see_private) object->clear_manifest_json();
    if (!may_see_private && object->has_job()) object->mutable_job()->clear_identity();
    if (object->key().starts_with("secret/") && object->has_entries()) {
      for (auto& entry : *object->mutable_entries()->mutable_values()) entry.second.clear_data();
    }
  }
  if (const auto* found = As<v1::GetJobResponse>(message))
    may_see_private = MaySeePrivateData(caller, found->job());
  if (const auto* found = As<v1::GetExperimentResponse>(message))
    may_see_private = MaySeePrivateData(caller, found->experiment().owner());
  if (As<v1::SubmitResponse>(message) != nullptr) may_see_private = true;
  if (auto* spec = As<v1::ExperimentSpec>(message); spec != nullptr && !may_see_private)
    HidePrivateData(*spec);

  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (!MayHoldSecrets(field->message_type())) continue;
    if (!field->is_repeated())
      RedactMessage(caller, *reflection.MutableMessage(&message, field), may_see_private);
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      RedactMessage(caller, *reflection.MutableRepeatedMessage(&message, field, i),
                    may_see_private);
  }
}

}  // namespace

bool MaySeePrivateData(const auth::Caller& caller, const std::string& owner) {
  return caller.rights->admin() || caller.name == owner;
}

bool MaySeePrivateData(const auth::Caller& caller, const v1::Job& job) {
  return MaySeePrivateData(caller, job.owner()) || caller.job == JobId{job.id()};
}

void HideInManifest(std::string& json) {
  if (json.empty()) return;
  Json manifest = Json::parse(json);
  HideManifestValues(manifest);
  json = manifest.dump();
}

void Redact(const auth::Caller& caller, Message& response) {
  RedactMessage(caller, response, /*may_see_private=*/false);
}

}  // namespace drover::authz
