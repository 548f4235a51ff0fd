#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::admission {
namespace {

TEST_CASE("what reaches the host needs an entry in the allow list", "[master/admission]") {
  const auto [asked, allowed] = GENERATE(table<std::string, std::string>(
      {{R"("mounts": [{"host_path": "/srv/ann", "container_path": "/d"}])",
        "host_paths: ['/srv/{user}']"},
       {R"("mounts": [{"host_path": "/srv", "container_path": "/d", "read_only": true}])",
        "read_only_host_paths: [/srv]"},
       {R"("devices": [{"host_path": "/dev/fuse", "container_path": "/dev/fuse"}])",
        "devices: ['/dev/f*']"},
       {R"("add_capabilities": ["cap_ipc_lock"])", "capabilities: [IPC_LOCK]"},
       {R"("security_options": ["seccomp=unconfined"])", "privileged: true"},
       {R"("network": "host")", "networks: [host]"},
       {R"("user": {"uid": 7})", "any_user: true"}}));
  test::TestMaster master("security: {allow: [{users: [ann], " + allowed + "}]}");
  master.AddUser("ann");
  master.AddUser("bob");
  const Json request = test::Submission(Json::parse(R"({"image": "i", )" + asked + "}"));
  const test::Reply refused = master.Call("bob", "SubmitJob", request);
  CHECK(refused.status == 403);
  CHECK_THAT(refused.message(), ContainsSubstring("security.allow"));
  CHECK(master.Call("ann", "SubmitJob", request).status == 200);
}

TEST_CASE("the allow list holds for odd paths, for storage and for pods", "[master/admission]") {
  test::TestMaster master(
      R"({security: {allow: [{host_paths: ["/srv/*"], read_only_host_paths: [/data]}]},
      checkpoint_storage: {type: shared_fs, host_path: /storage}})");
  master.AddUser("ann");
  const auto check_refused = [&](const char* method, const Json& request) {
    INFO(request.dump());
    CHECK_THAT(master.Call("ann", method, request).message(), ContainsSubstring("not allowed"));
  };
  for (const char* path : {"/srv/..", "/srv/a/link", "/srv/a/../../etc", "/data"})
    check_refused(
        "SubmitJob",
        test::Submission(
            {{"image", "i"}, {"mounts", {{{"host_path", path}, {"container_path", "/d"}}}}}));
  check_refused("SubmitJob", test::Submission(Json::object(),
                                              {{"checkpoint_storage", {{"host_path", "/etc"}}}}));
  for (const std::string keys : {"bind_mounts: [{host_path: /etc, container_path: /d}]",
                                 "checkpoint_storage: {type: shared_fs, host_path: /etc}",
                                 "checkpoint_storage: {type: s3, bucket: theirs}"})
    check_refused("Apply",
                  test::File("{entrypoint: x, searcher: {name: single, metric: m}, " + keys + "}"));
  const auto tfjob = [](const std::string& container, const std::string& pod) {
    return test::File(
        "{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: t}, spec: {tfReplicaSpecs: "
        "{Worker: {template: {spec: {containers: [{name: tensorflow, image: i" +
        container + "}]" + pod + "}}}}}}");
  };
  check_refused("Apply", tfjob(", securityContext: {privileged: true}", ""));
  for (const char* pod :
       {", hostPID: true", ", hostNetwork: true", ", volumes: [{name: v, hostPath: {path: /etc}}]"})
    check_refused("Apply", tfjob("", pod));
  CHECK(master.Must("ann", "ListJobs")["jobs"].empty());
}

}  // namespace
}  // namespace drover::admission
