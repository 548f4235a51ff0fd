#include "common/clouds.h"

#include <absl/strings/escaping.h>
#include <absl/time/clock.h>
#include <nlohmann/json.hpp>
#include <openssl/pem.h>

#include "common/file.h"
#include "common/http_client.h"
#include "common/owned.h"
#include "common/process.h"
#include "common/status.h"

namespace drover {
namespace {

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

}  // namespace

absl::StatusOr<std::string> NewGoogleToken(const std::string& scope) try {
  const std::string file = Variable("GOOGLE_APPLICATION_CREDENTIALS");
  if (file.empty()) return Invalid("give the agent GOOGLE_APPLICATION_CREDENTIALS");
  ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  const nlohmann::json account = nlohmann::json::parse(text);
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  const nlohmann::json claims = {{"iss", account.at("client_email")},
                                 {"aud", account.at("token_uri")},
                                 {"iat", now},
                                 {"exp", now + 3600},
                                 {"scope", "https://www.googleapis.com/auth/" + scope}};
  const std::string unsigned_part = absl::WebSafeBase64Escape(R"({"alg":"RS256","typ":"JWT"})") +
                                    "." + absl::WebSafeBase64Escape(claims.dump());
  ASSIGN_OR_RETURN(const std::string signature,
                   SignWithRsa(account.at("private_key"), unsigned_part));
  const std::string form =
      FormOf({{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"},
              {"assertion", unsigned_part + "." + absl::WebSafeBase64Escape(signature)}});
  ASSIGN_OR_RETURN(const std::string answer,
                   FetchBody({.method = "POST", .url = account.at("token_uri"), .body = form}));
  return nlohmann::json::parse(answer).at("access_token").get<std::string>();
} catch (const nlohmann::json::exception&) {
  return Invalid(
      "GOOGLE_APPLICATION_CREDENTIALS: is not a service account's key that gets a token");
}

absl::StatusOr<std::string> ReadMetadata(const std::string& cloud, const std::string& endpoint,
                                         const std::string& path) {
  HttpCall call = {.url = endpoint + "/computeMetadata/v1/" + path,
                   .headers = {"Metadata-Flavor: Google"},
                   .timeout = absl::Seconds(3),
                   .may_connect = [](const sockaddr& /*address*/) { return true; }};
  if (cloud == "gcp") return FetchBody(call);
  call.method = "PUT";
  call.url = endpoint + "/latest/api/token";
  call.headers = {"X-aws-ec2-metadata-token-ttl-seconds: 60"};
  ASSIGN_OR_RETURN(const std::string token, FetchBody(call));
  call.method = "GET";
  call.url = endpoint + "/latest/meta-data/" + path;
  call.headers = {"X-aws-ec2-metadata-token: " + token};
  return FetchBody(call);
}

}  // namespace drover
