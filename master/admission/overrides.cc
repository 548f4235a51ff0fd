#include "master/admission/overrides.h"

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "master/formats/experiment.h"

namespace drover::admission {
namespace {

constexpr char kPolicyFileName[] = "invariant_config";

bool HaveSameValue(const Node& a, const Node& b) {
  return a.kind == b.kind && a.text == b.text &&
         std::ranges::equal(a.children, b.children, HaveSameValue);
}

void MergeInvariant(Node change, Node& base, const std::string& path,
                    std::vector<std::string>& warnings) {
  if (change.kind == Node::Kind::kMap && base.kind == Node::Kind::kMap) {
    for (Node& entry : change.children) {
      const std::string inner = path.empty() ? entry.key : path + "." + entry.key;
      const auto known = std::ranges::find(base.children, entry.key, &Node::key);
      known == base.children.end() ? base.children.push_back(std::move(entry))
                                   : MergeInvariant(std::move(entry), *known, inner, warnings);
    }
  } else if (change.kind == Node::Kind::kList && base.kind == Node::Kind::kList &&
             (path == "bind_mounts" || path == "resources.devices" ||
              path.starts_with("environment.environment_variables"))) {
    for (Node& entry : change.children) {
      std::erase_if(base.children, std::bind_front(HaveSameValue, std::cref(entry)));
      base.children.push_back(std::move(entry));
    }
  } else {
    if (!HaveSameValue(change, base))
      warnings.push_back("warning: " + path + ": an admin's policy has replaced its value");
    base = std::move(change);
  }
}

}  // namespace

void MergeOverrides(Node change, Node& base) {
  if (change.kind != Node::Kind::kMap || base.kind != Node::Kind::kMap) {
    base = std::move(change);
    return;
  }
  for (Node& entry : change.children) {
    const auto known = std::ranges::find(base.children, entry.key, &Node::key);
    known == base.children.end() ? base.children.push_back(std::move(entry))
                                 : MergeOverrides(std::move(entry), *known);
  }
}

void ApplyInvariantConfigs(const std::vector<std::string>& configs, Node& file,
                           std::vector<std::string>& warnings) {
  if (file.kind != Node::Kind::kMap) return;
  for (const std::string& config : configs) {
    Diagnostics unused;
    for (Node& node : ParseYaml(config, kPolicyFileName, unused))
      MergeInvariant(std::move(node), file, "", warnings);
  }
}

absl::Status CheckInvariantConfig(const std::string& config) {
  if (config.size() > limits::kVariableBytes)
    return Invalid(kPolicyFileName, ": the limit is ", limits::kVariableBytes, " bytes");
  Diagnostics diagnostics;
  std::vector<Node> parts = ParseYaml(config, kPolicyFileName, diagnostics);
  RETURN_IF_ERROR(diagnostics.status());
  if (parts.size() != 1 || parts[0].kind != Node::Kind::kMap)
    return Invalid(kPolicyFileName, ": must be a map");
  for (const char* key : {"workspace", "project"}) {
    if (parts[0].Find(key) != nullptr)
      return Invalid(kPolicyFileName, ": ", key, ": cannot be set");
  }
  // Everyone whom a policy binds may read it.
  const Node* storage = parts[0].Find("checkpoint_storage");
  const Node* environment = parts[0].Find("environment");
  for (const char* key : {"secret_key", "connection_string", "credential", "registry_auth"}) {
    for (const Node* section : {storage, environment}) {
      if (section != nullptr && section->Find(key) != nullptr)
        return Invalid(kPolicyFileName, ": ", key,
                       ": users could read it here; put it in the master's settings");
    }
  }
  std::vector<Node> file = ParseYaml("{entrypoint: x, searcher: {name: single, metric: x}}",
                                     kPolicyFileName, diagnostics);
  MergeOverrides(std::move(parts[0]), file.at(0));
  formats::ReadExperiment(Cursor(file[0], diagnostics, false));
  return diagnostics.status();
}

}  // namespace drover::admission
