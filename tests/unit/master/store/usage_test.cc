#include "master/store/usage.h"

#include <cmath>
#include <random>

#include "common/base/time.h"
#include "master/store/writer.h"
#include "tests/support/catch.h"
#include "tests/support/postgres.h"

namespace drover::store {
namespace {

// 3,000 jobs of three users in two workspaces, each with one attempt. A few are still running.
struct LongHistory {
  LongHistory() {
    std::mt19937 random(3);
    for (int64_t id = 1; id <= 3000; ++id) {
      v1::Job& job = records.jobs[JobId{id}];
      job.set_id(id);
      job.set_owner(std::array{"ann", "bob", "cy"}.at(random() % 3));
      job.set_workspace(random() % 2 == 0 ? "lab" : "shop");
      job.set_phase(
          std::array{v1::PHASE_COMPLETED, v1::PHASE_FAILED, v1::PHASE_CANCELED}.at(random() % 3));
      v1::Attempt& attempt = records.attempts[AttemptId{id}];
      attempt.set_id(id);
      attempt.set_job_id(id);
      attempt.set_owner(job.owner());
      attempt.set_slot_millis(1000);
      attempt.mutable_create_time()->set_seconds(100 * id);
      if (id % 700 == 0) {
        job.set_phase(v1::PHASE_RUNNING);
        continue;
      }
      attempt.mutable_end_time()->set_seconds(100 * id + 1 + static_cast<int64_t>(random() % 900));
      attempt.mutable_exit();
    }
    Commit();
  }

  void Commit() {
    REQUIRE(writer.Commit(records, [] {}) == absl::OkStatus());
  }

  // Compares each user's hours in "lab" with those worked out from the records.
  void CheckUsage(int64_t since, int64_t until) {
    std::map<std::string, double> expected;
    for (const auto& [id, attempt] : records.attempts) {
      const int64_t end =
          attempt.has_exit() ? std::min(attempt.end_time().seconds(), until) : until;
      const int64_t seconds = end - std::max(attempt.create_time().seconds(), since);
      if (seconds > 0 && records.jobs[JobId{Raw(id)}].workspace() == "lab")
        expected[attempt.owner()] += static_cast<double>(seconds) / 3600;
    }
    v1::GetUsageRequest request;
    request.mutable_since()->set_seconds(since);
    request.mutable_until()->set_seconds(until);
    request.add_group_by("user");
    const v1::GetUsageResponse usage = ReadUsage(database, request, Scope({"lab"})).value();
    REQUIRE(usage.rows_size() == 3);
    for (const v1::Usage& row : usage.rows())
      CHECK(std::abs(row.slot_hours() - expected[row.user()]) < 1e-6);
  }

  // Before and after the sums have caught up.
  void CheckAllUsage() {
    for (int pass = 0; pass < 2; ++pass) {
      CheckUsage(0, 400'000);
      CheckUsage(50'000, 250'000);
      CHECK_FALSE(RefreshUsageSums(database).value());
    }
    CHECK(database.Query("SELECT FROM stale_usage").value().empty());
  }

  const std::string options = test::NewDatabase();
  Writer writer{options, ""};
  const core::Snapshot first = writer.Lead().value();
  Database database{options, writer.epoch()};
  core::Records records;
};

TEST_CASE("usage is exact whether or not its sums have caught up with a change", "[master/store]") {
  LongHistory history;
  history.CheckAllUsage();

  for (auto& [id, attempt] : history.records.attempts) {
    if (Raw(id) % 50 != 0) continue;
    attempt.mutable_end_time()->set_seconds(attempt.create_time().seconds() + 5000);
    attempt.mutable_exit();
  }
  history.Commit();
  history.CheckAllUsage();

  REQUIRE(history.database.Query("UPDATE jobs SET workspace = 'lab' WHERE id BETWEEN 1100 AND 1200")
              .ok());
  for (int64_t id = 1100; id <= 1200; ++id) history.records.jobs[JobId{id}].set_workspace("lab");
  history.CheckAllUsage();

  REQUIRE(history.database.Query("DELETE FROM attempts WHERE id BETWEEN 1500 AND 1600").ok());
  for (int64_t id = 1500; id <= 1600; ++id) history.records.attempts.erase(AttemptId{id});
  history.CheckAllUsage();
}

TEST_CASE("a filtered listing pages through live and finished jobs in order", "[master/store]") {
  LongHistory history;
  for (const bool descending : {false, true}) {
    v1::ListJobsRequest request;
    request.mutable_filter()->set_owner("bob");
    request.mutable_filter()->add_phases(v1::PHASE_RUNNING);
    request.mutable_filter()->add_phases(v1::PHASE_FAILED);
    request.mutable_filter()->add_phases(v1::PHASE_CANCELED);
    std::vector<int64_t> expected;
    for (const auto& [id, job] : history.records.jobs) {
      if (job.owner() == "bob" && job.phase() != v1::PHASE_COMPLETED) expected.push_back(Raw(id));
    }
    if (descending) std::ranges::reverse(expected);
    std::vector<int64_t> listed;
    for (PageRange range = {.limit = 100, .descending = descending};; range.after = listed.back()) {
      const std::vector<v1::Job> page =
          ListJobs(history.database, request, std::nullopt, range).value();
      if (page.empty()) break;
      for (const v1::Job& job : page) listed.push_back(job.id());
    }
    CHECK(listed == expected);
  }
}

}  // namespace
}  // namespace drover::store
