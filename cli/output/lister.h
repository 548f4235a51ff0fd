#pragma once

#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "cli/output/globals.h"
#include "cli/output/json_output.h"
#include "cli/output/table.h"
#include "common/base/status.h"

namespace drover::cli {

using Row = std::vector<std::string>;

// Prints records as a table or as one JSON array.
class Lister {
 public:
  Lister(const Globals& globals, Row header) : json_(globals.json()) {
    table_.Add(std::move(header));
  }

  template <typename Records, typename MakeRow>
  void Add(const Records& records, MakeRow row) {
    for (const auto& record : records) {
      if (json_) {
        array_.Add(record);
      } else {
        table_.Add(row(record));
      }
    }
  }

  // Prints the table or closes the array, unless `listed` is an error. So a listing that failed
  // midway is not valid JSON, and cannot be mistaken for a complete one.
  Outcome Finish(const absl::Status& listed) const {
    RETURN_IF_ERROR(listed);
    if (json_) {
      array_.Finish();
    } else {
      table_.Print(std::cout);
    }
    return 0;
  }

 private:
  bool json_;
  Table table_;
  JsonArrayPrinter array_;
};

}  // namespace drover::cli
