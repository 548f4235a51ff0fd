#pragma once

#include <string>
#include <vector>

#include "common/config/schema.h"

// The Kubernetes API, for kubectl and the SDKs. It translates into calls of drover.v1, made with
// the caller's own credentials, and has no rules or storage of its own.
namespace drover::kubernetes_api {

// One of a table's columns after the name.
struct Column {
  enum Style { kValue, kAge, kCount };

  std::string name;
  // A JSON pointer into the object, or else what computes the cell.
  std::string pointer;
  Style style = kValue;
  Json (*compute)(const Json& object) = nullptr;
  // Only with `-o wide`.
  bool wide = false;
};

struct Resource {
  // Where its items come from. The first three are made from named objects.
  enum Source { kObjects, kPods, kEvents, kNodes, kNamespaces, kQueues };

  std::string ApiVersion(const std::string& version) const {
    return group.empty() ? version : group + "/" + version;
  }
  // Such as "tfjobs.kubeflow.org".
  std::string QualifiedName() const { return group.empty() ? plural : plural + "." + group; }
  bool is_read_only() const { return source == kEvents || source == kNodes; }

  std::string group;
  // The preferred one first.
  std::vector<std::string> versions;
  std::string kind;
  std::string plural;
  std::vector<std::string> short_names;
  // ObjectKey's word for the kind, if it has one.
  std::string word;
  std::vector<Column> columns;
  bool is_job = false;
  bool namespaced = true;
  Source source = kObjects;
  // What a field selector may name, beside metadata.name and metadata.namespace.
  std::vector<std::string> fields;
};

// In the order in which kubectl resolves a name that several have.
const std::vector<Resource>& Resources();
// Throws for a word that no resource has.
const Resource& ResourceOfWord(const std::string& word);

}  // namespace drover::kubernetes_api
