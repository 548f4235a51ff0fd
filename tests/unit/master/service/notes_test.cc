#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::service {
namespace {

Json NoteRequest(const std::string& key, const std::string& json) {
  return {{"about", "workspace/default"}, {"key", key}, {"json", json}};
}

std::string Select(test::TestMaster& master, const std::string& sql) {
  return master.components().database.Query("SELECT (" + sql + ")::text").value().at(0).Text(0);
}

TEST_CASE("a model comes back as it was set, whatever its shape", "[master/service]") {
  test::TestMaster master;
  for (
      const char* json :
      {R"({"description": "é", "labels": ["a"], "metadata": {"x": 1e-7}, "archived": true, "lastVersion": 2, "versions": {"2": {"version": 2, "name": "'", "own": [null]}}})",
       R"({"versions": {}})",
       R"({"versions": [1], "description": 5, "archived": null, "lastVersion": -1})",
       R"({"notes": "a\u0000b", "labels": "\u0000", "versions": {"1": null, "2": "text"}})",
       R"({"versions": {"\u0000": {}}})", R"({"lastVersion": 18446744073709551615})", "{}", "[1]",
       "null", R"("text")"}) {
    INFO(json);
    master.Must("admin", "SetNote", NoteRequest("model/m", json));
    CHECK(Json::parse(master.Must("admin", "ListNotes")["notes"].at(0).value("json", "")) ==
          Json::parse(json));
  }
}

TEST_CASE("models and templates have tables, and are listed among the notes", "[master/service]") {
  test::TestMaster master;
  master.Must(
      "admin", "Apply",
      test::File("{searcher: {name: single, metric: loss}, entrypoint: x}", {{"unmanaged", true}}));
  const std::string checkpoint =
      master.AddCheckpoint("admin", master.Must("admin", "AddTrial", {{"experiment_id", 1}})["id"]);
  const Json model = {{"description", "d"},
                      {"versions", {{"1", {{"version", 1}, {"checkpoint", checkpoint}}}}}};
  master.Must("admin", "SetNote", NoteRequest("template/t", "{ }"));
  master.Must("admin", "SetNote", NoteRequest("model/m", model.dump()));
  master.Must("admin", "SetNote", NoteRequest("plain", "1"));
  CHECK(Select(master, "SELECT (name, config) FROM templates") == R"((t,"{ }"))");
  CHECK(Select(master,
               "SELECT (models.name, description, version, checkpoint_id) FROM models JOIN "
               "model_versions ON model_id = id") == "(m,d,1," + checkpoint + ")");
  CHECK(Select(master, "SELECT key FROM notes") == "plain");
  CHECK(Select(master, "SELECT owner FROM checkpoints") == "admin");

  std::string keys;
  Json request = {{"page", {{"size", 2}}}};
  do {
    const Json page = master.Must("admin", "ListNotes", request);
    for (const Json& note : page["notes"]) keys += note.value("key", "") + " ";
    request["page"]["token"] = page.value("next_page_token", "");
  } while (request["page"]["token"] != "");
  CHECK(keys == "template/t model/m plain ");

  Json stale = NoteRequest("model/m", "{}");
  stale["revision"] = 7;
  CHECK(master.Call("admin", "SetNote", stale).status == 409);
  CHECK(Select(master, "SELECT holder_of(id, false) FROM checkpoints") == "model/m");
  master.Must("admin", "SetNote", NoteRequest("model/m", ""));
  CHECK(Select(master, "SELECT holder_of(id, false) FROM checkpoints").empty());
}

}  // namespace
}  // namespace drover::service
