#include "common/cloud/metadata.h"

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "common/base/status.h"
#include "common/os/process.h"

namespace drover {

std::string MetadataEndpoint(const char* variable) {
  const std::string configured(absl::StripSuffix(Variable(variable), "/"));
  if (configured.empty()) return "http://169.254.169.254";
  return absl::StrContains(configured, "://") ? configured : "http://" + configured;
}

HttpCall MetadataCall(std::string url, std::vector<std::string> headers) {
  return {.url = std::move(url),
          .headers = std::move(headers),
          .timeout = absl::Seconds(3),
          .may_connect = [](const sockaddr& /*address*/) { return true; }};
}

absl::StatusOr<std::string> ReadMetadata(const std::string& cloud, const std::string& endpoint,
                                         const std::string& path) {
  if (cloud == "gcp")
    return FetchBody(
        MetadataCall(endpoint + "/computeMetadata/v1/" + path, {"Metadata-Flavor: Google"}));
  HttpCall login =
      MetadataCall(endpoint + "/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds: 60"});
  login.method = "PUT";
  ASSIGN_OR_RETURN(const std::string token, FetchBody(login));
  return FetchBody(
      MetadataCall(endpoint + "/latest/meta-data/" + path, {"X-aws-ec2-metadata-token: " + token}));
}

absl::Status NoCredentialsError(const std::string& remedy, const absl::Status& cause) {
  // A service that exists but is busy answers with an HTTP status, and is worth a retry.
  if (absl::IsUnavailable(cause) && absl::StartsWith(cause.message(), "HTTP")) return cause;
  return Invalid("the machine's metadata service gave no credentials (", cause.message(), "); ",
                 remedy);
}

}  // namespace drover
