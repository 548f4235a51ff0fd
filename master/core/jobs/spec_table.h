#pragma once

#include <absl/container/node_hash_map.h>

#include "master/core/types.h"

namespace drover::core {

struct SharedSpec {
  std::string digest;
  std::shared_ptr<const v1::JobSpec> spec;
  int64_t references = 0;
  // Caches TaskLabelsOf, so that the jobs of an array share them too.
  std::shared_ptr<const std::vector<std::map<std::string, std::string>>> task_labels;
};

// One copy of each spec that live work has, by its digest.
class SpecTable {
 public:
  explicit SpecTable(Records& changes) : changes_(changes) {}

  // Returns the shared copy of the spec, adding and storing it if it is new. The caller must then
  // Retain it.
  SharedSpec& Share(const v1::JobSpec& spec);
  // Adds a spec that is already stored.
  void Restore(const std::string& digest, std::shared_ptr<const v1::JobSpec> spec);

  // These two count references. A spec leaves memory when its last one is released.
  static SharedSpec* Retain(SharedSpec& shared);
  void Release(SharedSpec& shared);

  // Has the store delete the spec, unless it is in memory or a finished job refers to it.
  void DropIfUnused(const std::string& digest);

  SharedSpec& at(const std::string& digest) { return specs_.at(digest); }

 private:
  Records& changes_;
  absl::node_hash_map<std::string, SharedSpec> specs_;
};

}  // namespace drover::core
