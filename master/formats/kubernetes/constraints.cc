#include "master/formats/kubernetes/constraints.h"

#include <absl/strings/numbers.h>

#include <string>

#include "master/formats/kubernetes/annotations.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

constexpr char kRequired[] = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr char kPreferred[] = "preferredDuringSchedulingIgnoredDuringExecution";
constexpr char kPodSetPrefix[] = "kueue.x-k8s.io/podset-";

Schema PodSelector() {
  const Schema expression = Schema::Object(
      {{"key", Schema::String().Required()},
       {"operator", Schema::Enum({"In", "NotIn", "Exists", "DoesNotExist"}).Required()},
       {"values", Strings()}});
  return Schema::Object(
      {{"topologyKey", Schema::String().Required()},
       {"labelSelector", Schema::Object({{"matchLabels", StringMap()},
                                         {"matchExpressions", Schema::ListOf(expression)}})},
       {"matchLabelKeys", Strings()}});
}

void WarnWithoutSelector(Json& term, const Cursor& cursor) {
  if (!term.contains("labelSelector"))
    cursor.Warn("has no effect: without a labelSelector it matches no pod");
}

v1::Constraint& AddConstraint(v1::Role& role, v1::ConstraintKind kind, const std::string& level,
                              int weight) {
  v1::Constraint& constraint = *role.mutable_placement()->add_constraints();
  constraint.set_kind(kind);
  constraint.set_level(level);
  constraint.set_weight(weight);
  return constraint;
}

// Adds what PodSelector read.
void AddSelecting(v1::Role& role, v1::ConstraintKind kind, const Json& term, int weight) {
  if (!term.contains("labelSelector")) return;
  v1::Constraint& constraint = AddConstraint(role, kind, term["topologyKey"], weight);
  constraint.set_max_skew(term.value("maxSkew", 0));
  v1::LabelTerm& selector = *constraint.mutable_selector() = TermOf(term["labelSelector"]);
  const auto require = [&](const std::string& key, v1::Operator op, const std::string& value) {
    v1::Requirement& requirement = *selector.add_requirements();
    requirement.set_key(key);
    requirement.set_op(op);
    requirement.add_values(value);
  };
  for (const auto& label : At(term["labelSelector"], "matchLabels").items())
    require(label.key(), v1::OPERATOR_IN, label.value());
  for (const auto& [keys, op] :
       {std::pair("matchLabelKeys", v1::OPERATOR_IN), {"mismatchLabelKeys", v1::OPERATOR_NOT_IN}}) {
    for (const std::string key : At(term, keys)) {
      if (role.labels().contains(key)) require(key, op, role.labels().at(key));
    }
  }
}

void AddPodSetTopology(plugins::Draft& draft, const Json& annotations, const Cursor& at,
                       const std::string& default_pod_set, v1::Role& role) {
  std::map<std::string, std::string> given;
  for (const auto& entry : annotations.items()) {
    if (entry.key().starts_with(kPodSetPrefix))
      given[entry.key().substr(std::size(kPodSetPrefix) - 1)] = entry.value();
  }
  const auto cursor = [&](const std::string& name) { return at[kPodSetPrefix + name]; };
  if (given.contains("required-topology") && given.contains("preferred-topology"))
    cursor("preferred-topology").Error("must not be beside podset-required-topology");
  for (const auto& [name, value] : given) {
    if (name == "required-topology" || name == "preferred-topology") {
      std::vector<std::string>& pod_set =
          draft.pod_sets[given.contains("group-name") ? "group " + given.at("group-name")
                                                      : default_pod_set];
      pod_set.push_back(role.name());
      AddConstraint(role, v1::CONSTRAINT_KIND_TOPOLOGY, value, name == "required-topology" ? 0 : 1)
          .mutable_roles()
          ->Add(pod_set.begin(), pod_set.end());
    } else if (name == "slice-required-topology") {
      // In a JobSet, a slice is one of its jobs by default.
      int size = role.replicas();
      if (given.contains("slice-size")
              ? !absl::SimpleAtoi(given.at("slice-size"), &size) || size < 1
              : draft.dialect != plugins::Dialect::kTrainer)
        cursor(name).Error("needs podset-slice-size, a whole number from 1");
      AddConstraint(role, v1::CONSTRAINT_KIND_TOPOLOGY, value, 0).set_group_size(std::max(size, 1));
    } else if (name == "slice-size") {
      if (!given.contains("slice-required-topology"))
        cursor(name).Error("needs podset-slice-required-topology");
    } else if (name != "group-name" && name != "unconstrained-topology") {
      cursor(name).Error("is not supported");
    }
  }
}

}  // namespace

