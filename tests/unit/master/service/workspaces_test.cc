#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::service {
namespace {

TEST_CASE("a workspace's creator gets the role that the settings name", "[master/service]") {
  const auto [setting, expected] = GENERATE(table<std::string, std::string>(
      {{"{}", "WorkspaceAdmin"}, {"{role_id: 4}", "Viewer"}, {"{enabled: false}", ""}}));
  test::TestMaster master(
      "security: {authz: {type: unknown, fallback: rbac, workspace_creator_assign_role: " +
      setting + "}}");
  master.AddUser("ann");
  master.Must("admin", "Assign", {{"user", "ann"}, {"role", "WorkspaceCreator"}});
  master.Must("ann", "SetWorkspace", {{"name", "new"}});
  std::string roles;
  const v1::User ann = master.components().directory.Get("user/ann").user();
  for (const v1::Assignment& assignment : ann.roles()) {
    if (assignment.workspace() == "new") roles += assignment.role();
  }
  CHECK(roles == expected);
  CHECK(master.Must("ann", "GetCluster")["authorization"] == "rbac");
}

TEST_CASE("a bound pool takes only its workspaces' work", "[master/service]") {
  test::TestMaster master("resource_pools: [{pool_name: default}, {pool_name: fast}]");
  master.AddUser("ann");
  master.Must("admin", "SetWorkspace", {{"name", "red"}, {"bind", {"fast"}}});
  master.Must("admin", "SetWorkspace", {{"name", "blue"}});
  const auto submit = [&](const char* workspace, const char* pool) {
    return master
        .Call("ann", "SubmitJob",
              test::Submission(Json::object(), {{"workspace", workspace}, {"pool", pool}}))
        .message();
  };
  CHECK(submit("red", "fast").empty());
  CHECK_THAT(submit("blue", "fast"), ContainsSubstring("bound to other"));
  CHECK(submit("blue", "default").empty());
  const Json move = {{"reference", "job/2"}, {"pool", "fast"}};
  CHECK_THAT(master.Call("ann", "Move", move).message(), ContainsSubstring("bound to other"));
  master.Must("admin", "SetWorkspace", {{"name", "red"}, {"unbind", {"fast"}}});
  CHECK(master.Call("ann", "Move", move).status == 200);
}

TEST_CASE("clients are told about roles, logging out and feature switches", "[master/service]") {
  test::TestMaster master(R"({security: {authz: {rbac_ui_enabled: true}}, feature_switches: [x],
      __internal: {external_sessions: {jwt_key: unused, org_id: org, logout_uri: "http://127.0.0.1:9/out"}}})");
  const Json cluster = master.Must("admin", "GetCluster");
  CHECK(cluster["authorization"] == "basic");
  CHECK(cluster["rbac_ui_enabled"] == true);
  CHECK(cluster["logout_uri"] == "http://127.0.0.1:9/out");
  CHECK(cluster["feature_switches"] == Json::array({"x"}));
}

}  // namespace
}  // namespace drover::service
