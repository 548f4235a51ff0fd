// Google Cloud Storage, through its XML API, as the agent's service account.

#include "common/cloud/google.h"

#include <absl/strings/str_cat.h>

#include <memory>
#include <string>

#include "agent/storage/multipart.h"
#include "common/base/status.h"
#include "common/cloud/metadata.h"

namespace drover::agent {
namespace {

class Google : public MultipartStore {
 public:
  explicit Google(const v1::Bucket& bucket)
      : url_(absl::StrCat(
            bucket.endpoint().empty() ? "https://storage.googleapis.com" : bucket.endpoint(), "/",
            bucket.name())) {}

 private:
  absl::Status PrepareCall(HttpCall& call, const std::string& path,
                           const std::string& query) override {
    ASSIGN_OR_RETURN(const Credential token, token_.Get());
    call.url = absl::StrCat(url_, path, query.empty() ? "" : "?", query);
    call.headers.push_back("Authorization: Bearer " + token.secret);
    return absl::OkStatus();
  }

  std::string url_;
  CredentialCache token_{[] {
    return NewGoogleToken("devstorage.read_write", MetadataEndpoint("GCE_METADATA_HOST"));
  }};
};

}  // namespace

std::unique_ptr<ObjectStore> GoogleStore(const v1::Bucket& bucket) {
  return std::make_unique<Google>(bucket);
}

}  // namespace drover::agent
