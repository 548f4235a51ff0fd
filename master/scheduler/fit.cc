#include "master/scheduler/fit.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "master/scheduler/gang_search.h"

namespace drover::scheduler {
namespace {

// How many nodes that fit are passed over in search of slots that share NVLink or a NUMA node.
constexpr int kMaxScatteredNodes = 32;

class Fitter {
 public:
  Fitter(NodeIndex& index, Fitting fitting, RoomView view)
      : index_(index), fitting_(fitting), view_(view) {}

  std::vector<Grant> Place(const Layout& layout, int64_t slot_millis) {
    const bool several = layout.size() > 1 || layout.front().count > 1;
    for (auto level = index_.domains().rbegin(); several && level != index_.domains().rend();
         ++level) {
      std::vector<const NodeIndex::Domain*> domains;
      for (const auto& [name, domain] : *level) {
        if (domain.free_slot_millis >= slot_millis) domains.push_back(&domain);
      }
      std::ranges::stable_sort(domains, {}, &NodeIndex::Domain::free_slot_millis);
      for (const NodeIndex::Domain* domain : domains) {
        if (std::vector<Grant> grants = PlaceIn(layout, domain); !grants.empty()) return grants;
      }
    }
    return PlaceIn(layout, nullptr);
  }

 private:
  std::vector<Grant> PlaceIn(const Layout& layout, const NodeIndex::Domain* domain) {
    if (layout.front().divisible) return PlaceParts(layout.front(), domain);
    std::vector<Grant> grants;
    size_t taken = 0;
    bool complete = true;
    for (const Ask& ask : layout) {
      for (int task = 0; complete && task < ask.count; ++task) {
        if (taken < grants.size()) index_.Take(grants[taken++]);
        std::optional<Grant> grant = PlaceTask(ask, domain);
        complete = grant.has_value();
        if (grant && ask.apart) occupied_.insert(grant->node);
        if (grant) grants.push_back(*std::move(grant));
      }
    }
    for (size_t i = 0; i < taken; ++i) index_.Release(grants[i]);
    occupied_.clear();
    if (!complete) grants.clear();
    return grants;
  }

  // Splits a divisible task over the emptiest nodes, which gives the fewest parts.
  std::vector<Grant> PlaceParts(const Ask& ask, const NodeIndex::Domain* domain) {
    std::vector<Grant> grants;
    int missing = ask.count;
    index_.EmptiestFirst(ask.need, domain, [&](NodeId id) {
      const Room* room = Usable(ask, id);
      if (room == nullptr) return false;
      const int part = std::min(missing, room->CountSlots(kWholeSlot, *ask.match));
      Grant& grant = grants.emplace_back(Grant{id, ask.need});
      grant.used.slot_millis = part * kWholeSlot;
      grant.slots = room->Choose(grant.used, *ask.match);
      missing -= part;
      return missing == 0;
    });
    if (missing > 0) grants.clear();
    return grants;
  }

  const Room* Usable(const Ask& ask, NodeId id) const {
    if (!ask.Allows(id) || !index_.at(id).room.Fits(ask.need, *ask.match)) return nullptr;
    if (ask.apart && occupied_.contains(id)) return nullptr;
    const Room& room = view_(id);
    return &room == &index_.at(id).room || room.Fits(ask.need, *ask.match) ? &room : nullptr;
  }

  std::optional<Grant> PlaceTask(const Ask& ask, const NodeIndex::Domain* domain) {
    for (const auto& [preference, nodes] : ask.match->preferences()) {
      std::optional<Grant> scattered;
      int scattered_nodes = 0;
      // Returns a grant on the node if the task fits there on slots that are together. The first
      // grant on scattered slots is kept as a fallback.
      const auto try_node = [&, preference = preference](NodeId id) -> std::optional<Grant> {
        const Room* room = ask.match->at(id).preference == preference ? Usable(ask, id) : nullptr;
        if (room == nullptr) return std::nullopt;
        Grant grant = {id, ask.need, ask.shape,
                       room->Choose(ask.need, *ask.match, fitting_ == Fitting::kWorst)};
        if (room->AreTogether(grant.slots)) return grant;
        if (!scattered) scattered = std::move(grant);
        ++scattered_nodes;
        return std::nullopt;
      };
      std::optional<Grant> found;
      const auto visit = [&](NodeId id) {
        found = try_node(id);
        return found || scattered_nodes >= kMaxScatteredNodes;
      };
      if (index_.packer() != nullptr) {
        found = Pack(ask, domain, try_node);
      } else if (fitting_ == Fitting::kWorst) {
        index_.EmptiestFirst(ask.need, domain, visit);
      } else {
        index_.FullestFirst(ask.need, domain, visit);
      }
      if (found || scattered) return found ? found : scattered;
    }
    return std::nullopt;
  }

