#include <absl/strings/escaping.h>

#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::auth {
namespace {

Credentials Bearer(const std::string& token) { return {"Bearer " + token, "127.0.0.1"}; }

TEST_CASE("a token names its user until it is revoked, and is cached from its first use",
          "[master/auth]") {
  test::TestMaster master;
  master.AddUser("ann");
  Authenticator& authenticator = master.components().authenticator;
  const Credentials credentials = Bearer(master.TokenOf("ann"));

  CHECK_FALSE(authenticator.IsCached(credentials));
  const Caller caller = authenticator.CheckUser(credentials).value();
  CHECK((caller.name == "ann" && !caller.rights->admin()));
  CHECK(authenticator.IsCached(credentials));
  CHECK(absl::IsUnauthenticated(
      authenticator.CheckUser(Bearer(master.TokenOf("ann") + "0")).status()));
  CHECK(absl::IsPermissionDenied(authenticator.CheckAgent(credentials)));

  REQUIRE(authenticator.tokens().Revoke({caller.token_id}).ok());
  CHECK(absl::IsUnauthenticated(authenticator.CheckUser(credentials).status()));
}

TEST_CASE("a password counts only while its user is enabled, and is never cached",
          "[master/auth]") {
  test::TestMaster master;
  master.AddUser("ann", {{"password", "long enough"}});
  Authenticator& authenticator = master.components().authenticator;
  const auto basic = [](const std::string& text) {
    return Credentials{"Basic " + absl::Base64Escape(text), "127.0.0.1"};
  };

  CHECK(authenticator.CheckUser(basic("ann:long enough")).value().name == "ann");
  CHECK_FALSE(authenticator.IsCached(basic("ann:long enough")));
  CHECK(absl::IsUnauthenticated(authenticator.CheckUser(basic("ann:another")).status()));
  master.Must("admin", "SetUser", {{"name", "ann"}, {"disabled", true}});
  CHECK(absl::IsPermissionDenied(authenticator.CheckUser(basic("ann:long enough")).status()));
  CHECK(master.Call("ann", "GetCluster").status == 401);
}

TEST_CASE("guessing is throttled whether or not the user exists, and time lifts that",
          "[master/auth]") {
  const std::string hash = GENERATE(HashPassword("long enough").value(), std::string());
  PasswordChecker checker;
  const absl::Time now = SteadyNow();
  int guesses = 0;
  while (guesses < 50 && absl::IsUnauthenticated(checker.Check("ann", "a", "guess", hash, now)))
    ++guesses;
  CHECK((guesses >= 3 && guesses < 50));
  CHECK(absl::IsResourceExhausted(checker.Check("ann", "a", Prehash("long enough"), hash, now)));
  CHECK(checker.Check("ann", "a", Prehash("long enough"), hash, now + absl::Hours(24)).ok() ==
        !hash.empty());
}

TEST_CASE("an endpoint's token is for one port of one task", "[master/auth]") {
  test::TestMaster master;
  Authenticator& authenticator = master.components().authenticator;
  Credentials credentials = Bearer(authenticator.IssueEndpointToken("admin", {7, 0, 8888}));
  CHECK_FALSE(authenticator.CheckUser(credentials).ok());
  for (const TaskPort other : {TaskPort{8, 0, 8888}, {7, 1, 8888}, {7, 0, 22}}) {
    credentials.task_port = other;
    CHECK_FALSE(authenticator.CheckUser(credentials).ok());
  }
  credentials.task_port = {7, 0, 8888};
  CHECK(authenticator.CheckUser(credentials).value().name == "admin");
}

TEST_CASE("a sealed value opens only with the key that sealed it", "[master/auth]") {
  const test::Scratch folder;
  const auto vault = [&](const char* name) {
    folder.Write(name, RandomHex(32));
    fs::permissions(folder / name, fs::perms::owner_read);
    return Vault::Open(folder / name, "cluster").value();
  };
  const Vault own = vault("own");
  v1::Value value;
  value.set_data("hunter2");
  value.set_protection(v1::PROTECTION_SECRET);
  REQUIRE(own.Seal(value).ok());
  CHECK_THAT(value.data(), !ContainsSubstring("hunter2"));
  CHECK(absl::IsInvalidArgument(own.Seal(value)));

  v1::Value copy = value;
  CHECK_FALSE(vault("other").Reveal(1, copy));
  REQUIRE(own.Reveal(1, value));
  CHECK(value.data() == "hunter2");
}

}  // namespace
}  // namespace drover::auth
