#pragma once

#include "common/base/json.h"
#include "master/app/components.h"
#include "master/store/writer.h"
#include "tests/support/scratch.h"

namespace drover::test {

// A response from the HTTP API, with its body parsed.
struct Reply {
  // Returns the message of an error, in the form of Drover's API or of Determined's.
  std::string message() const;

  int status;
  Json body;
};

// A whole master in this process, on a database of its own, without sockets or agents. It has the
// admin "admin".
class TestMaster {
 public:
  explicit TestMaster(const std::string& settings = "{}");

  // `fields` are those of SetUserRequest.
  void AddUser(const std::string& name, Json fields = Json::object());
  const std::string& TokenOf(const std::string& user) const { return tokens_.at(user); }

  // An empty `user` sends no token.
  Reply Http(const std::string& user, const std::string& method, const std::string& target,
             const std::string& body = "", const std::string& content_type = "application/json");
  // A call of drover.v1.
  Reply Call(const std::string& user, const std::string& name,
             const Json& request = Json::object());
  // Like Call, but returns the body, and throws unless the call succeeds.
  Json Must(const std::string& user, const std::string& name, const Json& request = Json::object());

  // Starts an unmanaged trial, has it report a checkpoint, and returns that checkpoint's
  // identifier.
  std::string AddCheckpoint(const std::string& user, const Json& job_id);

  const std::string& database_options() const { return options_; }
  Components& components() { return *components_; }

 private:
  void CreateToken(const std::string& user);

  Scratch folder_;
  const std::string options_;
  Reloadable<config::MasterConfig> config_;
  Reloadable<auth::Certificates> certificates_{{}};
  store::Writer writer_{options_, ""};
  core::Snapshot snapshot_ = writer_.Lead().value();
  const std::string cluster_id_ = snapshot_.cluster_id;
  store::Database database_{options_, writer_.epoch()};
  const std::unique_ptr<store::LogStore> logs_ = store::MakePostgresLogs(database_);
  auth::Directory directory_{database_, config_->rbac};
  auth::Authenticator authenticator_{config_, database_, directory_, writer_.signing_key()};
  const auth::Vault vault_;
  telemetry::LogBuffer log_buffer_;
  engine::Engine engine_;
  std::unique_ptr<Components> components_;
  std::map<std::string, std::string> tokens_;
};

// A request for SubmitJob of one task. `container` and `spec` add fields.
Json Submission(Json container = Json::object(), Json spec = Json::object());

// A request for Apply. `fields` are added to it.
Json File(const std::string& content, Json fields = Json::object());

}  // namespace drover::test
