// drover login and logout.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <unistd.h>

#include <iostream>
#include <memory>
#include <string>

#include "cli/client/client.h"
#include "cli/commands/access.h"
#include "cli/output/json_output.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "master/formats/specs/job_spec.h"

namespace drover::cli {

std::string PromptSecret(const std::string& prompt) {
  std::string line;
  if (isatty(STDIN_FILENO) != 0) {
    const char* typed = getpass(prompt.c_str());
    if (typed != nullptr) line = typed;
  } else {
    std::getline(std::cin, line);
  }
  if (line.ends_with('\r')) line.pop_back();
  return ToText(line);
}

Outcome Login(const LoginOptions& options) {
  ClientFile file = {.master = options.addresses,
                     .tls = !options.plain_text,
                     .allow_plain_text = options.plain_text};
  if (!options.ca_file.empty()) {
    ASSIGN_OR_RETURN(file.authority, ReadFile(options.ca_file));
  } else if (!options.fingerprint.empty()) {
    const Route route = {.addresses = SplitAddresses(file.master, Client::kDefaultPort)};
    ASSIGN_OR_RETURN(file.authority, FindAuthority(route, options.fingerprint));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Open(file));
  v1::LoginRequest request;
  if (options.sso) {
    request.set_code(PromptSecret("Open /oidc/sso on the master's web port, and paste its code: "));
  } else if (options.user.empty()) {
    return Invalid("give --user or --sso");
  } else {
    request.set_user(ToText(options.user));
    request.set_password(PromptSecret("Password: "));
  }
  const absl::StatusOr<v1::Token> token = client->Login(request);
  if (absl::IsUnavailable(token.status()) && file.tls && file.authority.empty())
    std::cerr << "drover: a master with a private authority needs --fingerprint or --ca-file\n";
  RETURN_IF_ERROR(token.status());
  file.user = token->name();
  file.token = token->secret();
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> authenticated, Client::Open(file));
  ASSIGN_OR_RETURN(const v1::Cluster cluster, authenticated->Call(&Client::Stub::GetCluster, {}));
  const std::string first = SplitAddresses(file.master, Client::kDefaultPort).at(0);
  file.http = absl::StrCat(file.tls ? "https://" : "http://", first.substr(0, first.rfind(':') + 1),
                           cluster.http_port());
  RETURN_IF_ERROR(CreateFolders(fs::absolute(LoginFile()).parent_path()));
  RETURN_IF_ERROR(WriteClientFile(LoginFile(), file));
  std::cout << "You are logged in as " << file.user << ".\n";
  if (cluster.has_announcement()) std::cout << Printable(cluster.announcement().text()) << "\n";
  return 0;
}

Outcome Logout(const Globals& globals) {
  if (!Exists(LoginFile())) return absl::FailedPreconditionError("you are not logged in");
  ASSIGN_OR_RETURN(const ClientFile file, ReadClientFile(LoginFile()));
  if (!file.password.empty())
    return Invalid(LoginFile().native(), " is a local cluster's, and not a login");
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  const absl::Status revoked = client->Call(&Client::Stub::Logout, {}).status();
  if (!absl::IsUnauthenticated(revoked)) RETURN_IF_ERROR(revoked);
  unlink(LoginFile().c_str());
  return 0;
}

Outcome ChangePassword(const Globals& globals, const std::string& user) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const v1::Cluster cluster, client->Call(&Client::Stub::GetCluster, {}));
  v1::SetUserRequest request;
  request.set_name(user.empty() ? cluster.user() : ToText(user));
  if (request.name() == cluster.user()) request.set_old_password(PromptSecret("Old password: "));
  request.set_password(PromptSecret("New password: "));
  if (isatty(STDIN_FILENO) != 0 && PromptSecret("Again: ") != request.password())
    return Invalid("the two differ");
  return Send(globals, request);
}

Outcome SetSecret(const Globals& globals, const std::string& name, bool remove) {
  if (!formats::CheckSecretName(name).ok())
    return Invalid(
        "give only the secret's name, such as HF_TOKEN, and its value on standard input");
  v1::SetSecretRequest request;
  request.set_name(name);
  if (remove) {
    request.set_remove(true);
  } else if (isatty(STDIN_FILENO) != 0) {
    request.set_value(PromptSecret("Value: "));
  } else {
    std::string text(2 * limits::kSecretBytes, '\0');
    text.resize(std::cin.read(text.data(), std::ssize(text)).gcount());
    // Remove the trailing newline or byte order mark that echo or an editor adds.
    request.set_value(
        std::string(absl::StripTrailingAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"))));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  RETURN_IF_ERROR(client->Call(&Client::Stub::SetSecret, request).status());
  return 0;
}

Outcome ListSecrets(const Globals& globals) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  ASSIGN_OR_RETURN(const v1::ListSecretsResponse response,
                   client->Call(&Client::Stub::ListSecrets, {}));
  if (globals.json()) PrintJson(ToJson(response)["names"]);
  if (globals.csv()) std::cout << "NAME\n";
  for (const std::string& name : response.names()) {
    if (!globals.json()) std::cout << name << '\n';
  }
  return 0;
}

}  // namespace drover::cli
