#include "master/auth/ssh_key.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include "common/base/digest.h"
#include "common/base/owned.h"

namespace drover::auth {
namespace {

std::string WireNumber(size_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}
std::string WireString(const std::string& bytes) { return WireNumber(bytes.size()) + bytes; }

// Encodes a parameter of the key as an SSH mpint, which has a leading zero if its first bit would
// otherwise be read as a sign.
std::string WireInteger(const EVP_PKEY* key, const char* name) {
  BIGNUM* number = nullptr;
  EVP_PKEY_get_bn_param(key, name, &number);
  std::string bytes(BN_num_bits(number) / 8 + 1, '\0');
  BN_bn2binpad(number, reinterpret_cast<unsigned char*>(bytes.data()),
               static_cast<int>(bytes.size()));
  BN_free(number);
  return WireString(bytes);
}

std::string WirePoint(const EVP_PKEY* key) {
  std::string point(65, '\0');
  EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_PUB_KEY,
                                  reinterpret_cast<unsigned char*>(point.data()), point.size(),
                                  nullptr);
  return WireString(point);
}

}  // namespace

// OpenSSH reads Ed25519 keys only in its own format, which PROTOCOL.key in its source describes.
SshKey SshKeyFrom(const std::string& seed) {
  std::string point(32, '\0');
  size_t size = point.size();
  EVP_PKEY* key = EVP_PKEY_new_raw_private_key(
      EVP_PKEY_ED25519, nullptr, reinterpret_cast<const unsigned char*>(seed.data()), seed.size());
  EVP_PKEY_get_raw_public_key(key, reinterpret_cast<unsigned char*>(point.data()), &size);
  EVP_PKEY_free(key);

  const std::string public_key = WireString("ssh-ed25519") + WireString(point);
  std::string secret = absl::StrCat(WireNumber(0), WireNumber(0), public_key,
                                    WireString(seed + point), WireString(""));
  for (char padding = 1; secret.size() % 8 != 0; ++padding) secret += padding;
  const std::string file = absl::Base64Escape(
      absl::StrCat(std::string("openssh-key-v1") + '\0', WireString("none"), WireString("none"),
                   WireString(""), WireNumber(1), WireString(public_key), WireString(secret)));
  constexpr char kLabel[] = " OPENSSH PRIVATE KEY-----\n";
  return {absl::StrCat("-----BEGIN", kLabel,
                       absl::StrJoin(absl::StrSplit(file, absl::ByLength(70)), "\n"), "\n-----END",
                       kLabel),
          "ssh-ed25519 " + absl::Base64Escape(public_key) + "\n"};
}

SshKey NewSshKey(const std::string& type, int rsa_bits) {
  if (type == "ED25519") return SshKeyFrom(FromHex(RandomHex(32)));
  const bool rsa = type == "RSA";
  const auto key =
      Own(rsa ? EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", static_cast<size_t>(rsa_bits))
              : EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
          EVP_PKEY_free);
  const std::string name = rsa ? "ssh-rsa" : "ecdsa-sha2-nistp256";
  const std::string numbers = rsa ? WireInteger(key.get(), OSSL_PKEY_PARAM_RSA_E) +
                                        WireInteger(key.get(), OSSL_PKEY_PARAM_RSA_N)
                                  : WireString("nistp256") + WirePoint(key.get());
  const auto file = Own(BIO_new(BIO_s_mem()), BIO_free);
  PEM_write_bio_PrivateKey_traditional(file.get(), key.get(), nullptr, nullptr, 0, nullptr,
                                       nullptr);
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(file.get(), &text));
  return {{text, size},
          absl::StrCat(name, " ", absl::Base64Escape(WireString(name) + numbers), "\n")};
}

}  // namespace drover::auth
