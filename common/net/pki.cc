#include "common/net/pki.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <re2/re2.h>

#include <array>

#include "common/base/digest.h"
#include "common/base/owned.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/file.h"

namespace drover::pki {
namespace {

constexpr absl::Duration kAuthorityLifetime = absl::Hours(24 * 365 * 20);

// OpenSSL would otherwise ask the terminal for an encrypted key's pass phrase.
int NoPassPhrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

template <typename T, typename Reader>
auto FromPem(const std::string& pem, Reader read, void (*release)(T*)) {
  const auto source = Own(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  return Own<T>(read(source.get(), nullptr, NoPassPhrase, nullptr), release);
}
auto ReadCertificate(const std::string& pem) { return FromPem(pem, PEM_read_bio_X509, X509_free); }
auto ReadPrivateKey(const std::string& pem) {
  return FromPem(pem, PEM_read_bio_PrivateKey, EVP_PKEY_free);
}

template <typename Write>
std::string WriteToString(Write write) {
  const auto sink = Own(BIO_new(BIO_s_mem()), BIO_free);
  write(sink.get());
  char* data = nullptr;
  const auto size = BIO_get_mem_data(sink.get(), &data);
  return {data, static_cast<size_t>(size)};
}

std::string PemOf(const EVP_PKEY* key) {
  return WriteToString(
      [&](BIO* out) { PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr); });
}

absl::Time TimeOf(const ASN1_TIME* time) {
  tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return absl::FromTM(parts, absl::UTCTimeZone());
}

std::string TextOf(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<size_t>(ASN1_STRING_length(text))};
}

Certificate Describe(X509* x509) {
  Certificate certificate = {
      .pem = WriteToString([&](BIO* out) { PEM_write_bio_X509(out, x509); }),
      .fingerprint = Sha256(WriteToString([&](BIO* out) { i2d_X509_bio(out, x509); })),
      .key_digest = Sha256(
          WriteToString([&](BIO* out) { PEM_write_bio_PUBKEY(out, X509_get0_pubkey(x509)); })),
      .start = TimeOf(X509_get0_notBefore(x509)),
      .end = TimeOf(X509_get0_notAfter(x509))};
  const X509_NAME* subject = X509_get_subject_name(x509);
  if (const int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1); at >= 0)
    certificate.name = TextOf(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
  const auto names = Own(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(x509, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const auto* value = static_cast<ASN1_STRING*>(
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type));
    std::array<char, INET6_ADDRSTRLEN> address{};
    if (type == GEN_DNS) certificate.hosts.push_back(TextOf(value));
    if (type == GEN_IPADD)
      certificate.hosts.emplace_back(inet_ntop(ASN1_STRING_length(value) == 4 ? AF_INET : AF_INET6,
                                               ASN1_STRING_get0_data(value), address.data(),
                                               address.size()));
  }
  return certificate;
}

// `issuer` is null for a self-signed certificate.
absl::StatusOr<std::string> Sign(X509* issuer, EVP_PKEY* signer, const Subject& subject,
                                 const std::vector<std::pair<int, std::string>>& extensions) {
  const auto key = FromPem(subject.public_key, PEM_read_bio_PUBKEY, EVP_PKEY_free);
  if (!key || EVP_PKEY_get_security_bits(key.get()) < 112)
    return Invalid("the public key is not valid");
  const auto certificate = Own(X509_new(), X509_free);
  if (issuer == nullptr) issuer = certificate.get();
  X509_set_version(certificate.get(), X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate.get()),
                          std::stoull(RandomHex(8), nullptr, 16));
  // The start of validity is backdated, for peers whose clocks are behind.
  ASN1_TIME_set(X509_getm_notBefore(certificate.get()),
                absl::ToTimeT(absl::Now() - std::min(absl::Hours(1), subject.lifetime / 4)));
  ASN1_TIME_set(X509_getm_notAfter(certificate.get()),
                absl::ToTimeT(absl::Now() + subject.lifetime));
  if (X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate.get()), NID_commonName,
                                 MBSTRING_UTF8,
                                 reinterpret_cast<const unsigned char*>(subject.name.data()),
                                 static_cast<int>(subject.name.size()), -1, 0) != 1)
    return Invalid("a name in a certificate has 1 to 64 characters, unlike ", Quote(subject.name));
  X509_set_issuer_name(certificate.get(), X509_get_subject_name(issuer));
  X509_set_pubkey(certificate.get(), key.get());
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate.get(), nullptr, nullptr, 0);
  for (const auto& [nid, value] : extensions) {
    const auto extension =
        Own(X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str()), X509_EXTENSION_free);
    if (!extension) return Invalid("cannot put ", Quote(value), " into a certificate");
    X509_add_ext(certificate.get(), extension.get(), -1);
  }
  if (X509_sign(certificate.get(), signer,
                EVP_PKEY_is_a(signer, "ED25519") != 0 ? nullptr : EVP_sha256()) == 0)
    return Invalid("the authority's key cannot sign");
  return Describe(certificate.get()).pem;
}

}  // namespace

std::string NewKey() {
  return PemOf(Own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free).get());
}

