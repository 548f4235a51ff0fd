#include "master/service/requester.h"
#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::telemetry {
namespace {

// Reads a watch of the whole cluster, and remembers its resume token.
struct Watcher {
  Watcher(test::TestMaster& master, const std::string& user, const std::string& resume_token) {
    v1::WatchRequest request;
    request.set_resume_token(resume_token);
    feed = service::Requester(master.components().router,
                              {"Bearer " + master.TokenOf(user), "127.0.0.1"})
               .Open(request, [] {});
  }

  // Returns the changes that have arrived, such as "1:queued ".
  std::string Read() {
    std::string seen;
    for (bool more = true; more;) {
      std::vector<v1::WatchResponse> messages;
      REQUIRE(feed.value()->Poll(messages).value());
      more = !messages.empty();
      for (const v1::WatchResponse& message : messages) {
        for (const v1::Job& job : message.jobs())
          absl::StrAppend(&seen, job.id(), ":", PhaseName(job.phase()), " ");
        if (!message.resume_token().empty()) token = message.resume_token();
      }
    }
    return seen;
  }

  FeedOr<v1::WatchResponse> feed;
  std::string token;
};

TEST_CASE("a watch resumes with what has changed since its token, and only that",
          "[master/telemetry]") {
  test::TestMaster master("security: {authz: {type: rbac}}");
  master.AddUser("stranger");
  const auto submit = [&] { master.Must("admin", "SubmitJob", test::Submission()); };
  submit();
  Watcher first(master, "admin", "");
  CHECK(first.Read().empty());
  submit();
  submit();
  CHECK(first.Read() == "2:queued 3:queued ");

  master.Must("admin", "Control", {{"reference", "job/1"}, {"action", "ACTION_CANCEL"}});
  submit();
  Watcher second(master, "admin", first.token);
  master.Must("admin", "Control", {{"reference", "job/2"}, {"action", "ACTION_PAUSE"}});
  CHECK(second.Read() == "4:queued 1:canceled 2:paused ");
  CHECK(Watcher(master, "admin", second.token).Read().empty());
  CHECK(Watcher(master, "stranger", first.token).Read().empty());
  for (const char* token : {"999", "-1", "x"})
    CHECK(absl::IsInvalidArgument(Watcher(master, "admin", token).feed.status()));
}

}  // namespace
}  // namespace drover::telemetry
