#include "master/core/jobs/spec_table.h"

#include "common/base/digest.h"

namespace drover::core {

SharedSpec& SpecTable::Share(const v1::JobSpec& spec) {
  const std::string digest = DigestOf(spec);
  SharedSpec& shared = specs_[digest];
  if (!shared.spec) {
    shared = {digest, std::make_shared<const v1::JobSpec>(spec)};
    changes_.job_specs[digest] = shared.spec;
  }
  return shared;
}

void SpecTable::Restore(const std::string& digest, std::shared_ptr<const v1::JobSpec> spec) {
  specs_[digest] = {digest, std::move(spec)};
}

SharedSpec* SpecTable::Retain(SharedSpec& shared) {
  ++shared.references;
  return &shared;
}

void SpecTable::Release(SharedSpec& shared) {
  if (--shared.references == 0) specs_.erase(specs_.find(shared.digest));
}

void SpecTable::DropIfUnused(const std::string& digest) {
  if (!specs_.contains(digest)) changes_.job_specs.try_emplace(digest);
}

}  // namespace drover::core
