#include "agent/metrics/collector.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <fstream>

#include "agent/metrics/collected_file.h"
#include "tensorboard/event.pb.h"
#include "tests/support/catch.h"
#include "tests/support/event_records.h"
#include "tests/support/scratch.h"

namespace drover::agent {
namespace {

std::string ScalarRecord(int step, const std::string& tag, float value) {
  tensorboard::Event event;
  event.set_step(step);
  tensorboard::Value& scalar = *event.mutable_summary()->add_value();
  scalar.set_tag(tag);
  scalar.set_simple_value(value);
  return test::EventRecord(event.SerializeAsString());
}

struct CollectorFixture {
  CollectorFixture() {
    v1::Start start;
    start.mutable_metric_collection()->set_metric("val_loss");
    start.mutable_metric_collection()->set_from_output(true);
    folder = AttemptFolder::Create(scratch / "1", start, "boot").value();
    fs::create_directories(scratch / "1/work/runs/validation");
  }

  void Append(const std::string& path, const std::string& bytes) const {
    std::ofstream(scratch / ("1/" + path), std::ios::app) << bytes;
  }

  // Returns "STEP:VALUE " for each value of the metric so far. Each call is a new agent's.
  std::string Collect() const {
    MetricCollector collector(*folder, [] {});
    collector.Finish();
    std::vector<v1::ReportEntry> entries;
    for (int64_t offset = 0; offset < collector.collected_bytes();)
      offset = ReadCollected(OpenAt(folder->fd(), kCollectedFile, O_RDONLY).value(), offset,
                             collector.collected_bytes(), entries);
    std::string found;
    for (const v1::ReportEntry& entry : entries) {
      if (entry.validation().contains("val_loss"))
        absl::StrAppend(&found, entry.step(), ":", entry.validation().at("val_loss"), " ");
    }
    return found;
  }

  const std::string events = "work/runs/events.out.tfevents.1.host";
  test::Scratch scratch;
  std::unique_ptr<AttemptFolder> folder;
};

TEST_CASE_METHOD(CollectorFixture, "each scalar is collected once, wherever a write is cut",
                 "[agent/metrics]") {
  const std::string bytes = ScalarRecord(1, "Loss/val", 0.1F) + ScalarRecord(1, "Loss/train", 9) +
                            ScalarRecord(2, "Loss/val", 0.2F);
  for (const char byte : bytes) {
    CHECK(std::string("1:0.1 2:0.2 ").starts_with(Collect()));
    Append(events, {byte});
  }
  CHECK(Collect() == "1:0.1 2:0.2 ");
  fs::rename(scratch / ("1/" + events), scratch / "1/work/events.out.tfevents.1.host");
  CHECK(Collect() == "1:0.1 2:0.2 ");
}

TEST_CASE_METHOD(CollectorFixture, "what an earlier attempt wrote is not collected again",
                 "[agent/metrics]") {
  Append(events, ScalarRecord(1, "val_loss", 3));
  MetricCollector(*folder, [] {
  }).SkipExistingFiles(Open(scratch / "1/work", O_RDONLY | O_DIRECTORY).value());
  Append(events, ScalarRecord(2, "val_loss", 2));
  CHECK(Collect() == "2:2 ");
}

TEST_CASE_METHOD(CollectorFixture, "Keras's folder says that a scalar is a validation's",
                 "[agent/metrics]") {
  Append(events, ScalarRecord(1, "epoch_loss", 9));
  Append("work/runs/validation/events.out.tfevents.1.host.v2", ScalarRecord(1, "epoch_loss", 3));
  CHECK(Collect() == "1:3 ");
}

TEST_CASE_METHOD(CollectorFixture, "the metric has one source", "[agent/metrics]") {
  Append("log", "val_loss=1\n");
  SECTION("output") { CHECK(Collect() == "1:1 "); }
  SECTION("event files before output") {
    Append(events, ScalarRecord(5, "val_loss", 2));
    CHECK(Collect() == "5:2 ");
  }
  SECTION("reports before both") {
    Append(events, ScalarRecord(5, "val_loss", 2));
    Append("report", R"({"step": 1, "validation": {"val_loss": 3}})"
                     "\n");
    CHECK(Collect().empty());
  }
}

TEST_CASE_METHOD(CollectorFixture, "a damaged event file draws one warning", "[agent/metrics]") {
  std::string damaged = ScalarRecord(2, "val_loss", 9);
  damaged[14] ^= 1;
  Append(events, ScalarRecord(1, "val_loss", 3) + damaged + ScalarRecord(3, "val_loss", 1) +
                     std::string(99, '\xff'));
  CHECK(Collect() == "1:3 3:1 ");
  CHECK(Collect() == "1:3 3:1 ");
  const std::string log = folder->Read("log").value();
  CHECK_THAT(log, ContainsSubstring("events.out.tfevents.1.host\" cannot be read in full"));
  CHECK(std::ranges::count(log, '\n') == 1);
}

}  // namespace

}  // namespace drover::agent
