#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <string>
#include <vector>

namespace drover {

inline constexpr char kDefaultWorkspace[] = "default";
// Where `kubectl apply` keeps a copy of the whole manifest.
inline constexpr char kLastAppliedAnnotation[] = "kubectl.kubernetes.io/last-applied-configuration";

// Names an object, as "secret/login" and "tfjob/vision/mnist" do.
struct ObjectKey {
  // Returns the key as text. `kind` may also be a manifest's kind, such as "PersistentVolumeClaim".
  static std::string Of(absl::string_view kind, absl::string_view workspace,
                        absl::string_view name);
  static absl::StatusOr<ObjectKey> Parse(absl::string_view text);
  static const std::vector<std::string>& Kinds();

  // Whether objects of this kind belong to no workspace.
  bool is_global() const { return kind == "priorityclass" || kind == "clustertrainingruntime"; }
  std::string ToString() const { return Of(kind, workspace, name); }

  std::string kind;
  std::string workspace;
  std::string name;
};

// Whether `text` is a DNS label as in Kubernetes: up to 63 lower-case letters, digits and inner
// hyphens.
bool IsDnsLabel(absl::string_view text);
// Whether `text` is such labels joined by dots, with up to 253 characters in all.
bool IsDnsName(absl::string_view text);

}  // namespace drover
