#include "agent/runtime/users.h"

#include "tests/support/catch.h"

namespace drover::agent {
namespace {

TEST_CASE("an image's users stay, and a task's is added where it is missing", "[agent/runtime]") {
  const UserFiles image = {"root:x:0:0::/root:/bin/sh\njovyan:x:1000:100::/home/jovyan:/bin/bash",
                           "users:x:100:\n"};
  const TaskUser known = DescribeUser({}, 1000, 100, /*use_node_account=*/false, image);
  CHECK(known.name == "jovyan");
  CHECK(known.files.passwd == image.passwd);
  CHECK(known.files.group == image.group);

  const TaskUser added = DescribeUser({}, 2001, 2002, /*use_node_account=*/false, image);
  CHECK(added.files.passwd == image.passwd + "\nuser2001:x:2001:2002::/run/drover/home:/bin/sh\n");
  CHECK(added.files.group == image.group + "group2002:x:2002:\n");
}

TEST_CASE("a node's name for a user is not used if the image has it for another",
          "[agent/runtime]") {
  const UserFiles image = {"root:x:7:7::/:/bin/sh\n", "root:x:7:\n"};
  CHECK(DescribeUser({}, 0, 0, /*use_node_account=*/true, image).name == "user0");
  CHECK(DescribeUser({}, 0, 0, /*use_node_account=*/true, {"ann:x:7:7::/:/bin/sh\n"}).name ==
        "root");
}

}  // namespace
}  // namespace drover::agent
