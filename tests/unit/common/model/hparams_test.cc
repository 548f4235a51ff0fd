#include "common/model/hparams.h"

#include "common/model/provenance.h"
#include "common/os/process.h"
#include "tests/support/catch.h"

namespace drover {
namespace {

v1::Container WithValue(const std::vector<std::string>& command, const nlohmann::json& value) {
  v1::Container container;
  container.mutable_command()->Add(command.begin(), command.end());
  SubstituteHparams(FlattenHparams(nlohmann::json{{"a", {{"b", value}}}}.dump()), container);
  return container;
}

TEST_CASE("a shell gets a value as one word, and does not read it", "[common/model]") {
  const std::string value =
      GENERATE("a b", "$(echo no); `echo no`", "it's \"x\" \\", "*", "", "a\nb", "{{a.b}}");
  const std::string quotes = GENERATE("", "'", "\"");
  const v1::Container container =
      WithValue({"/bin/sh", "-c", "printf '<%s>' " + quotes + "{{a.b}}" + quotes}, value);
  Spawn spawn = {.arguments = {container.command().begin(), container.command().end()}};
  spawn.environment.insert(container.environment().begin(), container.environment().end());
  CHECK(RunToEnd("sh", spawn, "", absl::Minutes(1)).value() == "<" + value + ">");
}

TEST_CASE("only the names of hyperparameters are replaced", "[common/model]") {
  const v1::Container container = WithValue({"x", "--lr={{ a.b }}", "{{.Name}} {{c}}"}, 1e-5);
  CHECK(container.command(1) == "--lr=1e-05");
  CHECK(container.command(2) == "{{.Name}} {{c}}");
}

TEST_CASE("a remote's URL loses its credentials", "[common/model]") {
  const auto [url, clean] = GENERATE(table<std::string, std::string>({
      {"https://ann:p@ss/w@host/a.git", "https://host/a.git"},
      {"https://token@host/a.git?private_token=x", "https://host/a.git"},
      {"git@host:a.git", "git@host:a.git"},
      {"ann:secret@host:a.git", "host:a.git"},
  }));
  CHECK(WithoutCredentials(url) == clean);
}

}  // namespace

}  // namespace drover
