#include <iostream>
#include <map>

#include "bench/measures.h"
#include "common/base/status.h"
#include "master/formats/documents.h"
#include "master/searcher/searcher.h"

namespace drover::bench {

Results ServeSearches() {
  v1::ExperimentSpec spec;
  std::optional<searcher::Searcher> search;
  std::map<int64_t, v1::Trial> trials;
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    if (request.contains("searcher")) {
      Diagnostics diagnostics;
      const std::vector<formats::Document> documents =
          formats::ReadDocuments(line, "search", diagnostics);
      RETURN_IF_ERROR(diagnostics.status());
      spec = std::get<formats::ExperimentDraft>(documents.at(0).content).spec;
      search.emplace(spec);
    } else if (request.contains("value")) {
      v1::Trial& trial = trials.at(request["number"]);
      trial.set_best_value(request["value"]);
      search->Close(trial, /*failed=*/false);
    } else {
      const v1::Trial trial = search->Next().value();
      trials[trial.number()] = trial;
      std::cout << Json{{"number", trial.number()}, {"hparams", Json::parse(trial.hparams_json())}}
                << '\n'
                << std::flush;
    }
  }
  return Json::object();
}

}  // namespace drover::bench
