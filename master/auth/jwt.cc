#include "master/auth/jwt.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/base/owned.h"
#include "common/base/status.h"

namespace drover::auth {
namespace {

constexpr size_t kMaxJwtBytes = 32'768;
constexpr double kClockLeewaySeconds = 60;

std::string DecodeBase64Url(absl::string_view text) {
  std::string bytes;
  absl::WebSafeBase64Unescape(text, &bytes);
  return bytes;
}

const unsigned char* Unsigned(absl::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

auto ToBigNumber(const std::string& bytes) {
  return Own(BN_bin2bn(Unsigned(bytes), static_cast<int>(bytes.size()), nullptr), BN_free);
}

std::string EncodeAndFree(BIGNUM* number) {
  const auto owned = Own(number, BN_free);
  if (!owned) return "";
  std::string bytes(BN_num_bytes(number), '\0');
  BN_bn2bin(number, reinterpret_cast<unsigned char*>(bytes.data()));
  return absl::WebSafeBase64Escape(bytes);
}

// Converts a JSON Web Key for OpenSSL. Returns null if the key is not valid.
auto PublicKeyFrom(const Json& key) {
  const auto builder = Own(OSSL_PARAM_BLD_new(), OSSL_PARAM_BLD_free);
  const auto modulus = ToBigNumber(DecodeBase64Url(StringMember(key, "n")));
  const auto exponent = ToBigNumber(DecodeBase64Url(StringMember(key, "e")));
  const std::string point =
      "\x04" + DecodeBase64Url(StringMember(key, "x")) + DecodeBase64Url(StringMember(key, "y"));
  const bool rsa = StringMember(key, "kty") == "RSA";
  if (rsa) {
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
  } else {
    OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0);
    OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                     point.size());
  }
  const auto params = Own(OSSL_PARAM_BLD_to_param(builder.get()), OSSL_PARAM_free);
  const auto context =
      Own(EVP_PKEY_CTX_new_from_name(nullptr, rsa ? "RSA" : "EC", nullptr), EVP_PKEY_CTX_free);
  EVP_PKEY* public_key = nullptr;
  EVP_PKEY_fromdata_init(context.get());
  EVP_PKEY_fromdata(context.get(), &public_key, EVP_PKEY_PUBLIC_KEY, params.get());
  return Own(public_key, EVP_PKEY_free);
}

// Converts an ECDSA signature from a JWT's form, with r and s side by side, to the DER that OpenSSL
// expects.
std::string EcdsaSignature(const std::string& joined) {
  if (joined.size() != 64) return "";
  const auto signature = Own(ECDSA_SIG_new(), ECDSA_SIG_free);
  ECDSA_SIG_set0(signature.get(), ToBigNumber(joined.substr(0, 32)).release(),
                 ToBigNumber(joined.substr(32)).release());
  std::string der(i2d_ECDSA_SIG(signature.get(), nullptr), '\0');
  auto* out = reinterpret_cast<unsigned char*>(der.data());
  i2d_ECDSA_SIG(signature.get(), &out);
  return der;
}

bool HasSigned(const Json& web_key, absl::string_view message, const std::string& raw_signature) {
  const auto key = PublicKeyFrom(web_key);
  const std::string signature =
      StringMember(web_key, "kty") == "RSA" ? raw_signature : EcdsaSignature(raw_signature);
  const auto context = Own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  return key &&
         EVP_DigestVerifyInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), Unsigned(signature), signature.size(), Unsigned(message),
                          message.size()) == 1;
}

}  // namespace

std::string StringMember(const Json& object, const std::string& key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

absl::StatusOr<Json> VerifyJwt(absl::string_view token, const Json& keys) {
  const std::vector<absl::string_view> parts = absl::StrSplit(token, absl::MaxSplits('.', 3));
  // The key alone decides the algorithm, so a token cannot choose a weaker one.
  if (parts.size() != 3 || token.size() > kMaxJwtBytes ||
      std::none_of(keys.begin(), keys.end(), [&](const Json& key) {
        return HasSigned(key, token.substr(0, token.rfind('.')), DecodeBase64Url(parts[2]));
      }))
    return absl::UnauthenticatedError("the token's signature is not valid");
  Json claims = Json::parse(DecodeBase64Url(parts[1]), nullptr, false);
  const double now = absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch());
  if (!claims.is_object() || !claims["exp"].is_number() || claims["exp"] < now ||
      (claims["nbf"].is_number() && claims["nbf"] > now + kClockLeewaySeconds))
    return absl::UnauthenticatedError("the token has expired, or is not valid yet");
  return claims;
}

absl::StatusOr<Json> ToJsonWebKey(const std::string& text) {
  BIGNUM* modulus = nullptr;
  BIGNUM* exponent = nullptr;
  const auto source = Own(BIO_new_mem_buf(text.c_str(), -1), BIO_free);
  if (const auto key =
          Own(PEM_read_bio_PUBKEY(source.get(), nullptr, nullptr, nullptr), EVP_PKEY_free)) {
    EVP_PKEY_get_bn_param(key.get(), OSSL_PKEY_PARAM_RSA_N, &modulus);
    EVP_PKEY_get_bn_param(key.get(), OSSL_PKEY_PARAM_RSA_E, &exponent);
  }
  // Go's form is matched as text, because the modulus is too large for a JSON parser's numbers.
  if (std::string digits; RE2::PartialMatch(text, R"("N": *(\d+))", &digits))
    BN_dec2bn(&modulus, digits.c_str());
  if (std::string digits; RE2::PartialMatch(text, R"("E": *(\d+))", &digits))
    BN_dec2bn(&exponent, digits.c_str());
  Json key = {{"kty", "RSA"}, {"n", EncodeAndFree(modulus)}, {"e", EncodeAndFree(exponent)}};
  if (key["n"] == "" || key["e"] == "") return Invalid("jwt_key: is not an RSA public key");
  return key;
}

}  // namespace drover::auth
