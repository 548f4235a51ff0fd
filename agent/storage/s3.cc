// Amazon S3, and servers like it.

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <memory>
#include <string>
#include <utility>

#include "agent/storage/multipart.h"
#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/cloud/aws.h"
#include "common/cloud/metadata.h"
#include "common/os/process.h"

namespace drover::agent {
namespace {

class S3 : public MultipartStore {
 public:
  explicit S3(v1::Bucket bucket) : bucket_(std::move(bucket)) {
    for (const std::string& region : {Variable("AWS_DEFAULT_REGION"), Variable("AWS_REGION")}) {
      if (!region.empty()) region_ = region;
    }
  }

 private:
  absl::Status PrepareCall(HttpCall& call, const std::string& path,
                           const std::string& query) override {
    const std::string endpoint = bucket_.endpoint().empty()
                                     ? "https://s3." + region_ + ".amazonaws.com"
                                     : bucket_.endpoint();
    call.url = absl::StrCat(endpoint, "/", bucket_.name(), path, query.empty() ? "" : "?", query);
    call.aws_region = region_;
    call.headers.push_back("x-amz-content-sha256: " + Sha256(call.body));
    call.login = CredentialOf(bucket_, "access_key") + ":" + CredentialOf(bucket_, "secret_key");
    if (call.login != ":") return absl::OkStatus();
    return identity_.Sign(call);
  }

  bool ShouldRetry(const HttpClientResponse& response) override {
    const auto found = response.headers.find("x-amz-bucket-region");
    if (found == response.headers.end() || !RE2::FullMatch(found->second, "[a-z0-9-]+"))
      return false;
    return std::exchange(region_, found->second) != found->second;
  }

  v1::Bucket bucket_;
  AwsIdentity identity_{MetadataEndpoint("AWS_EC2_METADATA_SERVICE_ENDPOINT")};
  std::string region_ = "us-east-1";
};

}  // namespace

std::unique_ptr<ObjectStore> S3Store(const v1::Bucket& bucket) {
  return std::make_unique<S3>(bucket);
}

}  // namespace drover::agent
