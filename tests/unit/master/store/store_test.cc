#include <cmath>
#include <tuple>

#include "master/store/changes.h"
#include "master/store/contexts.h"
#include "master/store/garbage.h"
#include "master/store/history.h"
#include "master/store/migrate.h"
#include "master/store/table.h"
#include "master/store/writer.h"
#include "tests/support/catch.h"
#include "tests/support/postgres.h"

namespace drover::store {
namespace {

struct Leader {
  absl::Status Commit(const core::Records& changes) {
    return writer.Commit(changes, [this] { ++statements; });
  }

  std::string QueryText(const std::string& sql) {
    return database.Query("SELECT (" + sql + ")::text").value().at(0).Text(0);
  }

  const std::string options = test::NewDatabase();
  Writer writer{options, ""};
  const core::Snapshot first = writer.Lead().value();
  Database database{options, writer.epoch()};
  int statements = 0;
};

core::Records WithJobs(int count, v1::Phase phase, const std::string& reason = "") {
  core::Records changes = {.counters = {.job = count}};
  changes.job_specs["digest"] = std::make_shared<v1::JobSpec>([] {
    v1::JobSpec spec;
    spec.set_name("train");
    return spec;
  }());
  for (int64_t id = 1; id <= count; ++id) {
    v1::Job& job = changes.jobs[JobId{id}];
    job.set_id(id);
    job.set_owner("ann");
    job.set_spec_digest("digest");
    job.set_phase(phase);
    job.set_reason(reason);
  }
  return changes;
}

TEST_CASE("arrays reach PostgreSQL unchanged, whatever their values", "[master/store]") {
  Database database(test::NewDatabase());
  const std::string text = "a \"quoted\", {braced} \\ NULL é";
  const std::string bytes("\0\xff\\x00,", 7);
  Columns<5> columns;
  columns.AddRow(INT64_MIN, true, -0.1, text, Blob{bytes});
  columns.AddRow(INT64_MAX, false, double{NAN}, std::string("a\0b", 3), Blob{""});
  Params params;
  columns.MoveInto(params);
  const Rows rows = database
                        .Query(
                            "SELECT * FROM unnest($1::bigint[], $2::boolean[], $3::float8[], "
                            "$4::text[], $5::bytea[])",
                            params)
                        .value();

  REQUIRE(rows.size() == 2);
  CHECK(std::tuple(rows[0].Integer(0), rows[0].Boolean(1), rows[0].Real(2)) ==
        std::tuple(INT64_MIN, true, -0.1));
  CHECK(rows[0].Text(3) == text);
  CHECK(rows[0].Text(4) == bytes);
  CHECK(std::tuple(rows[1].Integer(0), rows[1].Boolean(1), std::isnan(rows[1].Real(2))) ==
        std::tuple(INT64_MAX, false, true));
  CHECK(rows[1].Text(3) == "ab");
  CHECK(rows[1].Text(4).empty());
  CHECK(database.Query("SELECT unnest($1::text[])", {TextsParam({})}).value().empty());
}

TEST_CASE("results keep their types, and an unknown type is refused", "[master/store]") {
  Database database(test::NewDatabase());
  const Row row =
      database
          .Query("SELECT -2::smallint, -3::integer, 0.5::real, NULL::bigint, $1::text, $2::boolean",
                 {std::nullopt, true})
          .value()
          .at(0);
  CHECK(std::tuple(row.Integer(0), row.Integer(1), row.Real(2)) == std::tuple(-2, -3, 0.5));
  CHECK((row.IsNull(3) && row.IsNull(4) && row.Boolean(5)));
  CHECK_THAT(MessageOf(database.Query("SELECT now()").status()), ContainsSubstring("cast it"));
}

TEST_CASE("a transaction is committed whole or not at all", "[master/store]") {
  Leader leader;
  const auto insert = [](Database& transaction, const char* name) {
    return transaction.Query("INSERT INTO agents VALUES ($1, '')", {name}).status();
  };
  CHECK(absl::IsAborted(leader.database.Transact([&](Database& transaction) {
    RETURN_IF_ERROR(insert(transaction, "refused"));
    return absl::AbortedError("");
  })));
  CHECK(absl::IsInternal(leader.database.Transact([&](Database& transaction) {
    RETURN_IF_ERROR(insert(transaction, "twice"));
    insert(transaction, "twice").IgnoreError();
    return absl::OkStatus();
  })));
  CHECK(leader.database.Transact([&](Database& transaction) { return insert(transaction, "kept"); })
            .ok());
  CHECK(leader.QueryText("SELECT string_agg(name, ' ') FROM agents") == "kept");
}

TEST_CASE("a job's times, exit code and array have columns", "[master/store]") {
  Leader leader;
  core::Records changes = WithJobs(2, v1::PHASE_FAILED);
  v1::Job& job = changes.jobs[JobId{2}];
  job.mutable_create_time()->set_seconds(1);
  job.mutable_start_time()->set_seconds(2);
  job.mutable_end_time()->set_seconds(3);
  job.set_exit_code(7);
  job.set_array_index(1);
  REQUIRE(leader.Commit(changes).ok());
  const std::string columns =
      "SELECT (create_micros, start_micros, end_micros, exit_code, array_id) FROM jobs WHERE id = ";
  CHECK(leader.QueryText(columns + "1") == "(0,0,0,,0)");
  CHECK(leader.QueryText(columns + "2") == "(1000000,2000000,3000000,7,1)");
}

TEST_CASE("the changes between two commits are read in pages", "[master/store]") {
  Leader leader;
  REQUIRE(leader.Commit(WithJobs(9, v1::PHASE_QUEUED)).ok());
  const int64_t after = leader.writer.last_commit();
  REQUIRE(leader.Commit(WithJobs(8, v1::PHASE_RUNNING)).ok());
  core::Records changes = WithJobs(5, v1::PHASE_COMPLETED);
  changes.experiments[ExperimentId{1}].set_id(1);
  REQUIRE(leader.Commit(changes).ok());
  const int64_t until = leader.writer.last_commit();
  REQUIRE(leader.Commit(WithJobs(1, v1::PHASE_FAILED)).ok());

  std::string read;
  for (ChangeReader reader(leader.database, after, until); !reader.done();) {
    const v1::WatchResponse page = reader.Next(2).value();
    for (const v1::Job& job : page.jobs()) absl::StrAppend(&read, job.id());
    read.append(page.experiments_size(), 'e');
  }
  CHECK(read == "6782345e");
}

TEST_CASE("the next leader reads what was committed, without finished work", "[master/store]") {
  const std::string options = test::NewDatabase();
  {
    Writer writer(options, "");
    REQUIRE(writer.Lead().ok());
    core::Records changes = WithJobs(2, v1::PHASE_QUEUED);
    changes.agents["gone"].mutable_info()->set_name("gone");
    changes.agents["kept"].mutable_info()->set_name("kept");
    REQUIRE(writer.Commit(changes, [] {}).ok());
    changes.jobs[JobId{1}].set_phase(v1::PHASE_COMPLETED);
    changes.agents["gone"].Clear();
    REQUIRE(writer.Commit(changes, [] {}).ok());
  }
  Writer next(options, "");
  absl::StatusOr<core::Snapshot> snapshot;
  while (absl::IsUnavailable((snapshot = next.Lead()).status())) continue;

  const core::Records& records = snapshot.value().records;
  CHECK(records.counters.job == 2);
  CHECK((snapshot->jobs.size() == 1 && snapshot->jobs.contains(JobId{2})));
  CHECK((records.agents.size() == 1 && records.agents.contains("kept")));
  CHECK(records.job_specs.at("digest")->name() == "train");
}

TEST_CASE("a later commit changes only the mutable columns", "[master/store]") {
  Leader leader;
  core::Records changes = WithJobs(1, v1::PHASE_QUEUED);
  REQUIRE(leader.Commit(changes).ok());
  changes.jobs[JobId{1}].set_owner("bob");
  changes.jobs[JobId{1}].set_phase(v1::PHASE_FAILED);
  REQUIRE(leader.Commit(changes).ok());
  CHECK(leader.QueryText("SELECT concat_ws(' ', owner, phase, live) FROM jobs") == "ann failed f");
}

TEST_CASE("a large batch takes several statements, and is whole or absent", "[master/store]") {
  Leader leader;
  core::Records changes = WithJobs(40, v1::PHASE_QUEUED, std::string(1 << 20, 'x'));
  changes.objects["secret/last"].set_key("secret/last");
  REQUIRE(leader.database.Query("ALTER TABLE objects ADD CONSTRAINT refuse CHECK (false)").ok());
  CHECK(absl::IsInternal(leader.Commit(changes)));
  CHECK(leader.QueryText("SELECT count(*) FROM jobs") == "0");

  REQUIRE(leader.database.Query("ALTER TABLE objects DROP CONSTRAINT refuse").ok());
  leader.statements = 0;
  absl::Status committed;
  while (absl::IsUnavailable(committed = leader.Commit(changes))) continue;
  REQUIRE(committed.ok());
  CHECK(leader.statements == 3);
  CHECK(leader.QueryText("SELECT count(*) FROM jobs") == "40");
  CHECK(leader.QueryText("SELECT key FROM objects") == "secret/last");
}

TEST_CASE("replaced files stay while an attempt may still restore them", "[master/store]") {
  Leader leader;
  core::Records changes = WithJobs(1, v1::PHASE_RUNNING);
  v1::Attempt attempt;
  attempt.set_id(3);
  attempt.set_job_id(1);
  changes.trash = {{.job = 1, .first_reader = 2, .last_reader = 3},
                   {.job = 1, .first_reader = 4, .last_reader = 5}};
  const auto commit_and_check_use = [&] {
    changes.attempts[AttemptId{3}] = attempt;
    REQUIRE(leader.Commit(std::exchange(changes, {})).ok());
    PageRange all = {.limit = 10};
    const std::vector<TrashRow> rows = ReadTrash(leader.database, all).value();
    CHECK_FALSE(rows.at(1).in_use);
    return rows.at(0).in_use;
  };
  CHECK(commit_and_check_use());

  attempt.mutable_exit()->set_reason(v1::EXIT_REASON_AGENT_LOST);
  attempt.set_given_up(true);
  CHECK(commit_and_check_use());

  SECTION("until its start is known") { attempt.mutable_start_time()->set_seconds(1); }
  SECTION("until its agent reports its end") { attempt.clear_given_up(); }
  SECTION("until its job has ended") { changes = WithJobs(1, v1::PHASE_COMPLETED); }
  CHECK_FALSE(commit_and_check_use());
}

TEST_CASE("a deposed master writes nothing", "[master/store]") {
  Leader leader;
  REQUIRE(leader.database.Query("UPDATE cluster SET epoch = epoch + 1").ok());
  CHECK(absl::IsAborted(leader.Commit(WithJobs(1, v1::PHASE_QUEUED))));
  CHECK(leader.QueryText("SELECT count(*) FROM jobs") == "0");
}

TEST_CASE("a spec is deleted only once no job has it", "[master/store]") {
  Leader leader;
  REQUIRE(leader.Commit(WithJobs(1, v1::PHASE_COMPLETED)).ok());
  core::Records drop;
  drop.job_specs["digest"] = nullptr;
  REQUIRE(leader.Commit(drop).ok());
  CHECK(leader.QueryText("SELECT count(*) FROM job_specs") == "1");
  REQUIRE(leader.database.Query("DELETE FROM jobs").ok());
  REQUIRE(leader.Commit(drop).ok());
  CHECK(leader.QueryText("SELECT count(*) FROM job_specs") == "0");
}

TEST_CASE("phases are read for the work that exists", "[master/store]") {
  Leader leader;
  core::Records changes = WithJobs(1, v1::PHASE_CANCELED);
  changes.experiments[ExperimentId{1}].set_id(1);
  changes.experiments[ExperimentId{1}].set_phase(v1::PHASE_PAUSED);
  REQUIRE(leader.Commit(changes).ok());
  const std::map<Reference, v1::Phase> expected = {{JobId{1}, v1::PHASE_CANCELED},
                                                   {ExperimentId{1}, v1::PHASE_PAUSED}};
  CHECK((ReadPhases(leader.database, {JobId{1}, JobId{2}, ExperimentId{1}}).value() == expected));
}

TEST_CASE("an unused context goes after its day, unless it is pinned", "[master/store]") {
  Leader leader;
  std::string archive(3'000'000, '\0');
  archive.back() = 'z';
  REQUIRE(WriteContext(leader.database, "c", archive, "ann").ok());
  std::string read;
  const auto append = [&](absl::string_view piece) {
    absl::StrAppend(&read, piece);
    return absl::OkStatus();
  };
  REQUIRE(ReadContext(leader.database, "c", append).ok());
  CHECK((read == archive));

  ContextPins pins;
  const auto survives = [&] {
    REQUIRE(pins.DropIfUnused(leader.database, "c").ok());
    return ReadUploaders(leader.database, {"c"}).value()["c"].contains("ann");
  };
  CHECK(survives());
  REQUIRE(leader.database.Query("UPDATE uploads SET keep_until = '2000-01-01'").ok());
  std::shared_ptr<void> pin = pins.Pin("c");
  CHECK(survives());
  pin.reset();
  CHECK_FALSE(survives());
}

}  // namespace
}  // namespace drover::store
