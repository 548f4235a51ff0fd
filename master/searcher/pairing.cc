#include "master/searcher/pairing.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <utility>

namespace drover::searcher {
namespace {

// Indexes checkpoints or validations by step. Those of one step are in the order reported.
template <typename Line>
class ByStep {
 public:
  explicit ByStep(const std::vector<Line>& lines) {
    for (const Line& line : lines) lines_[line.at.step].push_back(&line);
  }

  std::span<const Line* const> At(int64_t step) const {
    const auto found = lines_.find(step);
    return found == lines_.end() ? std::span<const Line* const>() : found->second;
  }

  // Like At, but only the lines between the checkpoint's `after` and `before`.
  std::span<const Line* const> Near(const ReportedCheckpoint& checkpoint, int64_t step) const {
    const std::span<const Line* const> all = At(step);
    const auto place = [](const Line* line) {
      return std::pair(line->at.attempt, line->at.offset);
    };
    return {std::ranges::upper_bound(all, std::pair(checkpoint.at.attempt, checkpoint.after), {},
                                     place),
            std::ranges::lower_bound(all, std::pair(checkpoint.at.attempt, checkpoint.before), {},
                                     place)};
  }

 private:
  std::map<int64_t, std::vector<const Line*>> lines_;
};

class Pairing {
 public:
  Pairing(const std::vector<ReportedCheckpoint>& checkpoints,
          const std::vector<Validation>& validations)
      : checkpoints_(checkpoints), validations_(validations) {
    for (const ReportedCheckpoint& checkpoint : checkpoints) {
      if (!usually_validates_first_)
        usually_validates_first_ = ValidatesFirst(checkpoint, checkpoint.at.step);
    }
  }

  // Returns the validation with this step that is next to the checkpoint, or null. One on the same
  // line is preferred. Otherwise the order in which the script validates and saves picks the side.
  const Validation* AdjacentValidation(const ReportedCheckpoint& checkpoint, int64_t step) const {
    const auto near = validations_.Near(checkpoint, step);
    if (near.empty()) return nullptr;
    const auto next = std::ranges::lower_bound(
        near, checkpoint.at.offset, {},
        [](const Validation* validation) { return validation->at.offset; });
    if (next != near.end() && (*next)->at.offset == checkpoint.at.offset) return *next;
    std::optional<bool> first = ValidatesFirst(checkpoint, step);
    if (!first) first = usually_validates_first_;
    if (!first) return nullptr;
    if (*first) return next != near.begin() ? *std::prev(next) : nullptr;
    return next != near.end() ? *next : nullptr;
  }

  // For a checkpoint that was reported late, or validated by the attempt that resumed from it.
  const Validation* OnlyOneAt(int64_t step) const {
    return validations_.At(step).size() == 1 ? validations_.At(step).front() : nullptr;
  }

  // Whether the checkpoint could belong to either of two validations. That happens when a script
  // validates at `epoch` and saves at `epoch + 1`: the validation with the checkpoint's step comes
  // after it, and may be of the next model.
  bool IsAmbiguous(const ReportedCheckpoint& checkpoint) const {
    const Validation* same = AdjacentValidation(checkpoint, checkpoint.at.step);
    const Validation* last = AdjacentValidation(checkpoint, checkpoint.at.step - 1);
    return same != nullptr && same->at.offset > checkpoint.at.offset && last != nullptr &&
           last->at.offset < checkpoint.at.offset &&
           checkpoint.trained.value_or(INT64_MAX) > checkpoint.at.offset;
  }

 private:
  // Whether the lines around the checkpoint begin with a validation and not with a checkpoint.
  // Returns nothing if they also end with the same kind, as after a validation before training.
  std::optional<bool> ValidatesFirst(const ReportedCheckpoint& checkpoint, int64_t step) const {
    const auto near = validations_.Near(checkpoint, step);
    const auto near_checkpoints = checkpoints_.Near(checkpoint, checkpoint.at.step);
    if (near.empty()) return std::nullopt;
    const bool first = near.front()->at.offset < near_checkpoints.front()->at.offset;
    const bool last = near.back()->at.offset > near_checkpoints.back()->at.offset;
    return first == last ? std::nullopt : std::optional(first);
  }

  const ByStep<ReportedCheckpoint> checkpoints_;
  const ByStep<Validation> validations_;
  // The result of ValidatesFirst for the first checkpoint that has one.
  std::optional<bool> usually_validates_first_;
};

using Pairs = std::vector<const Validation*>;

// Pairs the checkpoints of a script whose first checkpoint is ambiguous. Its checkpoints are
// numbered one step ahead of their validations if the first one's step is trained as well, and the
// last one has no validation with its own step. Otherwise only a validation on the same line
// counts.
Pairs PairAmbiguous(const Pairing& pairing, const std::vector<ReportedCheckpoint>& checkpoints) {
  const ReportedCheckpoint& last = checkpoints.back();
  const bool ahead =
      checkpoints.front().trained && pairing.AdjacentValidation(last, last.at.step) == nullptr;
  Pairs pairs;
  for (const ReportedCheckpoint& checkpoint : checkpoints) {
    const Validation* same = pairing.AdjacentValidation(checkpoint, checkpoint.at.step);
    const bool on_its_line = same != nullptr && same->at.offset == checkpoint.at.offset;
    pairs.push_back(on_its_line ? same
                    : ahead     ? pairing.AdjacentValidation(checkpoint, checkpoint.at.step - 1)
                                : nullptr);
  }
  return pairs;
}

Pairs PairByStep(const Pairing& pairing, const std::vector<ReportedCheckpoint>& checkpoints) {
  Pairs pairs;
  pairs.reserve(checkpoints.size());
  for (const ReportedCheckpoint& checkpoint : checkpoints)
    pairs.push_back(pairing.AdjacentValidation(checkpoint, checkpoint.at.step));
  const std::set<const Validation*> taken(pairs.begin(), pairs.end());
  const auto unless_taken = [&](const Validation* found) {
    return taken.contains(found) ? nullptr : found;
  };

  std::map<size_t, const Validation*> shifted;
  for (size_t index = 0; index < pairs.size(); ++index) {
    const ReportedCheckpoint& checkpoint = checkpoints[index];
    if (pairs[index] == nullptr) pairs[index] = unless_taken(pairing.OnlyOneAt(checkpoint.at.step));
    for (const int shift : {-1, 1}) {
      const Validation* found =
          unless_taken(pairing.AdjacentValidation(checkpoint, checkpoint.at.step + shift));
      if (pairs[index] == nullptr && found != nullptr) shifted.try_emplace(index, found);
    }
  }
  // Validations that are one step off are not used if most checkpoints match a validation's step
  // exactly, since the script then has one counter for both.
  if (shifted.size() + std::ranges::count(pairs, nullptr) >= pairs.size()) {
    for (const auto& [index, found] : shifted) pairs[index] = found;
  }
  return pairs;
}

}  // namespace

std::vector<std::optional<double>> PairWithValidations(
    const std::vector<ReportedCheckpoint>& checkpoints,
    const std::vector<Validation>& validations) {
  const Pairing pairing(checkpoints, validations);
  const Pairs pairs = !checkpoints.empty() && pairing.IsAmbiguous(checkpoints.front())
                          ? PairAmbiguous(pairing, checkpoints)
                          : PairByStep(pairing, checkpoints);
  std::vector<std::optional<double>> values;
  values.reserve(pairs.size());
  for (const Validation* found : pairs)
    values.push_back(found != nullptr ? std::optional(found->value) : std::nullopt);
  return values;
}

}  // namespace drover::searcher
