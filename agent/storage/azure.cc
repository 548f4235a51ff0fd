// Block blobs in Azure.

#include "common/cloud/azure.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include <memory>
#include <string>
#include <utility>

#include "agent/storage/object_store.h"
#include "common/base/digest.h"
#include "common/base/status.h"

namespace drover::agent {
namespace {

// Azure requires all block identifiers of a blob to have the same length.
std::string BlockId(int number) { return absl::Base64Escape(absl::StrFormat("%06d", number)); }

class Azure : public StoredObject {
 public:
  Azure(v1::Bucket bucket, const std::string& path)
      : bucket_(std::move(bucket)),
        url_(absl::StrCat(bucket_.endpoint(), "/", bucket_.name(), path)) {}

 private:
  absl::Status PrepareCall(HttpCall& call, const std::string& query) override {
    const std::string date =
        absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone());
    const std::string azure_headers[] = {"x-ms-date:" + date, "x-ms-version:2021-08-06"};
    call.headers.insert(call.headers.end(), std::begin(azure_headers), std::end(azure_headers));
    const std::string signature = CredentialOf(bucket_, "signature");
    const std::string full_query =
        absl::StrCat(query, query.empty() || signature.empty() ? "" : "&", signature);
    call.url = full_query.empty() ? url_ : url_ + "?" + full_query;
    if (!signature.empty()) return absl::OkStatus();
    if (CredentialOf(bucket_, "key").empty()) {
      ASSIGN_OR_RETURN(const Credential token, token_.Get());
      call.headers.push_back("Authorization: Bearer " + token.secret);
      return absl::OkStatus();
    }

    std::string key;
    if (!absl::Base64Unescape(CredentialOf(bucket_, "key"), &key))
      return Invalid("checkpoint_storage: the account key is not Base64");
    absl::string_view range = call.headers.front();
    if (!absl::ConsumePrefix(&range, "Range: ")) range = {};
    const std::string account = CredentialOf(bucket_, "account");
    // The empty lines stand for standard headers that are not sent.
    std::string string_to_sign = absl::StrCat(
        call.method, "\n\n\n", call.body.empty() ? "" : absl::StrCat(call.body.size()),
        "\n\napplication/octet-stream\n\n\n\n\n\n", range, "\n", azure_headers[0], "\n",
        azure_headers[1], "\n/", account, url_.substr(url_.find('/', url_.find("//") + 2)));
    for (const auto& [name, value] : ParseForm(query))
      absl::StrAppend(&string_to_sign, "\n", name, ":", value);
    call.headers.push_back(absl::StrCat("Authorization: SharedKey ", account, ":",
                                        absl::Base64Escape(Hmac(key, string_to_sign))));
    return absl::OkStatus();
  }

  absl::Status PutPart(int number, absl::string_view bytes) override {
    return Call("PUT", FormOf({{"blockid", BlockId(number)}, {"comp", "block"}}), bytes).status();
  }

  absl::Status Complete(int parts) override {
    std::string list = R"(<?xml version="1.0" encoding="utf-8"?><BlockList>)";
    for (int number = 1; number <= parts; ++number)
      absl::StrAppend(&list, "<Latest>", BlockId(number), "</Latest>");
    return Call("PUT", "comp=blocklist", list + "</BlockList>").status();
  }

  v1::Bucket bucket_;
  std::string url_;
  CredentialCache token_{[] { return NewAzureToken("https://storage.azure.com/"); }};
};

}  // namespace

std::unique_ptr<StoredObject> AzureObject(const v1::Bucket& bucket, const std::string& path) {
  return std::make_unique<Azure>(bucket, path);
}

}  // namespace drover::agent
