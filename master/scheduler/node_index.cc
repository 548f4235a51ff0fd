#include "master/scheduler/node_index.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <limits>

namespace drover::scheduler {

NodeIndex::NodeIndex(const Options& options, bool ideal)
    : ideal_(ideal), topology_(options.topology), domains_(topology_.size()) {
  if (options.fitting == Fitting::kPacked && !ideal) packer_.emplace();
}

void NodeIndex::Set(NodeId id, std::shared_ptr<const NodeSpec> spec) {
  if (Raw(id) >= std::ssize(nodes_)) nodes_.resize(Raw(id) + 1);
  Node& node = nodes_[Raw(id)];
  SetOffline(id);
  node.spec = std::move(spec);
  ids_.erase(id);
  if (!node.spec) {
    static const Room kNoRoom;
    node.room = kNoRoom;
    return;
  }

  ids_.insert(id);
  node.room = Room(id, *node.spec, ideal_);
  node.online = ideal_ || node.spec->status == NodeSpec::Status::kOnline;
  for (size_t level = 0; node.online && !ideal_ && level < topology_.size(); ++level) {
    if (const std::optional<std::string> name = DomainOf(id, topology_[level]))
      node.domains.emplace_back(&domains_[level][*name])->nodes.insert(id);
  }
  List(id, true);
}

void NodeIndex::SetOffline(NodeId id) {
  List(id, false);
  Node& node = nodes_[Raw(id)];
  node.online = false;
  if (node.domains.empty()) return;
  node.domains.clear();
  for (size_t level = 0; level < topology_.size(); ++level) {
    const std::optional<std::string> name = DomainOf(id, topology_[level]);
    if (!name) continue;
    const auto domain = domains_[level].find(*name);
    domain->second.nodes.erase(id);
    if (domain->second.nodes.empty()) domains_[level].erase(domain);
  }
}

std::optional<std::string> NodeIndex::DomainOf(NodeId id, const std::string& level) const {
  const Labels& labels = at(id).spec->labels;
  const auto own = labels.find(level);
  if (own == labels.end()) return std::nullopt;
  std::string name;
  const auto position = std::ranges::find(topology_, level);
  for (auto wider = topology_.begin(); position != topology_.end() && wider != position; ++wider) {
    if (const auto label = labels.find(*wider); label != labels.end()) name += label->second;
    name += '\n';
  }
  return name + own->second;
}

void NodeIndex::Take(const Grant& grant) {
  List(grant.node, false);
  nodes_[Raw(grant.node)].room.Take(grant);
  List(grant.node, true);
}

void NodeIndex::Release(const Grant& grant) {
  List(grant.node, false);
  nodes_[Raw(grant.node)].room.Release(grant);
  List(grant.node, true);
}

void NodeIndex::FullestFirst(const Resources& min_free, const Domain* domain, Visit visit) const {
  if (domain != nullptr) return VisitDomain(min_free, *domain, true, visit);
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const int64_t cpu_millis = min_free.cpu_millis > 0 ? min_free.cpu_millis : kLowest;
  // Nodes with equally many free slots form a run of `by_free_` that is already sorted, so the runs
  // are merged through a heap. A run joins the heap only when it could contain the next node.
  using Run = absl::btree_set<Key>::const_iterator;
  const auto later = [&](const Run& a, const Run& b) {
    return Tightness(*a, min_free) > Tightness(*b, min_free);
  };
  absl::InlinedVector<Run, 16> runs;
  auto unopened = by_free_.lower_bound({min_free.slot_millis, cpu_millis, kLowest});
  while (unopened != by_free_.end() || !runs.empty()) {
    if (unopened != by_free_.end() &&
        (runs.empty() || Tightness({unopened->slot_millis, min_free.cpu_millis}, min_free).first <
                             Tightness(*runs.front(), min_free).first)) {
      const bool enough = unopened->cpu_millis >= cpu_millis;
      if (enough) {
        runs.push_back(unopened);
        std::ranges::push_heap(runs, later);
      }
      unopened =
          by_free_.lower_bound({unopened->slot_millis + (enough ? 1 : 0), cpu_millis, kLowest});
      continue;
    }
    std::ranges::pop_heap(runs, later);
    Run& run = runs.back();
    const Key& key = *run;
    if (visit(key.id)) return;
    ++run;
    if (run != by_free_.end() && run->slot_millis == key.slot_millis) {
      std::ranges::push_heap(runs, later);
    } else {
      runs.pop_back();
    }
  }
}

void NodeIndex::EmptiestFirst(const Resources& min_free, const Domain* domain, Visit visit) const {
  if (domain != nullptr) return VisitDomain(min_free, *domain, false, visit);
  for (auto key = by_free_.rbegin();
       key != by_free_.rend() && key->slot_millis >= min_free.slot_millis; ++key) {
    if ((min_free.cpu_millis == 0 || key->cpu_millis >= min_free.cpu_millis) && visit(key->id))
      return;
  }
}

void NodeIndex::VisitDomain(const Resources& min_free, const Domain& domain, bool fullest_first,
                            Visit visit) const {
  std::vector<Key> keys;
  for (const NodeId id : domain.nodes) {
    if (at(id).room.free().Covers(min_free)) keys.push_back(KeyOf(id));
  }
  std::ranges::sort(keys, [&](const Key& a, const Key& b) {
    return fullest_first ? Tightness(a, min_free) < Tightness(b, min_free) : b < a;
  });
  for (const Key& key : keys) {
    if (visit(key.id)) return;
  }
}

std::pair<int64_t, NodeIndex::Key> NodeIndex::Tightness(const Key& free, const Resources& need) {
  return {free.slot_millis * kCpusPerSlot + (need.cpu_millis > 0 ? free.cpu_millis : 0), free};
}

NodeIndex::Key NodeIndex::KeyOf(NodeId id) const {
  const Resources& free = at(id).room.free();
  return {free.slot_millis, free.cpu_millis, free.aux, id};
}

void NodeIndex::List(NodeId id, bool listed) {
  const Node& node = at(id);
  if (!node.online) return;
  if (listed) {
    by_free_.insert(KeyOf(id));
    if (packer_) packer_->List(id, *node.spec, node.room);
  } else {
    by_free_.erase(KeyOf(id));
    if (packer_) packer_->Unlist(id);
  }
  const int64_t change = (listed ? 1 : -1) * node.room.free().slot_millis;
  free_slot_millis_ += change;
  for (Domain* domain : node.domains) domain->free_slot_millis += change;
}

}  // namespace drover::scheduler
