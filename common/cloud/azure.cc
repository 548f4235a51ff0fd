#include "common/cloud/azure.h"

#include <absl/strings/strip.h>

#include "common/base/status.h"
#include "common/cloud/metadata.h"
#include "common/os/file.h"
#include "common/os/process.h"

namespace drover {

absl::StatusOr<Credential> NewAzureToken(const std::string& resource) {
  const std::string client = Variable("AZURE_CLIENT_ID");
  if (const std::string file = Variable("AZURE_FEDERATED_TOKEN_FILE"); !file.empty()) {
    ASSIGN_OR_RETURN(const std::string assertion, ReadTrimmed(file));
    const std::string authority_host = Variable("AZURE_AUTHORITY_HOST");
    const std::string url =
        absl::StrCat(authority_host.empty() ? "https://login.microsoftonline.com"
                                            : absl::StripSuffix(authority_host, "/"),
                     "/", Variable("AZURE_TENANT_ID"), "/oauth2/v2.0/token");
    const std::string form =
        FormOf({{"grant_type", "client_credentials"},
                {"client_id", client},
                {"scope", resource + ".default"},
                {"client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
                {"client_assertion", assertion}});
    return ReadAccessToken(FetchBody({.method = "POST", .url = url, .body = form}));
  }
  std::map<std::string, std::string> query = {{"api-version", "2018-02-01"},
                                              {"resource", resource}};
  if (!client.empty()) query["client_id"] = client;
  absl::StatusOr<Credential> token =
      ReadAccessToken(FetchBody(MetadataCall(MetadataEndpoint("AZURE_POD_IDENTITY_AUTHORITY_HOST") +
                                                 "/metadata/identity/oauth2/token?" + FormOf(query),
                                             {"Metadata: true"})));
  if (token.ok()) return token;
  return NoCredentialsError(
      "give the machine a managed identity, or checkpoint_storage a credential", token.status());
}

}  // namespace drover
