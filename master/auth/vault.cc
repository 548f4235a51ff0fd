#include "master/auth/vault.h"

#include <absl/strings/ascii.h>
#include <openssl/evp.h>

#include <memory>
#include <optional>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/os/file.h"
#include "master/auth/ssh_key.h"
#include "master/formats/specs/pod_spec.h"

namespace drover::auth {
namespace {

constexpr size_t kMinKeyBytes = 32;
constexpr int kNonceBytes = 12;
constexpr int kTagBytes = 16;

const unsigned char* BytesOf(const std::string& text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// AES-256-GCM. `tag` is written when encrypting, and checked when decrypting.
std::optional<std::string> Cipher(bool encrypt, const std::string& key, const std::string& nonce,
                                  const std::string& input, std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context(
      EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  std::string output(input.size(), '\0');
  auto* out = reinterpret_cast<unsigned char*>(output.data());
  int size = 0;
  const bool done =
      EVP_CipherInit_ex(context.get(), EVP_aes_256_gcm(), nullptr, BytesOf(key), BytesOf(nonce),
                        encrypt ? 1 : 0) == 1 &&
      EVP_CipherUpdate(context.get(), out, &size, BytesOf(input), static_cast<int>(input.size())) ==
          1 &&
      (encrypt ||
       EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1) &&
      EVP_CipherFinal_ex(context.get(), out + size, &size) == 1 &&
      (!encrypt ||
       EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes, tag.data()) == 1);
  return done ? std::optional(output) : std::nullopt;
}

}  // namespace

absl::StatusOr<Vault> Vault::Open(const std::string& key_file, std::string cluster_id) {
  Vault vault;
  vault.cluster_id_ = std::move(cluster_id);
  if (key_file.empty()) return vault;
  ASSIGN_OR_RETURN(vault.key_, ReadFile(key_file));
  absl::StripAsciiWhitespace(&vault.key_);
  if (vault.key_.size() >= kMinKeyBytes) return vault;
  return Invalid(key_file, ": a key has ", kMinKeyBytes,
                 " bytes at least; make one with: openssl rand -hex 32");
}

std::string Vault::Derive(const std::string& purpose) const { return Hmac(key_, purpose); }

absl::Status Vault::Seal(google::protobuf::Message& message) const {
  absl::Status status;
  formats::ForEachValue(message, [&](v1::Value& value) {
    if (value.protection() == v1::PROTECTION_SEALED)
      status = Invalid("protection: only the master seals values");
    if (value.protection() != v1::PROTECTION_NONE && key_.empty())
      status = absl::FailedPreconditionError(
          "secrets and SSH keys need security.secret_key_file in the master's settings");
    if (value.protection() != v1::PROTECTION_SECRET || !status.ok()) return;
    const std::string nonce = Derive("nonce " + value.data()).substr(0, kNonceBytes);
    std::string tag(kTagBytes, '\0');
    const std::string sealed = Cipher(true, Derive("cipher"), nonce, value.data(), tag).value();
    value.set_data(nonce + tag + sealed);
    value.set_protection(v1::PROTECTION_SEALED);
  });
  return status;
}

bool Vault::Reveal(int64_t job, v1::Value& value) const {
  const v1::Protection protection = value.protection();
  if (protection == v1::PROTECTION_NONE) return true;
  if (key_.empty()) return false;
  value.clear_protection();
  if (protection != v1::PROTECTION_SEALED) {
    const SshKey pair = SshKeyFrom(Derive(absl::StrCat("ssh ", cluster_id_, " ", job)));
    value.set_data(protection == v1::PROTECTION_SSH_PRIVATE_KEY ? pair.private_file
                                                                : pair.public_file);
    return true;
  }
  std::string tag = value.data().substr(kNonceBytes, kTagBytes);
  const std::optional<std::string> opened =
      Cipher(false, Derive("cipher"), value.data().substr(0, kNonceBytes),
             value.data().substr(kNonceBytes + kTagBytes), tag);
  value.set_data(opened.value_or(""));
  return opened.has_value();
}

bool Vault::Unseal(v1::MasterMessage& message) const {
  const v1::Start& start = message.start();
  if (!start.has_pod() && !start.checkpoint_storage().has_bucket() &&
      !start.resume_from().has_bucket() && !message.has_surroundings() && !message.has_storage())
    return true;
  const int64_t job =
      message.has_start() ? message.start().job_id() : message.surroundings().job_id();
  bool opened = true;
  formats::ForEachValue(message, [&](v1::Value& value) { opened = Reveal(job, value) && opened; });
  if (!opened && message.has_start())
    message.mutable_start()->set_problem(
        "a secret was sealed with another security.secret_key_file; apply it again");
  return opened || message.has_start();
}

}  // namespace drover::auth
