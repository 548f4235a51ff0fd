// Population-based training, generation by generation. Each trial goes on from one of the
// generation before. The worst are replaced by copies of the best, with changed hyperparameters.

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "master/searcher/sampler.h"
#include "master/searcher/searcher.h"
#include "master/searcher/space.h"

namespace drover::searcher {
namespace {

constexpr double kResampleChance = 0.25;
// As a part of a hyperparameter's range.
constexpr double kPerturbation = 0.1;

class PbtSampler : public Sampler {
 public:
  explicit PbtSampler(const v1::ExperimentSpec& spec)
      : spec_(spec), population_(spec.searcher().population_size()) {}

  void Record(const v1::Trial& trial, bool finished) override {
    members_[trial.number()] = {
        trial.hparams_json(), finished,
        Loss(spec_.searcher(), trial.has_last_value() ? trial.last_value() : NAN)};
  }

  bool Suggest(v1::Trial& trial) const override {
    const int64_t generation = (trial.number() - 1) / population_;
    const int64_t place = (trial.number() - 1) % population_;
    std::vector<int64_t> ranking;
    for (int64_t i = 1; generation > 0 && i <= population_; ++i) {
      const int64_t number = (generation - 1) * population_ + i;
      if (!members_.at(number).finished) return false;
      if (members_.at(number).loss != INFINITY) ranking.push_back(number);
    }
    std::ranges::stable_sort(ranking, {}, [&](int64_t number) { return members_.at(number).loss; });
    trial.set_generation(static_cast<int>(generation + 1));
    if (ranking.empty()) {
      trial.set_hparams_json(PointOf(spec_, /*on_grid=*/false, trial.number(), 0));
      return true;
    }
    const int64_t replaced =
        std::max<int64_t>(static_cast<int64_t>(spec_.searcher().replace_fraction() *
                                               static_cast<double>(population_)),
                          1);
    const bool survives = place < std::min(population_ - replaced, std::ssize(ranking));
    Random random(spec_.seed(), trial.number());
    trial.set_parent_number(
        ranking[survives ? place : random.Below(std::min(replaced, std::ssize(ranking)))]);
    const std::string& inherited = members_.at(trial.parent_number()).hparams_json;
    trial.set_hparams_json(survives ? inherited : Explore(inherited, random));
    return true;
  }

 private:
  struct Member {
    std::string hparams_json;
    bool finished;
    double loss;
  };

  // A category is only ever drawn anew. A number otherwise moves up or down.
  std::string Explore(const std::string& hparams_json, Random& random) const {
    UnitPoint point = ToUnitPoint(spec_, hparams_json);
    for (int i = 0; i < spec_.hyperparameters_size(); ++i) {
      const v1::Hyperparameter& axis = spec_.hyperparameters(i);
      const double step = std::max(kPerturbation, axis.has_int_range() ? 1 / CountValues(axis) : 0);
      if (random.Uniform() < kResampleChance) {
        point[i] = random.Uniform();
      } else if (!axis.has_choices()) {
        point[i] += random.Uniform() < 0.5 ? step : -step;
      }
    }
    return FromUnitPoint(spec_, point);
  }

  const v1::ExperimentSpec& spec_;
  const int64_t population_;
  // By trial number.
  std::map<int64_t, Member> members_;
};

}  // namespace

std::unique_ptr<Sampler> MakePbtSampler(const v1::ExperimentSpec& spec) {
  return std::make_unique<PbtSampler>(spec);
}

}  // namespace drover::searcher
