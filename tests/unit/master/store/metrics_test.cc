#include "master/store/metrics.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>
#include <tuple>

#include "master/store/curves.h"
#include "master/store/deletion.h"
#include "master/store/metric_writer.h"
#include "master/store/writer.h"
#include "tests/support/catch.h"
#include "tests/support/postgres.h"

namespace drover::store {
namespace {

// Attempt, offset, kind, step and values.
using FlatLine = std::tuple<int64_t, int64_t, std::string, int64_t, std::map<std::string, double>>;

struct MetricStore {
  void Write(std::span<const FlatLine> lines) {
    MetricBatch batch;
    for (const auto& [attempt, offset, kind, step, values] : lines)
      batch.Add(1, kind, attempt, {offset, step, 1000, {values.begin(), values.end()}});
    const absl::Status written = std::move(batch).Write(database).status();
    REQUIRE(written == absl::OkStatus());
  }

  // Offsets are not shown, so they are zero.
  std::vector<FlatLine> Read(int page, const std::string& group = "") {
    google::protobuf::RepeatedPtrField<v1::MetricPoint> points;
    for (MetricPosition position;
         ReadMetrics(database, JobId{1}, group, page, position, points).value() == page;)
      continue;
    std::vector<FlatLine> lines;
    for (const v1::MetricPoint& point : points) {
      lines.emplace_back(
          point.attempt_id(), 0, point.group(), point.step(),
          std::map<std::string, double>(point.values().begin(), point.values().end()));
    }
    return lines;
  }

  v1::Curve Sample(int buckets, std::optional<std::pair<int64_t, int64_t>> range = {}) {
    v1::SampleMetricRequest request;
    request.add_job_ids(1);
    request.set_name("training/loss");
    request.set_buckets(buckets);
    if (range) request.set_first_step(range->first);
    if (range) request.set_last_step(range->second);
    return ReadCurves(database, request).value().curves(0);
  }

  int64_t Number(const std::string& sql) { return database.Query(sql).value().at(0).Integer(0); }

