#pragma once

#include "master/auth/endpoint_tokens.h"
#include "master/auth/external_sessions.h"
#include "master/auth/instances.h"
#include "master/auth/passwords.h"
#include "master/auth/tokens.h"

namespace drover::auth {

// The credentials that a call arrives with.
struct Credentials {
  // "Bearer TOKEN", or Basic with a token or a password.
  std::string authorization;
  std::string address;
  // The peer's certificate as PEM, if it presented one that the agents' authority has signed.
  std::string certificate;
  // Set if the call is for a task's endpoint. An endpoint token is valid only for its own port.
  std::optional<TaskPort> task_port;
  // If set, it is called with the caller's account once the caller is authenticated.
  std::function<void(const std::string& account)> on_authenticated;
};

// Authenticates users, tasks and agents. Thread-safe.
class Authenticator {
 public:
  Authenticator(const Reloadable<config::MasterConfig>& config, store::Database& database,
                Directory& directory, std::string signing_key)
      : config_(config),
        database_(database),
        directory_(directory),
        signing_key_(std::move(signing_key)),
        tokens_(database),
        instances_(database, signing_key_),
        external_(config) {}

  // Authenticates a user or a task, and returns the caller with their rights.
  absl::StatusOr<Caller> CheckUser(const Credentials& credentials);
  // Whether CheckUser would answer from memory.
  bool IsCached(const Credentials& credentials);
  // Checks a user's password, which must already have been through Prehash.
  absl::Status CheckPassword(const std::string& user, const std::string& password,
                             const std::string& address);
  // Authenticates an agent. With `claimed`, also checks that the credentials allow that name and
  // pool.
  absl::Status CheckAgent(const Credentials& credentials, const v1::AgentInfo* claimed = nullptr);
  absl::StatusOr<v1::Token> CheckJoinToken(const Credentials& credentials);

  // Returns a single-use code for a user who has logged in through a browser. The user gives it to
  // the CLI, which redeems it.
  std::string IssueCode(const std::string& user);
  // Uses the code up, and returns the name of its user.
  absl::StatusOr<std::string> RedeemCode(const std::string& code);

  std::string IssueEndpointToken(const std::string& user, const TaskPort& task_port);

  Tokens& tokens() { return tokens_; }
  Instances& instances() { return instances_; }
  ExternalSessions& external() { return external_; }
  const std::string& signing_key() const { return signing_key_; }

 private:
  absl::StatusOr<Caller> Identify(const Credentials& credentials);
  absl::StatusOr<Caller> IdentifyTask(const std::string& token);
  absl::StatusOr<Caller> IdentifyByEndpointToken(const std::string& token,
                                                 const std::optional<TaskPort>& task_port);
  absl::StatusOr<Caller> IdentifyExternal(const std::string& token);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  Directory& directory_;
  const std::string signing_key_;
  Tokens tokens_;
  Instances instances_;
  PasswordChecker passwords_;
  ExternalSessions external_;
  std::mutex mutex_;
  // The user and the expiry time of each login code, keyed by the code's digest.
  std::map<std::string, std::pair<std::string, absl::Time>> codes_;
};

}  // namespace drover::auth
