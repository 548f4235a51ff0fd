#include "master/api/kubernetes/wire/patch.h"
#include "master/api/kubernetes/wire/selector.h"
#include "tests/support/catch.h"

namespace drover::kubernetes_api {
namespace {

TEST_CASE("a selector holds if all of its requirements do", "[master/api]") {
  const Labels labels = {{"app", "train"}, {"a.io/rank", "3"}, {"empty", ""}};
  for (const char* text : {"", "app", "!other", "app=train", "app == train, a.io/rank>2",
                           "empty=", "app in (serve, train)", "other notin (x)", "other!=x"}) {
    INFO(text);
    CHECK(Selector::Parse(text).value().Matches(labels));
  }
  for (const char* text : {"other", "!app", "app!=train", "app=train,a.io/rank<3",
                           "app notin (train)", "other in (x)", "app>1"}) {
    INFO(text);
    CHECK_FALSE(Selector::Parse(text).value().Matches(labels));
  }
  for (const char* text : {",", "app,", "app in train", "=x", "a b", "app>x"}) {
    INFO(text);
    CHECK_FALSE(Selector::Parse(text).ok());
  }
}

TEST_CASE("a strategic merge patch merges lists by their keys", "[master/api]") {
  const Json pod = Json::parse(R"({
      "containers": [{"name": "a", "image": "1", "args": ["x", "y"]}, {"name": "b"}, {"name": "c"}],
      "volumes": [{"name": "v", "emptyDir": {}}], "hostname": "h"})");
  const Json patch = Json::parse(R"({
      "$setElementOrder/containers": [{"name": "d"}, {"name": "a"}, {"name": "c"}],
      "containers": [{"name": "a", "args": ["z"]}, {"name": "b", "$patch": "delete"}, {"name": "d"}],
      "volumes": [{"name": "v", "$retainKeys": ["name", "secret"], "secret": {"secretName": "s"}}],
      "hostname": null})");
  CHECK(Patched(pod, "application/strategic-merge-patch+json", patch).value() == Json::parse(R"({
      "containers": [{"name": "d"}, {"name": "a", "image": "1", "args": ["z"]}, {"name": "c"}],
      "volumes": [{"name": "v", "secret": {"secretName": "s"}}]})"));
}

}  // namespace
}  // namespace drover::kubernetes_api
