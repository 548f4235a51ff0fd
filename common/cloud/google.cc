#include "common/cloud/google.h"

#include <absl/strings/escaping.h>
#include <absl/time/clock.h>
#include <nlohmann/json.hpp>
#include <openssl/pem.h>

#include "common/base/owned.h"
#include "common/base/status.h"
#include "common/cloud/metadata.h"
#include "common/net/http_client.h"
#include "common/os/file.h"
#include "common/os/process.h"

namespace drover {
namespace {

constexpr char kScopePrefix[] = "https://www.googleapis.com/auth/";

absl::StatusOr<std::string> SignWithRsa(const std::string& pem, const std::string& text) {
  const auto source = Own(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  const auto key =
      Own(PEM_read_bio_PrivateKey(source.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  const auto context = Own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(2048, 0);
  size_t size = signature.size();
  if (!key || EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     reinterpret_cast<const unsigned char*>(text.data()), text.size()) != 1)
    return Invalid("GOOGLE_APPLICATION_CREDENTIALS: its private_key is not usable");
  return signature.substr(0, size);
}

absl::StatusOr<Credential> RequestToken(const std::string& url,
                                        const std::map<std::string, std::string>& fields) {
  const std::string form = FormOf(fields);
  return ReadAccessToken(FetchBody({.method = "POST", .url = url, .body = form}));
}

absl::StatusOr<Credential> TokenFromKey(const nlohmann::json& account, const std::string& scope) {
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  const nlohmann::json claims = {{"iss", account.at("client_email")},
                                 {"aud", account.at("token_uri")},
                                 {"iat", now},
                                 {"exp", now + 3600},
                                 {"scope", scope}};
  const std::string unsigned_part = absl::WebSafeBase64Escape(R"({"alg":"RS256","typ":"JWT"})") +
                                    "." + absl::WebSafeBase64Escape(claims.dump());
  ASSIGN_OR_RETURN(const std::string signature,
                   SignWithRsa(account.at("private_key"), unsigned_part));
  return RequestToken(account.at("token_uri"),
                      {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
                       {"assertion", unsigned_part + "." + absl::WebSafeBase64Escape(signature)}});
}

// Uses workload identity federation, with the external token in a file.
absl::StatusOr<Credential> TokenFromFederation(const nlohmann::json& account,
                                               const std::string& scope) {
  const nlohmann::json& source = account.at("credential_source");
  ASSIGN_OR_RETURN(std::string subject, ReadTrimmed(source.at("file").get<std::string>()));
  if (source.value("/format/type"_json_pointer, "") == "json")
    subject = nlohmann::json::parse(subject).at(
        source["format"].at("subject_token_field_name").get<std::string>());
  const std::string impersonation = account.value("service_account_impersonation_url", "");
  absl::StatusOr<Credential> token = RequestToken(
      account.at("token_url"),
      {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
       {"audience", account.at("audience")},
       {"scope", impersonation.empty() ? scope : absl::StrCat(kScopePrefix, "cloud-platform")},
       {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
       {"subject_token", subject},
       {"subject_token_type", account.at("subject_token_type")}});
  if (!token.ok() || impersonation.empty()) return token;
  const std::string request =
      nlohmann::json{{"scope", nlohmann::json::array({scope})}, {"lifetime", "3600s"}}.dump();
  ASSIGN_OR_RETURN(const std::string answer,
                   FetchBody({.method = "POST",
                              .url = impersonation,
                              .headers = {"Authorization: Bearer " + token->secret,
                                          "Content-Type: application/json"},
                              .body = request}));
  return Credential{nlohmann::json::parse(answer).at("accessToken"), absl::Hours(1)};
}

}  // namespace

absl::StatusOr<Credential> NewGoogleToken(const std::string& scope,
                                          const std::string& metadata_endpoint) try {
  const std::string file = Variable("GOOGLE_APPLICATION_CREDENTIALS");
  if (file.empty()) {
    absl::StatusOr<Credential> token = ReadAccessToken(
        ReadMetadata("gcp", metadata_endpoint, "instance/service-accounts/default/token"));
    if (token.ok()) return token;
    return NoCredentialsError(
        "give the instance a service account, or set GOOGLE_APPLICATION_CREDENTIALS",
        token.status());
  }
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  const nlohmann::json account = nlohmann::json::parse(text);
  return (account.value("type", "") == "external_account" ? TokenFromFederation : TokenFromKey)(
      account, kScopePrefix + scope);
} catch (const nlohmann::json::exception&) {
  return Invalid(
      "GOOGLE_APPLICATION_CREDENTIALS: is neither a service account's key, nor an external account "
      "whose credential_source is a file");
}

}  // namespace drover
