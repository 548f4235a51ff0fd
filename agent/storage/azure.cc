// Block blobs in Azure.

#include "common/cloud/azure.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "agent/storage/object_store.h"
#include "common/base/digest.h"
#include "common/base/status.h"

namespace drover::agent {
namespace {

// Azure requires all block identifiers of a blob to have the same length.
std::string BlockId(int number) { return absl::Base64Escape(absl::StrFormat("%06d", number)); }

class Azure : public ObjectStore {
 public:
  explicit Azure(v1::Bucket bucket) : bucket_(std::move(bucket)) {}

 private:
  absl::Status PrepareCall(HttpCall& call, const std::string& path,
                           const std::string& query) override {
    const std::string url = absl::StrCat(bucket_.endpoint(), "/", bucket_.name(), path);
    const std::string date =
        absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone());
    // In the order in which they are signed.
    std::vector<std::string> azure_headers = {"x-ms-date:" + date, "x-ms-version:2021-08-06"};
    if (call.method == "PUT" && query.empty())
      azure_headers.insert(azure_headers.begin(), "x-ms-blob-type:BlockBlob");
    call.headers.insert(call.headers.end(), azure_headers.begin(), azure_headers.end());
    const std::string signature = CredentialOf(bucket_, "signature");
    const std::string full_query =
        absl::StrCat(query, query.empty() || signature.empty() ? "" : "&", signature);
    call.url = full_query.empty() ? url : url + "?" + full_query;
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
        "\n\napplication/octet-stream\n\n\n\n\n\n", range, "\n", absl::StrJoin(azure_headers, "\n"),
        "\n/", account, url.substr(url.find('/', url.find("//") + 2)));
    for (const auto& [name, value] : ParseForm(query))
      absl::StrAppend(&string_to_sign, "\n", name, ":", value);
    call.headers.push_back(absl::StrCat("Authorization: SharedKey ", account, ":",
                                        absl::Base64Escape(Hmac(key, string_to_sign))));
    return absl::OkStatus();
  }

  absl::Status PutPart(const std::string& key, int number, absl::string_view bytes) override {
    return Call("PUT", key, FormOf({{"blockid", BlockId(number)}, {"comp", "block"}}), bytes)
        .status();
  }

  absl::Status Complete(const std::string& key, int parts) override {
    std::string list = R"(<?xml version="1.0" encoding="utf-8"?><BlockList>)";
    for (int number = 1; number <= parts; ++number)
      absl::StrAppend(&list, "<Latest>", BlockId(number), "</Latest>");
    return Call("PUT", key, "comp=blocklist", list + "</BlockList>").status();
  }

  absl::StatusOr<ListingPage> ListPage(const std::string& prefix,
                                       const std::string& token) override {
    std::map<std::string, std::string> query = {
        {"comp", "list"}, {"prefix", prefix}, {"restype", "container"}};
    if (!token.empty()) query["marker"] = token;
    ASSIGN_OR_RETURN(const HttpClientResponse answer, Call("GET", "", FormOf(query)));
    return ReadAzureListing(answer.body);
  }

  v1::Bucket bucket_;
  CredentialCache token_{[] { return NewAzureToken("https://storage.azure.com/"); }};
};

}  // namespace

std::unique_ptr<ObjectStore> AzureStore(const v1::Bucket& bucket) {
  return std::make_unique<Azure>(bucket);
}

}  // namespace drover::agent