absl::StatusOr<std::string> PublicKeyOf(const std::string& key) {
  const auto parsed = ReadPrivateKey(key);
  if (!parsed) return Invalid("it is not an unencrypted private key in PEM");
  return WriteToString([&](BIO* out) { PEM_write_bio_PUBKEY(out, parsed.get()); });
}

KeyPair DeriveSelfSigned(const std::string& seed) {
  // Unlike those of ECDSA, Ed25519's signatures have nothing random in them.
  const auto key = Own(EVP_PKEY_new_raw_private_key(
                           EVP_PKEY_ED25519, nullptr,
                           reinterpret_cast<const unsigned char*>(seed.data()), seed.size()),
                       EVP_PKEY_free);
  const std::string pem = PemOf(key.get());
  const auto certificate =
      ReadCertificate(Sign(nullptr, key.get(), {"drover-master", PublicKeyOf(pem).value()},
                           {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                            {NID_key_usage, "critical,digitalSignature,keyCertSign"},
                            {NID_subject_key_identifier, "hash"},
                            {NID_subject_alt_name, "DNS:localhost,IP:127.0.0.1"}})
                          .value());
  ASN1_INTEGER_set(X509_get_serialNumber(certificate.get()), 1);
  ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate.get()), "20200101000000Z");
  ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate.get()), "99991231235959Z");
  X509_sign(certificate.get(), key.get(), nullptr);
  return {Describe(certificate.get()).pem, pem};
}

KeyPair NewAuthority() {
  const std::string key = NewKey();
  return {
      Sign(nullptr, ReadPrivateKey(key).get(),
           {"Drover authority " + RandomHex(4), PublicKeyOf(key).value(), {}, kAuthorityLifetime},
           {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
            {NID_key_usage, "critical,keyCertSign"},
            {NID_subject_key_identifier, "hash"}})
          .value(),
      key};
}

absl::StatusOr<std::string> Issue(const KeyPair& authority, const Subject& subject) {
  std::vector<std::pair<int, std::string>> extensions = {
      {NID_basic_constraints, "critical,CA:FALSE"},
      {NID_key_usage, "critical,digitalSignature"},
      {NID_authority_key_identifier, "keyid,issuer"},
      {NID_ext_key_usage, subject.hosts.empty() ? "clientAuth" : "serverAuth"}};
  std::vector<std::string> names;
  for (const std::string& host : subject.hosts) {
    if (!RE2::FullMatch(host, R"([\w.:*-]+)")) return Invalid(Quote(host), " is not a host's name");
    names.push_back((RE2::FullMatch(host, R"([\d.]+|.*:.*)") ? "IP:" : "DNS:") + host);
  }
  if (!names.empty()) extensions.emplace_back(NID_subject_alt_name, absl::StrJoin(names, ","));
  return Sign(ReadCertificate(authority.certificate).get(), ReadPrivateKey(authority.key).get(),
              subject, extensions);
}

bool WasIssuedBy(const std::string& certificate, const std::string& authority) {
  const auto issued = ReadCertificate(certificate);
  const auto issuer = ReadCertificate(authority);
  return issued && issuer && X509_verify(issued.get(), X509_get0_pubkey(issuer.get())) == 1;
}

absl::StatusOr<Certificate> Parse(const std::string& pem) {
  const auto parsed = ReadCertificate(pem);
  if (!parsed) return Invalid("it is not a certificate in PEM");
  return Describe(parsed.get());
}

absl::StatusOr<KeyPair> Load(const std::string& certificate_file, const std::string& key_file) {
  KeyPair pair;
  ASSIGN_OR_RETURN(pair.certificate, ReadFile(certificate_file));
  ASSIGN_OR_RETURN(pair.key, ReadFile(key_file));
  const absl::StatusOr<Certificate> certificate = Parse(pair.certificate);
  if (!certificate.ok()) return Invalid(certificate_file, ": ", certificate.status().message());
  const absl::StatusOr<std::string> key = PublicKeyOf(pair.key);
  if (!key.ok()) return Invalid(key_file, ": ", key.status().message());
  if (Sha256(*key) != certificate->key_digest)
    return Invalid(key_file, " is not the key of ", certificate_file);
  return pair;
}

absl::StatusOr<std::string> FetchAuthority(const std::string& address,
                                           const std::string& fingerprint) {
  const auto context = Own(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const auto connection = Own(BIO_new_ssl_connect(context.get()), BIO_free_all);
  SSL* session = nullptr;
  BIO_get_ssl(connection.get(), &session);
  SSL_set_alpn_protos(session, reinterpret_cast<const unsigned char*>("\2h2"), 3);
  BIO_set_conn_hostname(connection.get(), address.c_str());
  if (BIO_do_connect_retry(connection.get(), /*timeout=*/3, /*nap_milliseconds=*/20) != 1)
    return absl::UnavailableError("no master answers with TLS at " + address);
  STACK_OF(X509)* chain = SSL_get_peer_cert_chain(session);
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    if (Certificate presented = Describe(sk_X509_value(chain, i));
        presented.fingerprint == fingerprint)
      return std::move(presented.pem);
  }
  return absl::FailedPreconditionError("the server at " + address +
                                       " has no certificate with this fingerprint");
}

}  // namespace drover::pki
