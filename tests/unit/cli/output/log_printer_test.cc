#include "cli/output/log_printer.h"

#include <sstream>

#include "common/config/csv.h"
#include "tests/support/catch.h"

namespace drover::cli {
namespace {

TEST_CASE("a progress bar in a gang shows before its line ends", "[cli/output]") {
  std::ostringstream out;
  LogPrinter printer(out, {.terminal = true});
  const auto print = [&](int rank, const char* data) {
    v1::LogChunk chunk;
    chunk.set_attempt_id(rank + 1);
    chunk.set_rank(rank);
    chunk.set_has_peers(true);
    chunk.set_data(data);
    out.str("");
    printer.Print(chunk);
    return out.str();
  };
  CHECK(print(1, "half a ").empty());
  CHECK(print(0, "\r10%\r20%") == "[0] 20%");
  CHECK(print(1, "line\r\n") == "\r\033[K[1] half a line\n");
  CHECK(print(0, "\r100%\n") == "[0] 100%\n");
}

TEST_CASE("a spreadsheet reads a cell as text or a number, never as a formula", "[cli/output]") {
  CHECK(CsvLine({"=1+1", "-1+1", "@a", "-0.5", "-1e-05"}) == "'=1+1,'-1+1,'@a,-0.5,-1e-05\n");
}

}  // namespace

}  // namespace drover::cli
