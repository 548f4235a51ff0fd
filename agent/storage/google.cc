// Google Cloud Storage, through its XML API, as the agent's service account.

#include <absl/time/clock.h>

#include "agent/storage/multipart.h"
#include "common/clouds.h"
#include "common/status.h"
#include "common/time.h"

namespace drover::agent {
namespace {

class Google : public MultipartObject {
 public:
  Google(const v1::Bucket& bucket, const std::string& path)
      : url_(absl::StrCat(
            bucket.endpoint().empty() ? "https://storage.googleapis.com" : bucket.endpoint(), "/",
            bucket.name(), path)) {}

 private:
  absl::Status Address(HttpCall& call, const std::string& query) override {
    if (SteadyNow() > renewal_) {
      ASSIGN_OR_RETURN(token_, NewGoogleToken("devstorage.read_write"));
      renewal_ = SteadyNow() + absl::Minutes(30);
    }
    call.url = query.empty() ? url_ : url_ + "?" + query;
    call.headers.push_back("Authorization: Bearer " + token_);
    return absl::OkStatus();
  }

  std::string url_;
  std::string token_;
  absl::Time renewal_ = absl::InfinitePast();
};

}  // namespace

std::unique_ptr<StoredObject> GoogleObject(const v1::Bucket& bucket, const std::string& path) {
  return std::make_unique<Google>(bucket, path);
}

}  // namespace drover::agent
