#include "master/authz/rules.h"
#include "tests/support/catch.h"
#include "tests/support/specs.h"
#include "tests/support/test_master.h"

namespace drover::authz {
namespace {

using test::TestMaster;

// Records which transaction wrote each row, or deleted it.
constexpr char kRecordWrites[] = R"(
  CREATE TABLE writes (transaction bigint, name text);
  CREATE FUNCTION record_write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO drover.writes VALUES (txid_current(), TG_TABLE_NAME);
    RETURN NULL;
  END $$;
  DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables
        WHERE schemaname = 'drover' AND tablename NOT IN ('writes', 'cluster') LOOP
      EXECUTE format('CREATE TRIGGER record_write AFTER INSERT OR UPDATE OR DELETE ON %I
                      FOR EACH ROW EXECUTE FUNCTION record_write()', name);
    END LOOP;
  END $$)";

constexpr char kSearch[] = "{entrypoint: 'true', searcher: {name: single, metric: loss}}";

class AuditedMaster : public TestMaster {
 public:
  AuditedMaster() : TestMaster("checkpoint_storage: {type: shared_fs, host_path: /storage}") {
    REQUIRE(Run(kRecordWrites));
  }

  bool Run(const std::string& script) { return connection_->Run(script).ok(); }

  // Makes the call, and checks that it wrote exactly one audit entry, in the same transaction as a
  // change.
  Json Change(const std::string& method, const Json& request, const std::string& user = "admin") {
    INFO(method);
    REQUIRE(Run("DELETE FROM writes"));
    Json answer = Must(user, method, request);
    CheckEntry(method);
    return answer;
  }

  void CheckEntry(const std::string& method) {
    const store::Rows entries = connection_
                                    ->Query(R"(
        SELECT EXISTS (SELECT FROM writes WHERE transaction = entry.transaction AND name <> 'audit')
        FROM writes entry WHERE name = 'audit')")
                                    .value();
    CHECK((entries.size() == 1 && entries[0].Boolean(0)));
    checked.insert(method);
  }

  std::set<std::string> checked;

