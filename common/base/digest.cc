#include "common/base/digest.h"

#include <absl/strings/escaping.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <cstdlib>

namespace drover {

std::string Sha256(absl::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

std::string Hmac(absl::string_view key, absl::string_view bytes) {
  std::string digest(32, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
       reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest;
}

bool SecretsAreEqual(absl::string_view a, absl::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string FromHex(absl::string_view text) {
#if ABSL_LTS_RELEASE_VERSION >= 20240722
  std::string bytes;
  return absl::HexStringToBytes(text, &bytes) ? bytes : "";
#else
  return absl::HexStringToBytes(text);
#endif
}

std::string RandomHex(int bytes) {
  std::string random(bytes, '\0');
  // Continuing without entropy would hand out guessable tokens.
  if (getentropy(random.data(), bytes) != 0) std::abort();
  return absl::BytesToHexString(random);
}

std::string DigestOf(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);  // Sorts the maps.
    std::ignore = message.SerializeToCodedStream(&stream);
  }
  return Sha256(bytes).substr(0, 32);
}

}  // namespace drover
