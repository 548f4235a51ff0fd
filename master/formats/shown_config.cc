#include "master/formats/shown_config.h"

#include <map>
#include <vector>

namespace drover::formats {
namespace {

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

// The inherited assignments come first, and then the file's own in their order.
Json VariablesFor(const char* kind, const v1::Container& container, const Json& own_section) {
  const Json own = own_section.is_array() ? own_section : own_section.value(kind, Json::array());
  std::map<std::string, std::string> inherited(container.environment().begin(),
                                               container.environment().end());
  if (const auto variant = container.variants().find(kind); variant != container.variants().end()) {
    for (const auto& [name, value] : variant->second.environment()) inherited[name] = value;
  }
  for (const std::string assignment : own)
    inherited.erase(assignment.substr(0, assignment.find('=')));
  Json all = Json::array();
  for (const auto& [name, value] : inherited) {
    if (!name.starts_with("DROVER_") && name != "DET_EXPERIMENT_CONFIG")
      all.push_back(absl::StrCat(name, "=", value));
  }
  all.insert(all.end(), own.begin(), own.end());
  return all;
}

void CompleteEnvironment(const v1::Container& container, Json& environment) {
  Json own = environment["environment_variables"];
  if (!own.is_structured()) own = Json::array();
  Json images;
  Json variables;
  for (const char* kind : {"cpu", "cuda", "rocm"}) {
    const auto variant = container.variants().find(kind);
    const bool has_own = variant != container.variants().end() && !variant->second.image().empty();
    images[kind] = OrNull(has_own ? variant->second.image() : container.image());
    variables[kind] = VariablesFor(kind, container, own);
  }
  const auto list_of = [](const auto& words) {
    return Json(std::vector<std::string>(words.begin(), words.end()));
  };
  environment.update({{"image", images},
                      {"environment_variables", variables},
                      {"force_pull_image", container.force_pull()},
                      {"add_capabilities", list_of(container.add_capabilities())},
                      {"drop_capabilities", list_of(container.drop_capabilities())}});
  environment.emplace("ports", Json::object());
  environment.emplace("proxy_ports", Json::array());
  environment.emplace("pod_spec", nullptr);
}

}  // namespace

Json FolderSection(const std::string& host_path) {
  return {{"type", "shared_fs"}, {"host_path", host_path}, {"storage_path", nullptr}};
}

Json BucketSection(const v1::Bucket& bucket) {
  if (bucket.kind() == "azure") {
    return {{"type", "azure"},
            {"container", bucket.name() + (bucket.prefix().empty() ? "" : "/") + bucket.prefix()},
            {"account_url", bucket.endpoint()}};
  }
  Json section = {
      {"type", bucket.kind()}, {"bucket", bucket.name()}, {"prefix", OrNull(bucket.prefix())}};
  if (!bucket.endpoint().empty()) section["endpoint_url"] = bucket.endpoint();
  return section;
}

void CompleteConfig(const v1::Container& container, Json& config) {
  CompleteEnvironment(container, config["environment"]);
  config.emplace("data", Json::object());
  for (const char* key : {"max_slots", "shm_size"}) config["resources"].emplace(key, nullptr);
}

}  // namespace drover::formats
