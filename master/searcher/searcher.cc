#include "master/searcher/searcher.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/limits.h"
#include "master/searcher/space.h"

namespace drover::searcher {

double Loss(const v1::SearcherSpec& spec, double value) {
  if (std::isnan(value)) return std::numeric_limits<double>::infinity();
  return spec.smaller_is_better() ? value : -value;
}

Searcher::Searcher(const v1::ExperimentSpec& spec) : spec_(&spec) {
  const SearchPlan plan = PlanSearch(spec);
  concurrency_ = plan.concurrency;
  for (const Bracket& bracket : plan.brackets) {
    brackets_.push_back({.plan = bracket, .first_number = planned_ + 1, .trials = bracket.trials});
    brackets_.back().losses.resize(bracket.rungs.size());
    planned_ += bracket.trials;
  }
  first_added_ = planned_ + 1;
  planned_ += spec.searcher().more_trials();
  brackets_.front().trials += spec.searcher().more_trials();
  if (const Method& method = MethodNamed(spec.searcher().name());
      method.sampler != nullptr && !spec.trial().unmanaged())
    sampler_ = method.sampler(spec);
}

void Searcher::Restore(const v1::Trial& trial, bool finished) {
  LiveBracket& bracket = BracketOf(trial);
  trial.draw() == 0 ? void(++bracket.created) : CountReplacement(trial.number(), trial.draw(), -1);
  if (finished && trial.replaced()) CountReplacement(trial.number(), trial.draw() + 1, 1);
  if (!finished) ++unfinished_;
  if (sampler_) sampler_->Record(trial, finished);
  for (int rung = 0; rung < trial.rung_values_size(); ++rung) {
    Record(bracket, rung, trial.rung_values(rung));
  }
}

std::optional<v1::Trial> Searcher::Next() {
  // The bracket that is least far along goes next, so that all advance together.
  LiveBracket& bracket = *std::ranges::min_element(brackets_, {}, [](const LiveBracket& candidate) {
    return static_cast<double>(candidate.created) / static_cast<double>(candidate.trials);
  });
  if (is_external() || unfinished_ >= concurrency_ ||
      (pending_replacements_.empty() && bracket.created == bracket.trials))
    return std::nullopt;
  v1::Trial trial;
  if (pending_replacements_.empty()) {
    const int64_t added = bracket.created - bracket.plan.trials;
    trial.set_number(added < 0 ? bracket.first_number + bracket.created : first_added_ + added);
  } else {
    const auto [number, draw] = pending_replacements_.begin()->first;
    trial.set_number(number);
    trial.set_draw(draw);
  }
  if (!sampler_) trial.set_hparams_json(HparamsOf(*spec_, trial.number(), trial.draw()));
  if (sampler_ && !sampler_->Suggest(trial)) return std::nullopt;
  Restore(trial, /*finished=*/false);
  return trial;
}

bool Searcher::is_external() const {
  return MethodNamed(spec_->searcher().name()).space == Method::kExternal;
}

Verdict Searcher::Observe(v1::Trial& trial, double time, double value) {
  LiveBracket& bracket = BracketOf(trial);
  const std::vector<int64_t>& rungs = bracket.plan.rungs;
  if (rungs.empty()) return Verdict::kContinue;
  // A trial that validates rarely may pass several rungs at once. One that resumed from a
  // checkpoint may pass a rung again, and keeps its first result there.
  for (int rung = trial.rung_values_size(); rung < std::ssize(rungs); ++rung) {
    if (!(time >= static_cast<double>(rungs[rung]))) return Verdict::kContinue;
    trial.add_rung_values(value);
    const int64_t better = Record(bracket, rung, value);
    const double promoted =
        static_cast<double>(bracket.losses[rung].size()) / spec_->searcher().divisor();
    const bool is_promoted = better < std::max<int64_t>(static_cast<int64_t>(promoted), 1);
    if (rung + 1 < std::ssize(rungs) && (!is_promoted || std::isnan(value)))
      return Verdict::kStopEarly;
  }
  return Verdict::kFullTime;
}

void Searcher::Close(v1::Trial& trial, bool failed) {
  --unfinished_;
  if (failed) trial.clear_last_value();
  if (sampler_) sampler_->Record(trial, /*finished=*/true);
  if (trial.replaced()) CountReplacement(trial.number(), trial.draw() + 1, 1);
  LiveBracket& bracket = BracketOf(trial);
  if (failed && trial.rung_values_size() < std::ssize(bracket.plan.rungs)) {
    Record(bracket, trial.rung_values_size(), NAN);
    trial.add_rung_values(NAN);
  }
}

bool Searcher::CanReplace(const v1::Trial& trial) const {
  return MethodNamed(spec_->searcher().name()).space == Method::kSamples &&
         trial.draw() + 1 < limits::kDraws;
}

void Searcher::CountReplacement(int64_t number, int draw, int change) {
  pending_replacements_[{number, draw}] += change;
  if (pending_replacements_[{number, draw}] == 0) pending_replacements_.erase({number, draw});
}

Searcher::LiveBracket& Searcher::BracketOf(const v1::Trial& trial) {
  if (trial.number() >= first_added_) return brackets_.front();
  return *(std::ranges::upper_bound(brackets_, trial.number(), {}, &LiveBracket::first_number) - 1);
}

int64_t Searcher::Record(LiveBracket& bracket, int rung, double value) {
  std::vector<double>& losses = bracket.losses.at(rung);
  const double loss = Loss(spec_->searcher(), value);
  const int64_t better = std::ranges::lower_bound(losses, loss) - losses.begin();
  losses.insert(losses.begin() + better, loss);
  return better;
}

}  // namespace drover::searcher