Schema PodAffinity() {
  const Schema other_namespaces =
      Schema::Any().Warn("has no effect: only pods of the same workspace count");
  const Schema term = PodSelector()
                          .With({{"mismatchLabelKeys", Strings()},
                                 {"namespaces", other_namespaces},
                                 {"namespaceSelector", other_namespaces}})
                          .Check(WarnWithoutSelector);
  return Schema::Object(
      {{kRequired, Schema::ListOf(term)},
       {kPreferred, Schema::ListOf(Schema::Object({{"weight", BoundedInteger(1, 100).Required()},
                                                   {"podAffinityTerm", term.Required()}}))}});
}

Schema TopologySpread() {
  return Schema::ListOf(
      PodSelector()
          .With({{"maxSkew", BoundedInteger(1).Required()},
                 {"whenUnsatisfiable",
                  Schema::Enum({"DoNotSchedule", "ScheduleAnyway"}).Default("DoNotSchedule")},
                 {"minDomains", Ignored("only the domains that there are count", 1)},
                 {"nodeAffinityPolicy",
                  Ignored("only nodes that the pod could run on count", "Honor")},
                 {"nodeTaintsPolicy",
                  Ignored("only nodes that the pod could run on count", "Honor")}})
          .Check(WarnWithoutSelector));
}

Schema NetworkTopology() {
  return Schema::Object({{"mode", Schema::Enum({"hard", "soft"}).Default("hard")},
                         {"highestTierAllowed", BoundedInteger()},
                         {"highestTierName", Schema::String()}})
      .Check([](Json& topology, const Cursor& cursor) {
        if (topology.contains("highestTierAllowed") && topology.contains("highestTierName"))
          cursor.Error("must not have both highestTierAllowed and highestTierName");
      });
}

void TranslateConstraints(plugins::Draft& draft, const Json& pod_template, const Cursor& at,
                          const PodNames& names, v1::Role& role) {
  const Json& metadata = At(pod_template, "metadata");
  ReadPodMetadata(metadata, at["metadata"], names, draft.spec);
  auto& labels = *role.mutable_labels();
  for (const auto& label : At(metadata, "labels").items()) labels[label.key()] = label.value();
  for (const auto& [key, value] : names.fields) {
    // The rest differ between a role's pods, or between a cron's jobs.
    if (value.find("$(") == std::string::npos) labels[key] = value;
  }
  const Json& pod_spec = pod_template["spec"];
  for (const auto& [key, kind] : {std::pair("podAffinity", v1::CONSTRAINT_KIND_AFFINITY),
                                  {"podAntiAffinity", v1::CONSTRAINT_KIND_ANTI_AFFINITY}}) {
    const Json& affinity = At(At(pod_spec, "affinity"), key);
    for (const Json& term : At(affinity, kRequired)) AddSelecting(role, kind, term, 0);
    for (const Json& preference : At(affinity, kPreferred))
      AddSelecting(role, kind, preference["podAffinityTerm"], preference["weight"]);
  }
  for (const Json& spread : At(pod_spec, "topologySpreadConstraints"))
    AddSelecting(role, v1::CONSTRAINT_KIND_SPREAD, spread,
                 spread["whenUnsatisfiable"] == "ScheduleAnyway" ? 1 : 0);
  const auto replicated_job = names.fields.find("jobset.sigs.k8s.io/replicatedjob-name");
  AddPodSetTopology(draft, At(metadata, "annotations"), at["metadata"]["annotations"],
                    replicated_job != names.fields.end() ? replicated_job->second : role.name(),
                    role);
}

void AddNetworkTopology(const Json& topology, int partition_size, v1::Role& role) {
  if (topology.empty()) return;
  const std::string name = topology.value("highestTierName", "");
  const int tier = name.empty() ? topology.value("highestTierAllowed", 1) : 0;
  v1::Constraint& constraint =
      AddConstraint(role, v1::CONSTRAINT_KIND_TOPOLOGY, name.empty() && tier == 0 ? "host" : name,
                    topology["mode"] == "soft" ? 1 : 0);
  constraint.set_tier(tier);
  constraint.set_group_size(partition_size);
}

}  // namespace drover::formats::kubernetes