 private:
  const std::unique_ptr<store::Connection> connection_ =
      store::Connection::Open(database_options(), "test").value();
};

TEST_CASE("each call's audit entry is in the transaction of its change", "[master/authz]") {
  AuditedMaster master;
  master.AddUser("bob");
  master.Change("SetUser", {{"name", "ann"}, {"create", true}, {"password", "long enough"}});
  master.Change("Login", {{"user", "ann"}, {"password", "long enough"}}, "");
  master.Change("Logout", Json::object(), "bob");
  const Json token = master.Change("CreateToken", Json::object())["id"];
  master.Change("EditToken", {{"id", token}, {"description", "for CI"}});
  master.Change("RevokeToken", {{"id", token}});
  master.Change("SetAnnouncement", {{"announcement", {{"text", "hello"}}}});
  master.Change("SetPolicy", {{"policies", {{"jobs", Json::object()}}}});
  master.Change("SetSecret", {{"name", "KEY"}, {"value", "eA=="}});
  master.Change("RevokeAgent", {{"name", "node"}});
  master.Change("SetGroup", {{"name", "team"}});
  master.Change("SetWorkspace", {{"name", "lab"}});
  master.Change("Assign", {{"role", "Editor"}, {"group", "team"}});
  master.Change("SetProject", {{"workspace", "lab"}, {"name", "p"}});
  master.Change("DeleteProject", {{"workspace", "lab"}, {"name", "p"}});
  master.Change("DeleteWorkspace", {{"name", "lab"}});
  master.Change("DeleteGroup", {{"name", "team"}});
  const Json webhook =
      master.Change("CreateWebhook", {{"webhook", {{"url", "http://127.0.0.1:9"}}}})["id"];
  master.Change("EditWebhook", {{"id", webhook}, {"url", "http://127.0.0.1:10"}});
  master.Change("DeleteWebhook", {{"id", webhook}});
  master.Change("SetQueue", {{"name", "q"}});
  master.Change("DeleteQueue", {{"name", "q"}});

  master.Change("SubmitJob", test::Submission());
  master.Change("SetNote", {{"about", "job/1"}, {"key", "k"}, {"json", "1"}});
  master.Change("Update", {{"reference", "job/1"}, {"priority", 3}});
  master.Change("SetLogRetention", {{"reference", "job/1"}, {"days", 3}});
  master.Change("Move", {{"reference", "job/1"}, {"back", true}});
  master.Change("Control", {{"reference", "job/1"}, {"action", "ACTION_CANCEL"}});
  master.Change("ContinueJob", {{"id", 1}});
  master.Change("Control", {{"reference", "job/1"}, {"action", "ACTION_CANCEL"}});
  master.Change("DeleteJob", {{"id", 1}});
  master.Change("Launch",
                {{"spec", {{"interactive", {{"kind", "shell"}}}, {"roles", {Json::object()}}}}});
  master.Change("Apply", test::File("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}"));
  master.Change("DeleteObject", {{"key", "configmap/c"}});

  const Json cancel = {{"reference", "experiment/1"}, {"action", "ACTION_CANCEL"}};
  master.Change("Apply", test::File(kSearch));
  master.Change("EditExperiment", {{"id", 1}, {"edits", {{"name", "new"}}}});
  master.Change("Control", cancel);
  master.Change("ContinueExperiment", {{"id", 1}});
  master.Change("Control", cancel);
  master.Change("DeleteExperiment", {{"id", 1}});

  master.Change("Apply", test::File(kSearch, {{"unmanaged", true}}));
  const Json trial = master.Change("AddTrial", {{"experiment_id", 2}})["id"];
  const std::string checkpoint = master.AddCheckpoint("admin", trial);
  master.Change("ControlCheckpoint", {{"id", checkpoint}, {"pin", true}});
  master.Change("ControlCheckpoint", {{"id", checkpoint}, {"pin", false}});
  // A job that has not finished would resume from its latest.
  master.Must("admin", "Track",
              {{"job_id", trial}, {"entry", {{"step", 2}, {"checkpoint", "second"}}}});
  master.Change("PruneCheckpoint", {{"id", checkpoint}, {"globs", Json::array({"**/*"})}});

  v1::Hello hello;
  *hello.mutable_info() = test::Agent("node", 1);
  hello.mutable_info()->set_pool("default");
  REQUIRE(
      master.components()
          .engine
          .Call<bool>([hello](core::Core& core) { return core.Connect(SessionId{1}, hello).ok(); })
          .value());
  master.Change("SetAvailability", {{"agent", "node"}, {"availability", "AVAILABILITY_DISABLED"}});

  REQUIRE(master.Run("DELETE FROM writes"));
  REQUIRE(master
              .Http("admin", "POST", "/v1/UploadContext", std::string(1024, '\0'),
                    "application/octet-stream")
              .message()
              .empty());
  master.CheckEntry("UploadContext");

  // What tasks report is not audited, and Attach and SetLogLevel change nothing in the database.
  master.checked.insert(
      {"Track", "Report", "RecordProfile", "RaiseAlert", "Attach", "SetLogLevel"});
  // This deletes in many transactions, as the master also does by itself.
  master.checked.insert("ApplyRetention");
  // This changes something only for work that has run on an agent.
  master.checked.insert("DeleteEvents");
  const auto& api = *v1::Done::descriptor()->file()->service(0);
  for (int i = 0; i < api.method_count(); ++i) {
    const std::string name(api.method(i)->name());
    INFO(name);
    CHECK(FindRule(name)->changes == master.checked.contains(name));
  }
}

TEST_CASE("a change whose audit entry is refused is not made", "[master/authz]") {
  AuditedMaster master;
  REQUIRE(master.Run("ALTER TABLE audit ADD CONSTRAINT refuse CHECK (false)"));
  CHECK(master.Call("admin", "SetGroup", {{"name", "team"}}).status == 500);
  CHECK(master.Must("admin", "ListGroups").value("groups", Json::array()).empty());
}

TEST_CASE("a change that fails is audited with its error alone", "[master/authz]") {
  TestMaster master;
  CHECK(master.Call("admin", "DeleteGroup", {{"name", "missing"}}).status == 404);
  master.Must(
      "admin", "Control",
      {{"reference", master.Must("admin", "SubmitJob", test::Submission())["references"][0]},
       {"action", "ACTION_CANCEL"}});
  // This call changes nothing, so it waits for its entry, and so for the queued entries before it.
  master.Must("admin", "Control", {{"reference", "job/1"}, {"action", "ACTION_CANCEL"}});
  std::multiset<std::string> entries;
  const Json listed = master.Must("admin", "ListAudit");
  for (const Json& entry : listed["entries"])
    entries.insert(entry.value("method", "") + " " + entry.value("outcome", ""));
  CHECK(entries == std::multiset<std::string>{"Control OK", "Control OK", "DeleteGroup NOT_FOUND",
                                              "SubmitJob OK"});
}

}  // namespace
}  // namespace drover::authz
