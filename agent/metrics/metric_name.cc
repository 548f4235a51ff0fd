#include "agent/metrics/metric_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <map>

namespace drover::agent {

MetricName::MetricName(absl::string_view text) {
  static const std::map<std::string, Split> kSplits = {{"train", Split::kTraining},
                                                       {"training", Split::kTraining},
                                                       {"val", Split::kValidation},
                                                       {"valid", Split::kValidation},
                                                       {"validation", Split::kValidation},
                                                       {"eval", Split::kValidation},
                                                       {"evaluation", Split::kValidation},
                                                       {"dev", Split::kValidation},
                                                       {"test", Split::kTest}};
  for (const absl::string_view part :
       absl::StrSplit(text, absl::ByAnyChar("/_ .-"), absl::SkipEmpty())) {
    std::string word = absl::AsciiStrToLower(part);
    const auto found = kSplits.find(word);
    found != kSplits.end() && split == Split::kNone ? void(split = found->second)
                                                    : void(words.insert(std::move(word)));
  }
  if (words.size() > 1) words.erase("epoch");
}

}  // namespace drover::agent
