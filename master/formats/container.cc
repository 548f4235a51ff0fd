#include "master/formats/container.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>

namespace drover::formats {
namespace {

// One value for all slots, or a map by kind of slot.
Schema PerSlotType(const Schema& value) {
  return Schema::Either(
      Node::Kind::kMap,
      Schema::Object({{"cpu", value}, {"cuda", value.RenamedFrom("gpu")}, {"rocm", value}}), value);
}

bool IsAssignment(const std::string& text) {
  return absl::StrContains(text, '=') && text[0] != '=';
}

void Assign(const Json& assignments, google::protobuf::Map<std::string, std::string>& variables) {
  for (const std::string assignment : assignments) {
    if (!IsAssignment(assignment)) continue;
    const size_t equals = assignment.find('=');
    variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
}

template <typename Item>
void InheritByPath(const google::protobuf::RepeatedPtrField<Item>& defaults,
                   google::protobuf::RepeatedPtrField<Item>& items) {
  for (const Item& item : defaults) {
    if (std::none_of(items.begin(), items.end(), [&](const Item& own) {
          return own.container_path() == item.container_path();
        })) {
      *items.Add() = item;
    }
  }
}

}  // namespace

Schema EnvironmentSchema() {
  const Schema text = Schema::String();
  const Schema assignment = text.Check([](Json& value, const Cursor& cursor) {
    if (!IsAssignment(value)) cursor.Warn("is not NAME=VALUE, and sets nothing");
  });
  return Schema::Object({
      {"image", PerSlotType(text).Help("The image, or one for each of cpu, cuda and rocm.")},
      {"environment_variables",
       PerSlotType(Schema::ListOf(assignment)).Help("A list of NAME=VALUE.")},
      {"force_pull_image", Schema::Boolean().Help("Pull even if the node has it.")},
      {"image_entrypoint",
       Schema::Boolean().Help("Run the image's ENTRYPOINT, with the command as its arguments.")},
      {"registry_auth", Schema::Object({{"username", text},
                                        {"password", text.Secret()},
                                        {"auth", text.Secret()},
                                        {"email", text},
                                        {"serveraddress", text},
                                        {"identitytoken", text.Secret()},
                                        {"registrytoken", text.Secret()}})
                            .Help("A login for the registry, with Docker's keys.")},
      {"add_capabilities", Schema::ListOf(text).Help("Linux capabilities to add.")},
      {"drop_capabilities", Schema::ListOf(text).Help("And to drop.")},
  });
}

Schema BindMountsSchema() {
  return Schema::ListOf(Schema::Object({
      {"host_path", Schema::String().Required().Check([](Json& path, const Cursor& cursor) {
         if (!path.get<std::string>().starts_with('/')) cursor.Error("must be an absolute path");
       })},
      {"container_path", Schema::String().Required().Check([](Json& path, const Cursor& cursor) {
         if (path == "." || path == "") cursor.Error("must not be the working directory itself");
       })},
      {"read_only", Schema::Boolean().Default(false)},
      {"propagation", Schema::String().Default("rprivate")},
  }));
}

Schema DevicesSchema() {
  const Schema flag = Schema::String().Check([](Json& value, const Cursor& cursor) {
    static const RE2 kFlag("(/[^:]*):(/[^:]*)(?::([rwm]*))?");
    std::string host;
    std::string container;
    std::string mode;
    if (!RE2::FullMatch(value.get<std::string>(), kFlag, &host, &container, &mode)) {
      return cursor.Error("must look like /on/host:/in/container or /on/host:/in/container:rwm");
    }
    value = {
        {"host_path", host}, {"container_path", container}, {"mode", mode.empty() ? "mrw" : mode}};
  });
  return Schema::ListOf(
      Schema::Either(Node::Kind::kMap,
                     Schema::Object({{"host_path", Schema::String().Required()},
                                     {"container_path", Schema::String().Required()},
                                     {"mode", Schema::String().Default("mrw")}}),
                     flag));
}

void TranslateEnvironment(const Json& environment, v1::Container& container) {
  const Json image = environment.value("image", Json());
  const Json variables = environment.value("environment_variables", Json());
  if (image.is_string()) container.set_image(image.get<std::string>());
  if (variables.is_array()) Assign(variables, *container.mutable_environment());
  for (const char* kind : {"cpu", "cuda", "rocm"}) {
    auto& variants = *container.mutable_variants();
    if (image.contains(kind)) variants[kind].set_image(image[kind].get<std::string>());
    if (variables.contains(kind)) Assign(variables[kind], *variants[kind].mutable_environment());
  }
  if (environment.contains("force_pull_image")) {
    container.set_force_pull(environment["force_pull_image"]);
  }
  if (environment.contains("image_entrypoint"))
    container.set_image_entrypoint(environment["image_entrypoint"]);
  // The keys are the message's field names.
  const Json auth = environment.value("registry_auth", Json::object());
  for (const auto& entry : auth.items()) {
    v1::RegistryAuth::GetReflection()->SetString(
        container.mutable_registry_auth(),
        v1::RegistryAuth::GetDescriptor()->FindFieldByName(entry.key()),
        entry.value().get<std::string>());
  }
  for (const std::string name : environment.value("add_capabilities", Json::array())) {
    container.add_add_capabilities(name);
  }
  for (const std::string name : environment.value("drop_capabilities", Json::array())) {
    container.add_drop_capabilities(name);
  }
}

void TranslateBindMounts(const Json& mounts, v1::Container& container) {
  for (const Json& entry : mounts) {
    v1::Mount& mount = *container.add_mounts();
    mount.set_host_path(entry["host_path"].get<std::string>());
    mount.set_container_path(entry["container_path"].get<std::string>());
    mount.set_read_only(entry["read_only"]);
    mount.set_propagation(entry["propagation"].get<std::string>());
  }
}

void TranslateDevices(const Json& devices, v1::Container& container) {
  for (const Json& entry : devices) {
    v1::DeviceMount& device = *container.add_devices();
    device.set_host_path(entry["host_path"].get<std::string>());
    device.set_container_path(entry["container_path"].get<std::string>());
    device.set_mode(entry["mode"].get<std::string>());
  }
}

void InheritEnvironment(const v1::Container& defaults, v1::Container& container) {
  for (const auto& [kind, inherited] : defaults.variants()) {
    v1::Variant& variant = (*container.mutable_variants())[kind];
    if (container.image().empty() && variant.image().empty()) variant.set_image(inherited.image());
    for (const auto& variable : inherited.environment()) {
      if (!container.environment().contains(variable.first)) {
        variant.mutable_environment()->insert(variable);
      }
    }
  }
  if (container.image().empty()) container.set_image(defaults.image());
  container.mutable_environment()->insert(defaults.environment().begin(),
                                          defaults.environment().end());
  if (container.network_interface().empty())
    container.set_network_interface(defaults.network_interface());
  if (!container.has_user() && defaults.has_user()) *container.mutable_user() = defaults.user();
}

void InheritIsolation(const v1::Container& defaults, v1::Container& container) {
  InheritByPath(defaults.mounts(), *container.mutable_mounts());
  InheritByPath(defaults.devices(), *container.mutable_devices());
  container.mutable_add_capabilities()->MergeFrom(defaults.add_capabilities());
  container.mutable_drop_capabilities()->MergeFrom(defaults.drop_capabilities());
  if (container.shm_bytes() == 0) container.set_shm_bytes(defaults.shm_bytes());
  if (container.network().empty()) container.set_network(defaults.network());
  if (container.work_dir().empty()) container.set_work_dir(defaults.work_dir());
  if (!container.has_force_pull() && defaults.has_force_pull()) {
    container.set_force_pull(defaults.force_pull());
  }
  if (!container.has_image_entrypoint() && defaults.has_image_entrypoint())
    container.set_image_entrypoint(defaults.image_entrypoint());
  if (!container.has_registry_auth() && defaults.has_registry_auth()) {
    *container.mutable_registry_auth() = defaults.registry_auth();
  }
}

}  // namespace drover::formats