  template <typename TryNode>
  std::optional<Grant> Pack(const Ask& ask, const NodeIndex::Domain* domain,
                            const TryNode& try_node) {
    const std::optional<Packer::Choice> choice = index_.packer()->Find(ask.need, [&](NodeId id) {
      return (domain == nullptr || domain->nodes.contains(id)) && try_node(id);
    });
    if (!choice) return std::nullopt;
    std::optional<Grant> grant = try_node(choice->node);
    if (ask.need.slot_millis % kWholeSlot != 0 && !ask.match->at(choice->node).mixed) {
      const auto& slots = view_(choice->node).slots();
      const auto slot = std::ranges::find(slots, choice->slot_free);
      if (slot != slots.end()) grant->slots = {static_cast<int>(slot - slots.begin())};
    }
    return grant;
  }

  NodeIndex& index_;
  Fitting fitting_;
  RoomView view_;
  // The nodes of the tasks placed so far, if those must be apart.
  absl::flat_hash_set<NodeId> occupied_;
};

// Returns the sets of constraints to try, the strictest first. At first every preference is
// required. Then preferred topologies widen level by level, and at last nothing preferred is
// required.
std::vector<std::vector<Constraint>> Relaxations(const Request& request, const NodeIndex& index) {
  std::vector<std::vector<Constraint>> steps;
  const auto add = [&](std::vector<Constraint> step) {
    if (step != request.constraints && (steps.empty() || step != steps.back()))
      steps.push_back(std::move(step));
  };
  std::vector<Constraint> strictest = request.constraints;
  for (Constraint& constraint : strictest) constraint.weight = 0;
  add(std::move(strictest));
  for (int widening = 0; widening <= std::ssize(index.topology()); ++widening) {
    std::vector<Constraint> step = request.constraints;
    for (Constraint& constraint : step) {
      if (constraint.kind == Constraint::Kind::kTopology && constraint.weight > 0)
        RequireWidened(constraint, index.topology(), widening);
    }
    add(std::move(step));
  }
  steps.push_back(request.constraints);
  return steps;
}

}  // namespace

std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options,
                       RoomView view, FindPeers find_peers) {
  const int64_t slot_millis = request.total.slot_millis;
  if (slot_millis > index.free_slot_millis()) return {};
  const SearchOrder order =
      options.fitting == Fitting::kWorst ? SearchOrder::kEmptiest : SearchOrder::kFullest;
  Fitter fitter(index, options.fitting, view);
  const auto place = [&](const Layout& layout) {
    std::vector<Grant> grants = fitter.Place(layout, slot_millis);
    if (grants.empty() && IsUnequal(layout))
      grants = SearchGang(index, layout, ConstraintTracker(index, layout, {}, {}), view, order);
    if (request.constraints.empty() || grants.empty() || layout.front().divisible) return grants;
    const Peers peers = find_peers();
    for (const std::vector<Constraint>& constraints : Relaxations(request, index)) {
      std::vector<Grant> found = SearchGang(
          index, layout, ConstraintTracker(index, layout, constraints, peers), view, order);
      if (!found.empty()) return found;
    }
    if (request.HasRequiredConstraint()) grants.clear();
    return grants;
  };
  if (!request.spans()) return place(request.asks);
  for (const Layout& layout : request.Layouts(options.heterogeneous_fits)) {
    if (std::vector<Grant> grants = place(layout); !grants.empty()) return grants;
  }
  return {};
}

std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options) {
  return Fit(
      index, request, options, [&](NodeId id) -> const Room& { return index.at(id).room; },
      [] { return Peers(); });
}

Resources Sum(const std::vector<Grant>& grants) {
  Resources sum;
  for (const Grant& grant : grants) sum.Add(grant.used);
  return sum;
}

}  // namespace drover::scheduler
