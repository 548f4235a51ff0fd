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

class Google : public MultipartObject {
 public:
  Google(const v1::Bucket& bucket, const std::string& path)
      : url_(absl::StrCat(
            bucket.endpoint().empty() ? "https://storage.googleapis.com" : bucket.endpoint(), "/",
            bucket.name(), path)) {}

 private:
  absl::Status PrepareCall(HttpCall& call, const std::string& query) override {
    ASSIGN_OR_RETURN(const Credential token, token_.Get());
    call.url = query.empty() ? url_ : url_ + "?" + query;
    call.headers.push_back("Authorization: Bearer " + token.secret);
    return absl::OkStatus();
  }

  std::string url_;
  CredentialCache token_{[] {
    return NewGoogleToken("devstorage.read_write", MetadataEndpoint("GCE_METADATA_HOST"));
  }};
};

}  // namespace

std::unique_ptr<StoredObject> GoogleObject(const v1::Bucket& bucket, const std::string& path) {
  return std::make_unique<Google>(bucket, path);
}

}  // namespace drover::agent