  const std::string options = test::NewDatabase();
  Writer writer{options, ""};
  const core::Snapshot first = writer.Lead().value();
  Database database{options, writer.epoch()};
};

std::vector<FlatLine> Losses(int steps) {
  std::vector<FlatLine> lines;
  lines.reserve(steps);
  for (int step = 0; step < steps; ++step)
    lines.push_back({1, 40 * step + 40, "training", step, {{"loss", step % 100}}});
  return lines;
}

TEST_CASE("metrics come back as reported, however they are split, resent and paged",
          "[master/store]") {
  std::mt19937 random(7);
  std::vector<FlatLine> reported;
  for (const auto& [attempt, base] : {std::pair<int64_t, int64_t>(1, -1'000'000), {1, 0}, {2, 0}}) {
    for (int64_t line = 1; line <= 1500; ++line) {
      for (const auto& [kind, period] : {std::pair("training", 1), {"validation", 7}}) {
        std::map<std::string, double> values = {{"loss", static_cast<double>(random()) / 3}};
        if (random() % 5 == 0) values["rare \"é\""] = -static_cast<double>(line);
        if (line % period == 0)
          reported.emplace_back(attempt, base + 30 * line, kind, line % 900, values);
      }
    }
  }
  MetricStore store;
  for (size_t sent = 0; sent < reported.size();) {
    const size_t from = sent - std::min<size_t>(sent, random() % 4 == 0 ? random() % 50 : 0);
    sent =
        std::min(sent + (random() % 20 == 0 ? random() % 600 : 1 + random() % 9), reported.size());
    store.Write(std::span(reported).subspan(from, sent - from));
  }
  store.Write(reported);

  for (FlatLine& line : reported) std::get<1>(line) = 0;
  for (const int page : {37, 256, 1000, 100'000}) CHECK(store.Read(page) == reported);
  std::erase_if(reported, [](const FlatLine& line) { return std::get<2>(line) == "training"; });
  CHECK(store.Read(100, "validation") == reported);
  const auto latest = ReadLatestMetrics(store.database, 50, {1}).value().at(1);
  CHECK(latest.size() == 4);
  const auto highest = std::ranges::max_element(reported, {}, [](const FlatLine& line) {
    return std::pair(std::get<3>(line), std::get<0>(line));
  });
  CHECK(latest.at("validation/loss") == std::get<4>(*highest).at("loss"));
}

TEST_CASE("a report that meets its job's deletion leaves no metrics behind", "[master/store]") {
  MetricStore store;
  core::Records changes;
  changes.jobs[JobId{1}].set_id(1);
  v1::Attempt& attempt = changes.attempts[AttemptId{1}];
  attempt.set_id(1);
  attempt.set_job_id(1);
  attempt.set_agent("node");
  REQUIRE(store.writer.Commit(changes, [] {}).ok());
  AgentReport sent = {"node"};
  sent.report.set_attempt_id(1);
  v1::ReportEntry& entry = *sent.report.add_entries();
  entry.set_offset(10);
  (*entry.mutable_training())["loss"] = 1;
  REQUIRE(WriteMetrics(store.database, {&sent}).value().size() == 1);

  entry.set_offset(20);
  absl::Status written;
  std::jthread reporter;
  const absl::Status deleted = store.database.Transact([&](Database& transaction) {
    RETURN_IF_ERROR(DeleteJobs(transaction, *MakePostgresLogs(transaction), {1}, {}));
    reporter = std::jthread([&] { written = WriteMetrics(store.database, {&sent}).status(); });
    while (store.Number("SELECT count(*) FROM pg_locks WHERE NOT granted") == 0) continue;
    return absl::OkStatus();
  });
  reporter.join();
  CHECK((deleted.ok() && written.ok()));
  CHECK(store.Number("SELECT count(*) FROM metric_chunks") == 0);
  CHECK(store.Number("SELECT count(*) FROM job_metrics") == 0);
}

TEST_CASE("lines that arrive one by one end up in few chunks", "[master/store]") {
  MetricStore store;
  const std::vector<FlatLine> lines = Losses(256 + 64 + 2);
  for (const FlatLine& line : lines) store.Write({&line, 1});
  CHECK(store.Number("SELECT count(*) FROM metric_chunks") == 3);

  MetricStore at_once;
  at_once.Write(lines);
  CHECK(store.Read(1000) == at_once.Read(1000));
  CHECK(store.Number("SELECT bytes FROM job_metrics") <
        at_once.Number("SELECT bytes FROM job_metrics") + 500);
}

TEST_CASE("a long curve counts each value once, and keeps spikes and broken values",
          "[master/store]") {
  MetricStore store;
  std::vector<FlatLine> lines = Losses(30'000);
  std::get<4>(lines[12'345])["loss"] = 1e6;
  std::get<4>(lines[20'001])["loss"] = NAN;
  store.Write(lines);

  for (const int buckets : {10, 500}) {
    const v1::Curve curve = store.Sample(buckets);
    CHECK(curve.points() == 30'000);
    CHECK(std::abs(curve.steps_size() - buckets) <= 1 + buckets / 10);
    CHECK(std::ranges::is_sorted(curve.steps()));
    CHECK(*curve.steps().rbegin() == 29'999);
    CHECK(std::ranges::count(curve.highs(), 1e6) == 1);
    CHECK(std::vector(curve.broken_steps().begin(), curve.broken_steps().end()) ==
          std::vector<int64_t>{20'001});
    CHECK(std::abs(curve.means(0) - 49.5) < (buckets == 10 ? 1 : 25));
  }
  CHECK(store.Sample(10, {{1000, 20'000}}).points() == 19'001);
  CHECK(store.Sample(500, {{510, 515}}).steps_size() == 6);
}

TEST_CASE("a chunk holds the extremes of each type, and damage to it is noticed",
          "[master/store]") {
  const std::vector<MetricLine> lines = {{INT64_MIN, INT64_MAX, 0, {{"", -0.0}, {"a", INFINITY}}},
                                         {INT64_MAX, INT64_MIN, -1, {{"a", 5e-324}}}};
  const MetricChunk chunk = EncodeChunks(lines).at(0);
  const std::vector<MetricLine> decoded =
      DecodeChunk(chunk.lines, chunk.names, chunk.series).value();
  REQUIRE(decoded.size() == 2);
  for (size_t index = 0; index < 2; ++index) {
    const auto tie = [](const MetricLine& line) {
      return std::tie(line.offset, line.step, line.unix_micros, line.values);
    };
    CHECK(tie(decoded[index]) == tie(lines[index]));
  }
  for (size_t size = 0; size < chunk.series.size(); ++size)
    CHECK(absl::IsDataLoss(
        DecodeChunk(chunk.lines, chunk.names, chunk.series.substr(0, size)).status()));
}

}  // namespace
}  // namespace drover::store
