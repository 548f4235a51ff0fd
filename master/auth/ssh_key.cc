#include "master/auth/ssh_key.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <openssl/evp.h>

namespace drover::auth {
namespace {

std::string WireNumber(size_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}
std::string WireString(const std::string& bytes) { return WireNumber(bytes.size()) + bytes; }

}  // namespace

// OpenSSH reads such keys only in its own format, which PROTOCOL.key in its source describes.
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

}  // namespace drover::auth
