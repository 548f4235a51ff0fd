#include "common/cloud/aws.h"

#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <re2/re2.h>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/cloud/metadata.h"
#include "common/os/file.h"
#include "common/os/process.h"

namespace drover {
namespace {

std::string FirstNonEmpty(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (!value.empty()) return value;
  }
  return "";
}

absl::StatusOr<Credential> TemporaryCredential(const std::function<std::string(const char*)>& field,
                                               const char* token_field) {
  absl::Time expiry;
  if (field("AccessKeyId").empty() ||
      !absl::ParseTime(absl::RFC3339_full, field("Expiration"), &expiry, nullptr))
    return Invalid("the answer holds no AWS credentials");
  return Credential{field("SecretAccessKey"), expiry - absl::Now(), field("AccessKeyId"),
                    field(token_field)};
}

absl::StatusOr<Credential> FromJson(const absl::StatusOr<std::string>& body) {
  RETURN_IF_ERROR(body.status());
  const nlohmann::json keys = ParseJson(*body).value_or(nullptr);
  return TemporaryCredential(
      [&](const char* name) {
        return keys.contains(name) && keys[name].is_string() ? keys[name].get<std::string>() : "";
      },
      "Token");
}

absl::StatusOr<Credential> AssumeRole(const std::string& token_file) {
  ASSIGN_OR_RETURN(const std::string token, ReadTrimmed(token_file));
  const std::string region =
      FirstNonEmpty({Variable("AWS_REGION"), Variable("AWS_DEFAULT_REGION")});
  const std::string form =
      FormOf({{"Action", "AssumeRoleWithWebIdentity"},
              {"Version", "2011-06-15"},
              {"RoleArn", Variable("AWS_ROLE_ARN")},
              {"RoleSessionName", FirstNonEmpty({Variable("AWS_ROLE_SESSION_NAME"), "drover"})},
              {"WebIdentityToken", token}});
  const std::string url = FirstNonEmpty(
      {Variable("AWS_ENDPOINT_URL_STS"), Variable("AWS_ENDPOINT_URL"),
       absl::StrCat("https://sts.", region, region.empty() ? "" : ".", "amazonaws.com")});
  ASSIGN_OR_RETURN(const std::string answer,
                   FetchBody({.method = "POST", .url = url, .body = form}));
  return TemporaryCredential(
      [&](const char* name) {
        std::string text;
        RE2::PartialMatch(answer, absl::StrCat("<", name, R"(>\s*([^<\s]*))"), &text);
        return text;
      },
      "SessionToken");
}

absl::StatusOr<Credential> FromContainer(const std::string& url) {
  std::string token = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
  if (const std::string file = Variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); !file.empty()) {
    ASSIGN_OR_RETURN(token, ReadTrimmed(file));
  }
  return FromJson(FetchBody(MetadataCall(url, {"Authorization: " + token})));
}

absl::StatusOr<Credential> FromInstance(const std::string& endpoint) {
  if (absl::EqualsIgnoreCase(Variable("AWS_EC2_METADATA_DISABLED"), "true"))
    return Invalid("AWS_EC2_METADATA_DISABLED is set");
  const std::string folder = "iam/security-credentials/";
  ASSIGN_OR_RETURN(const std::string role, ReadMetadata("aws", endpoint, folder));
  return FromJson(ReadMetadata("aws", endpoint, folder + role.substr(0, role.find('\n'))));
}

absl::StatusOr<Credential> FindCredential(const std::string& metadata_endpoint) {
  if (const std::string key_id = Variable("AWS_ACCESS_KEY_ID"); !key_id.empty())
    return Credential{.secret = Variable("AWS_SECRET_ACCESS_KEY"),
                      .key_id = key_id,
                      .session_token = Variable("AWS_SESSION_TOKEN")};
  if (const std::string file = Variable("AWS_WEB_IDENTITY_TOKEN_FILE"); !file.empty())
    return AssumeRole(file);
  if (const std::string path = Variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); !path.empty())
    return FromContainer("http://169.254.170.2" + path);
  if (const std::string url = Variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"); !url.empty())
    return FromContainer(url);
  absl::StatusOr<Credential> role = FromInstance(metadata_endpoint);
  if (role.ok()) return role;
  return NoCredentialsError("give the instance a role, or set AWS_ACCESS_KEY_ID", role.status());
}

}  // namespace

AwsIdentity::AwsIdentity(const std::string& metadata_endpoint)
    : cache_([metadata_endpoint] { return FindCredential(metadata_endpoint); }) {}

absl::Status AwsIdentity::Sign(HttpCall& call) {
  ASSIGN_OR_RETURN(const Credential key, cache_.Get());
  call.login = key.key_id + ":" + key.secret;
  if (!key.session_token.empty())
    call.headers.push_back("x-amz-security-token: " + key.session_token);
  return absl::OkStatus();
}

}  // namespace drover
