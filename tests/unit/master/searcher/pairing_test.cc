#include "master/searcher/pairing.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/catch.h"

namespace drover::searcher {
namespace {

// Each word is a line: "V100=9" validates at step 100, "C100" saves and "T5" trains. Returns each
// checkpoint's value, or "?".
std::string Paired(const std::string& file) {
  const std::vector<std::string> words = absl::StrSplit(file, ' ');
  const auto step_at = [&](int64_t index) { return std::stoll(words[index].substr(1)); };
  std::vector<ReportedCheckpoint> checkpoints;
  std::vector<Validation> validations;
  for (int64_t index = 0; index < std::ssize(words); ++index) {
    const std::string& word = words[index];
    const ReportedAt at = {1, index, step_at(index)};
    if (word[0] == 'V') validations.push_back({at, std::stod(word.substr(word.find('=') + 1))});
    if (word[0] != 'C') continue;
    ReportedCheckpoint& saved = checkpoints.emplace_back(ReportedCheckpoint{at});
    for (int64_t other = 0; other < std::ssize(words); ++other) {
      if (words[other][0] == 'C' || std::abs(step_at(other) - at.step) <= 1) continue;
      other < index ? saved.after = other : saved.before = std::min(saved.before, other);
    }
    for (int64_t other = std::min(saved.before, std::ssize(words)) - 1; other > saved.after;
         --other) {
      if (words[other][0] == 'T' && step_at(other) == at.step) saved.trained = other;
    }
  }
  return absl::StrJoin(PairWithValidations(checkpoints, validations), " ",
                       [](std::string* out, const std::optional<double>& value) {
                         *out += value ? absl::StrCat(*value) : "?";
                       });
}

TEST_CASE("a checkpoint belongs to the validation beside it", "[master/searcher]") {
  CHECK(Paired("V1=9 C1 V2=5 C2 V3=7 C3") == "9 5 7");
  CHECK(Paired("C1 V1=9 C2 V2=5") == "9 5");
  CHECK(Paired("V99=1 C100 V199=2 C200") == "1 2");
  CHECK(Paired("C99 V100=1 C199 V200=2") == "1 2");
  CHECK(Paired("V99=1 C100 V199=2 C200 V250=3 C250") == "1 2 3");
  CHECK(Paired("V5=1 C5 C5") == "1 1");
}

TEST_CASE("a step that comes round again does not confuse it", "[master/searcher]") {
  CHECK(Paired("V100=9 C100 V100=1 C100") == "9 1");
  CHECK(Paired("C100 V100=9 C100 V100=1") == "9 1");
  CHECK(Paired("V100=9 T1 C100 V100=1") == "1");
  CHECK(Paired("V100=9 C100 T1 C100") == "9 ?");
  CHECK(Paired("V100=9 C100 V100=1 C100 V100=5") == "? ?");
  CHECK(Paired("V0=9 C0 V0=1 C1 V1=5 C2 V2=6") == "1 5 6");
}

TEST_CASE("a checkpoint one step after each validation is not given the next one",
          "[master/searcher]") {
  CHECK(Paired("T0 V0=9 C1 T1 V1=1 C2 T2 V2=5 C3") == "9 1 5");
  CHECK(Paired("V0=9 T1 C1 V1=1 T2 C2 V2=5") == "1 5");
  CHECK(Paired("V0=9 V1=1 C1 V2=5 C2") == "1 5");
  // These scripts could also have begun with a validation, and then saved before each later one.
  CHECK(Paired("V0=9 C1 V1=1 C2 V2=5 C3") == "? ? ?");
  CHECK(Paired("T0 V0=9 C1 T1 V1=1 C2 T2 V2=5") == "? ?");
}

TEST_CASE("a checkpoint between validations has no value", "[master/searcher]") {
  CHECK(Paired("V10=1 C15 V20=2") == "?");
  CHECK(Paired("V2=1 C2 C3 V4=2 C4") == "1 ? 2");
  CHECK(Paired("V2=1 C3 V4=2 V6=3 C6 V8=4 V10=5 V12=6 C12") == "? 3 6");
}

TEST_CASE("a checkpoint that is reported late still finds its only validation",
          "[master/searcher]") {
  CHECK(Paired("V100=4 T110 T120 C100") == "4");
}

}  // namespace
}  // namespace drover::searcher
