#include "master/formats/hyperparameters.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/base/quantity.h"

namespace drover::formats {
namespace {

Schema RangeSchema(const Schema& end) {
  return Schema::Object({{"minval", end.Required()},
                         {"maxval", end.Required()},
                         {"count", Schema::Integer().Min(1)}})
      .Check([](Json& range, const Cursor& cursor) {
        if (range["minval"] >= range["maxval"]) cursor["minval"].Error("must be less than maxval");
      });
}

const Schema& DimensionSchema() {
  static const Schema kSchema = Schema::Tagged(
      "type",
      {{"const", Schema::Object({{"val", Schema::Any()}}).Check([](Json&, const Cursor& cursor) {
          if (!cursor["val"].found()) cursor["val"].Error("is required");
        })},
       {"int", RangeSchema(Schema::Integer())},
       {"double", RangeSchema(Schema::Number())},
       {"log", RangeSchema(Schema::Number())
                   .With({{"base", Schema::Number().Above(0).Required()}})
                   .Check([](Json& range, const Cursor& cursor) {
                     for (const char* end : {"minval", "maxval"}) {
                       if (!std::isfinite(
                               std::pow(range["base"].get<double>(), range[end].get<double>()))) {
                         cursor[end].Error("is an exponent, and base to that power is too large");
                       }
                     }
                   })},
       {"categorical", Schema::Object({{"vals", Schema::ListOf(Schema::Any())
                                                    .Required()
                                                    .Check([](Json& values, const Cursor& cursor) {
                                                      if (values.empty())
                                                        cursor.Error("must not be empty");
                                                    })}})}});
  return kSchema;
}

class SpaceReader {
 public:
  SpaceReader(bool grid, v1::ExperimentSpec& spec) : grid_(grid), spec_(spec) {}

  void ReadEntries(const Cursor& map) {
    std::vector<Cursor> entries = map.Children();
    std::ranges::sort(entries, {}, [](const Cursor& entry) -> auto& { return entry.node().key; });
    for (const Cursor& entry : entries) {
      if (too_large()) return;
      path_.push_back(entry.node().key);
      bytes_ += path_.back().size() + 6;
      Read(entry);
      path_.pop_back();
    }
  }

  // Whether the largest point would not fit in DROVER_HPARAMS.
  bool too_large() const { return bytes_ > limits::kVariableBytes; }

 private:
  void Read(const Cursor& cursor) {
    const Node& node = cursor.node();
    if (node.kind != Node::Kind::kMap || node.children.empty()) {
      return AddChoices(Json::array({Schema::Any().Read(cursor)}));
    }
    if (!cursor["type"].found()) return ReadEntries(cursor);

    const size_t errors = cursor.error_count();
    const Json definition = DimensionSchema().Read(cursor);
    if (cursor.error_count() != errors) return;
    if (definition["type"] == "const")
      return AddChoices(Json::array({definition.value("val", Json())}));
    if (definition["type"] == "categorical") return AddChoices(definition["vals"]);
    if (grid_ && !definition.contains("count"))
      cursor["count"].Error("is required in a grid search");
    bytes_ += 24;
    if (definition["type"] == "int") {
      SetRange(*Add().mutable_int_range(), definition);
    } else {
      v1::Hyperparameter::RealRange& range = *Add().mutable_real_range();
      SetRange(range, definition);
      range.set_base(definition.value("base", 0.0));
    }
  }

  template <typename Range>
  static void SetRange(Range& range, const Json& definition) {
    range.set_min(definition["minval"]);
    range.set_max(definition["maxval"]);
    range.set_count(definition.value("count", int64_t{0}));
  }

  void AddChoices(const Json& values) {
    auto& choices = *Add().mutable_choices()->mutable_values_json();
    size_t longest = 0;
    for (const Json& value : values)
      longest = std::max(longest, (*choices.Add() = value.dump()).size());
    bytes_ += longest;
  }

  v1::Hyperparameter& Add() {
    v1::Hyperparameter& dimension = *spec_.add_hyperparameters();
    // Every dimension repeats its whole path, so that counts against the limit too.
    for (const std::string& key : path_) {
      dimension.add_path(key);
      bytes_ += key.size() / 16;
    }
    return dimension;
  }

  bool grid_;
  v1::ExperimentSpec& spec_;
  std::vector<std::string> path_;
  size_t bytes_ = 0;
};

}  // namespace

void ReadHyperparameters(const Cursor& section, bool grid, v1::ExperimentSpec& spec) {
  if (!section.present()) return;
  if (section.node().kind != Node::Kind::kMap) return section.Error("must be a map");
  SpaceReader reader(grid, spec);
  reader.ReadEntries(section);
  if (reader.too_large()) {
    section.Error(absl::StrCat("one trial's values would exceed the limit of ",
                               FormatBytes(limits::kVariableBytes),
                               "; put large data in the context"));
  }
}

}  // namespace drover::formats
