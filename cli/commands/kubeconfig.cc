// drover kubeconfig.

#include <absl/strings/escaping.h>

#include <iostream>

#include "cli/client/client.h"
#include "cli/commands/access.h"
#include "cli/output/json_output.h"
#include "common/base/text.h"
#include "common/config/yaml.h"
#include "common/model/object_key.h"

namespace drover::cli {

Outcome PrintKubeconfig(const Globals& globals, const std::string& workspace) {
  if (!IsDnsLabel(workspace)) return Invalid(Quote(workspace), " cannot be a namespace's name");
  ASSIGN_OR_RETURN(const ClientFile file, Client::FindFile(globals));
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Open(file));
  ASSIGN_OR_RETURN(const v1::Cluster cluster, client->Call(&Client::Stub::GetCluster, {}));

  v1::CreateTokenRequest request;
  request.set_description("kubeconfig");
  const absl::StatusOr<v1::Token> token = client->Call(&Client::Stub::CreateToken, request);
  if (absl::IsPermissionDenied(token.status())) {
    std::cerr << "drover: you may not make tokens, so this works only as long as your login\n";
  } else {
    RETURN_IF_ERROR(token.status());
    std::cerr << "drover: this has a new token of yours, which expires in "
              << RoughDuration(FromProto(token->expire_time()) - FromProto(cluster.time())) << '\n';
  }

  const std::string master = SplitAddresses(file.master, Client::kDefaultPort).at(0);
  Json server = {{"server", absl::StrCat("https://", master.substr(0, master.rfind(':') + 1),
                                         cluster.http_port(), "/kubernetes")}};
  // kubectl sends no token without TLS.
  const bool fallback = !cluster.fallback_certificate().empty();
  if (fallback) server["tls-server-name"] = "localhost";
  if (const std::string& authority = fallback ? cluster.fallback_certificate() : file.authority;
      !authority.empty())
    server["certificate-authority-data"] = absl::Base64Escape(authority);

  const std::string name = "drover-" + cluster.id().substr(0, 8);
  const std::string user = cluster.user() + "@" + name;
  Json config = {{"apiVersion", "v1"}, {"kind", "Config"}, {"current-context", name}};
  config["clusters"].push_back({{"name", name}, {"cluster", server}});
  config["users"].push_back(
      {{"name", user}, {"user", {{"token", token.ok() ? token->secret() : file.token}}}});
  config["contexts"].push_back(
      {{"name", name}, {"context", {{"cluster", name}, {"user", user}, {"namespace", workspace}}}});
  globals.json() ? PrintJson(config) : void(std::cout << ToYaml(config) << '\n');
  return 0;
}

}  // namespace drover::cli
