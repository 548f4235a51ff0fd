#include "tests/support/test_master.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <stdexcept>

#include "master/config/master_schema.h"
#include "tests/support/postgres.h"

namespace drover::test {
namespace {

config::MasterConfig ConfigOf(const std::string& text) {
  Diagnostics diagnostics;
  const Json settings = config::MasterSchema().Read(
      Cursor(ParseYaml(text, "master.yaml", diagnostics).at(0), diagnostics, true));
  if (!diagnostics.status().ok()) throw std::runtime_error(diagnostics.status().ToString());
  return config::ToMasterConfig(settings).value();
}

std::string WriteKey(const Scratch& folder) {
  folder.Write("secret.key", RandomHex(32));
  fs::permissions(folder / "secret.key", fs::perms::owner_read);
  return folder / "secret.key";
}

}  // namespace

std::string Reply::message() const {
  const Json error = body.value("error", Json::object());
  return error.value("message", error.value("error", ""));
}

TestMaster::TestMaster(const std::string& settings)
    : options_(NewDatabase()),
      config_(ConfigOf(settings)),
      vault_(auth::Vault::Open(WriteKey(folder_), cluster_id_).value()),
      engine_(config_->core, std::move(snapshot_),
              {.commit = std::bind_front(&store::Writer::Commit, &writer_),
               .probe = std::bind_front(&store::Writer::Probe, &writer_),
               .last_commit = std::bind_front(&store::Writer::last_commit, &writer_)}),
      components_(std::make_unique<Components>(
          ComponentDependencies{config_, certificates_, cluster_id_, database_, *logs_, directory_,
                                authenticator_, vault_, log_buffer_, engine_})) {
  const auto add_admin = [](auth::DirectoryTransaction& transaction) {
    transaction.Put("user", "admin").value()->mutable_user()->set_admin(true);
    return absl::OkStatus();
  };
  if (!directory_.Change(/*audit=*/nullptr, add_admin).ok())
    throw std::runtime_error("cannot add the admin");
  CreateToken("admin");
}

void TestMaster::CreateToken(const std::string& user) {
  v1::Token token;
  token.set_kind("user");
  token.set_name(user);
  tokens_[user] = authenticator_.tokens().Create(token, absl::Hours(1)).value().secret();
}

void TestMaster::AddUser(const std::string& name, Json fields) {
  fields.update({{"name", name}, {"create", true}});
  Must("admin", "SetUser", fields);
  CreateToken(name);
}

Reply TestMaster::Http(const std::string& user, const std::string& method,
                       const std::string& target, const std::string& body,
                       const std::string& content_type) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(target, '?');
  const auto wakes = std::make_shared<BlockingQueue<bool>>();
  api::HttpRequest request = {.method = method,
                              .path = parts.first,
                              .query = parts.second,
                              .headers = {{"content-type", content_type}},
                              .body = body,
                              .address = "127.0.0.1",
                              .wake = [wakes] { wakes->Put(true); }};
  if (!user.empty()) request.headers["authorization"] = "Bearer " + TokenOf(user);
  api::HttpResponse response = components_->routes.Answer(request);
  while (response.pending) {
    wakes->Take();
    if (std::optional<api::HttpResponse> ready = response.pending()) response = *std::move(ready);
  }
  return {response.status, Json::parse(response.body, nullptr, /*allow_exceptions=*/false)};
}

Reply TestMaster::Call(const std::string& user, const std::string& name, const Json& request) {
  return Http(user, "POST", "/v1/" + name, request.dump());
}

Json TestMaster::Must(const std::string& user, const std::string& name, const Json& request) {
  const Reply reply = Call(user, name, request);
  if (reply.status != 200) throw std::runtime_error(name + ": " + reply.message());
  return reply.body;
}

Json Submission(Json container, Json spec) {
  container["command"] = Json::array({"true"});
  spec["roles"] = Json::array({{{"container", std::move(container)}}});
  return {{"spec", std::move(spec)}};
}

std::string TestMaster::AddCheckpoint(const std::string& user, const Json& job_id) {
  Must(user, "Track", {{"job_id", job_id}, {"start", true}});
  Must(user, "Track", {{"job_id", job_id}, {"entry", {{"step", 1}, {"checkpoint", "first"}}}});
  return Must(
      user, "ListCheckpoints",
      {{"reference", "job/" + job_id.get<std::string>()}})["checkpoints"][0]["location"]["id"];
}

Json File(const std::string& content, Json fields) {
  fields["content"] = absl::Base64Escape(content);
  return fields;
}

}  // namespace drover::test
