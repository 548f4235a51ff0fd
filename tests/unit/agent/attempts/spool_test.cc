#include "agent/attempts/spool.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "agent/metrics/report_line.h"
#include "agent/runtime/cgroups.h"
#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "tests/support/catch.h"
#include "tests/support/scratch.h"

namespace drover::agent {
namespace {

constexpr int64_t kDailyMetrics = 1'000'000;

TEST_CASE("a report line is read as Python writes it", "[agent/attempts]") {
  std::vector<std::string> problems;
  const v1::ReportEntry entry =
      ParseReportLine(
          R"({"step": 2.0, "validation": {"NaN": NaN, "a\"Infinity": -Infinity, "b": 1e-4}, "checkpoint": "NaN"})"
          "\r\n",
          problems)
          .value_or(v1::ReportEntry());
  CHECK(problems.empty());
  CHECK((entry.step() == 2 && entry.checkpoint() == "NaN"));
  CHECK(std::isnan(entry.validation().at("NaN")));
  CHECK(entry.validation().at("a\"Infinity") == -INFINITY);
  CHECK(entry.validation().at("b") == 1e-4);
}

TEST_CASE("what is wrong with a report line is named", "[agent/attempts]") {
  const auto [line, problem] = GENERATE(table<std::string, std::string>({
      {"loss=3", "not a JSON object"},
      {std::string(100'000, '[') + std::string(100'000, ']'), "not a JSON object"},
      {R"({"training": {}})", "needs a \"step\""},
      {R"({"step": -1, "training": {}})", "needs a \"step\""},
      {R"({"step": 1})", "it has no training"},
      {R"({"step": 1, "validaton": {}})", "did you mean validation?"},
      {R"({"step": 1, "training": {"a": "high"}})", "\"a\" is not a number"},
      {R"({"step": 1, "training": {"a\u0000": 1}})", "must be text"},
      {R"({"step": 1, "checkpoint": "../up"})", "directly in DROVER_CHECKPOINT_DIR"},
  }));
  std::vector<std::string> problems;
  CHECK(ParseReportLine(line, problems).value_or(v1::ReportEntry()).checkpoint().empty());
  CHECK_THAT(problems.at(0), ContainsSubstring(problem));
}

struct SpoolFixture {
  // What a new agent would send until there is no more.
  void Drain(bool ended) {
    Spool spool(*folder, kDailyMetrics);
    for (bool all = false; !all; spool.Acknowledge()) {
      v1::Report report;
      all = spool.Read(ended, report);
      REQUIRE(report.log_offset() == std::ssize(log));
      log += report.log();
      for (const v1::ReportEntry& entry : report.entries()) steps.push_back(entry.step());
    }
  }

  test::Scratch scratch;
  std::unique_ptr<AttemptFolder> folder = AttemptFolder::Create(scratch / "1", {}, "boot").value();
  std::string log;
  std::vector<int64_t> steps;
};

std::string Line(int step) {
  return absl::StrCat(R"({"step": )", step, R"(, "training": {"a": 1}})");
}

TEST_CASE_METHOD(SpoolFixture, "acknowledged output is not sent again, and frees its disk space",
                 "[agent/attempts]") {
  std::string output;
  for (int i = 0; output.size() < 5 * limits::kMiB; ++i) absl::StrAppend(&output, i, "\n");
  scratch.Write("1/log", output);
  Drain(false);
  scratch.Write("1/log", "more");
  Drain(true);
  CHECK(Sha256(log) == Sha256(output + "more"));
  struct stat info {};
  fstat(folder->log().get(), &info);
  CHECK(info.st_blocks * 512 < 2 * limits::kMiB);
}

TEST_CASE_METHOD(SpoolFixture, "a line counts when it is complete, or when the task has ended",
                 "[agent/attempts]") {
  scratch.Write("1/report", Line(1) + "\n\n" + Line(2).substr(0, 9));
  Drain(false);
  CHECK(steps == std::vector<int64_t>{1});
  scratch.Write("1/report", Line(2).substr(9) + "\n" + Line(3));
  Drain(true);
  CHECK(steps == std::vector<int64_t>{1, 2, 3});
  CHECK(log.empty());
}

TEST_CASE_METHOD(SpoolFixture,
                 "a bad line is one warning, however often it is read, and hides no good one",
                 "[agent/attempts]") {
  scratch.Write("1/report",
                "oops\n" + std::string(3 * limits::kReportLineBytes, 'x') + "\n" + Line(1) + "\n");
  v1::Report never_acknowledged;
  Spool(*folder, kDailyMetrics).Read(false, never_acknowledged);
  Drain(true);
  CHECK(steps == std::vector<int64_t>{1});
  CHECK(std::ranges::count(log, '\n') == 2);
  CHECK_THAT(log, ContainsSubstring("\"oops\"") && ContainsSubstring("longer than 256 KiB"));
}

// Folders stand in for the hierarchy here. The end-to-end tests use the machine's real one.
TEST_CASE("on cgroup v2, limits go to the unified files", "[agent/attempts]") {
  const test::Scratch scratch;
  for (const char* file :
       {"cgroup.subtree_control", "t/cpu.max", "t/memory.max", "t/memory.swap.max"})
    scratch.Write(file, "");
  const Cgroups cgroups(absl::StrCat("cgroup2 ", (scratch / "").native(), " cgroup2 rw 0 0\n"));
  v1::Resources resources;
  resources.set_cpu_millis(1500);
  resources.set_memory_bytes(1 << 30);
  CHECK(cgroups.Create("t", resources, {}).value() ==
        std::vector<std::string>{"--into", scratch / "t"});
  CHECK(ReadFile(scratch / "t/cpu.max").value() == "150000 100000");
  CHECK(ReadFile(scratch / "t/memory.max").value() == "1073741824");
  CHECK(ReadFile(scratch / "t/memory.swap.max").value() == "0");
  scratch.Write("t/memory.events", "oom 1\n");
  CHECK_FALSE(cgroups.RanOutOfMemory("t"));
  scratch.Write("t/memory.events", "oom_kill 1\n");
  CHECK(cgroups.RanOutOfMemory("t"));
  CHECK(Cgroups("").Unenforceable() == std::vector<std::string>{"CPU", "memory", "device"});
}

}  // namespace
}  // namespace drover::agent
