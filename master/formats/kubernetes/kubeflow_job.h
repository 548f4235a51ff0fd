#pragma once

#include <string>
#include <vector>

#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/pod.h"

// What the kinds of kubeflow.org share: a run policy, and a map of replica types.
namespace drover::formats::kubernetes {

// How the kinds differ.
struct Flavor {
  const char* roles_key;
  // The replica types, in the order of their ranks.
  std::vector<std::string> types;
  // The name of the main container. Empty if that is the first container.
  std::string container;
  const char* port_name;
  int port;
};

// Returns the schema of a kind's `spec`. `flavor` must outlive it.
Schema KubeflowSpec(const Flavor& flavor, const std::vector<Schema::Field>& kind_fields);

// Drafts a job from what KubeflowSpec has read. The constructor applies the run policy.
class KubeflowJob {
 public:
  struct RoleDefaults {
    const char* restart_policy;
    // Whether the whole job restarts when one task fails, and when one is lost.
    bool fails_together = false;
    bool lost_together = false;
    int replicas = 1;
    // Whether a failure is retried whatever the restart policy says.
    bool always_retried = false;
  };

  KubeflowJob(const Manifest& manifest, const Flavor& flavor, plugins::Draft& draft,
              Json& identity);

  // Adds the role of that name to the draft. Returns null if the manifest has no such role.
  // `names.fields` take the place of the usual labels with those keys, and an empty value removes
  // one.
  v1::Role* Add(const std::string& name, const RoleDefaults& defaults, PodNames names = {});

  // Reports an error if the role, which may be null, has several replicas.
  void RequireSingle(const v1::Role* role) const;

  // Makes the job complete on this event of the role, and returns that policy. Returns null if
  // there is no role, or it is always restarted.
  static v1::Policy* CompleteOn(v1::Role* role, v1::Event event);

  void LetWorkersScale();

  // Applies Arena's annotation job-role-sequence: each role starts once the one before it is ready.
  void ApplyRoleSequence(const Cursor& at);

 private:
  Cursor CursorOf(const std::string& role) const;
  void AddLabels(int replicas, PodNames& names) const;
  void SetRestarts(const std::string& policy, const RoleDefaults& defaults, v1::Role& role) const;

  const Json& spec_;
  const Json& run_;
  const Json& annotations_;
  const std::string operator_name_;
  const Flavor& flavor_;
  plugins::Draft& draft_;
  Json& identity_;
};

}  // namespace drover::formats::kubernetes
