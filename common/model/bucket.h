#pragma once

#include <string>

#include "drover/v1/job.pb.h"

namespace drover {

// Returns the bucket's URL, such as "s3://bucket/prefix" or, with an endpoint,
// "https://host/bucket/prefix".
inline std::string UrlOf(const v1::Bucket& bucket) {
  const std::string scheme = bucket.kind() == "gcs" ? "gs" : bucket.kind();
  return (bucket.endpoint().empty() ? scheme + ":/" : bucket.endpoint()) + "/" + bucket.name() +
         (bucket.prefix().empty() ? "" : "/") + bucket.prefix();
}

// Whether both name the same bucket. Prefixes are ignored.
inline bool IsSameBucket(const v1::Bucket& a, const v1::Bucket& b) {
  return a.kind() == b.kind() && a.endpoint() == b.endpoint() && a.name() == b.name();
}

}  // namespace drover
