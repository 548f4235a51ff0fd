#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/net/http_client.h"
#include "common/os/archive.h"
#include "drover/v1/job.pb.h"

namespace drover::agent {

// How long an unreachable bucket is retried: for a task's own transfers, and for a request that the
// master waits for.
inline constexpr absl::Duration kTaskTimeout = absl::Minutes(10);
inline constexpr absl::Duration kRequestTimeout = absl::Seconds(5);

// One object in a bucket, transferred in parts. A call that fails with a transient error is retried
// until `timeout` has passed. Not thread-safe.
class StoredObject {
 public:
  static absl::StatusOr<std::unique_ptr<StoredObject>> Open(const v1::CheckpointLocation& location,
                                                            absl::Duration timeout);
  virtual ~StoredObject() = default;

  // Uploads what `produce` writes. The object appears whole or not at all.
  absl::Status Write(const std::function<absl::Status(const ByteSink&)>& produce);
  // Returns a source of the object's content, which is valid as long as this StoredObject.
  ByteSource Read();
  // Passes the entries of a tar archive to `sink`. Content that `sink` skips is not downloaded.
  absl::Status Walk(TreeSink& sink);
  // Deletes the object. It is not an error if the object does not exist.
  absl::Status Remove();

 protected:
  // Sends one request. `query` must be sorted and escaped. Any response but a success is an error.
  absl::StatusOr<HttpClientResponse> Call(const char* method, const std::string& query,
                                          absl::string_view body = {},
                                          std::vector<std::string> headers = {});

  // Sets the call's URL and credentials.
  virtual absl::Status PrepareCall(HttpCall& call, const std::string& query) = 0;
  // Adapts to an error response, such as one that names the bucket's region. Returns whether to
  // retry.
  virtual bool ShouldRetry(const HttpClientResponse& /*response*/) { return false; }
  // Parts are numbered from 1.
  virtual absl::Status PutPart(int number, absl::string_view bytes) = 0;
  virtual absl::Status Complete(int parts) = 0;
  virtual void AbortUpload() {}

 private:
  absl::Duration timeout_;
  int64_t offset_ = 0;
  std::string piece_;
};

// `path` is the escaped key, with a slash before it.
std::unique_ptr<StoredObject> S3Object(const v1::Bucket& bucket, const std::string& path);
std::unique_ptr<StoredObject> GoogleObject(const v1::Bucket& bucket, const std::string& path);
std::unique_ptr<StoredObject> AzureObject(const v1::Bucket& bucket, const std::string& path);

// Returns a field of the bucket's credential, or an empty string.
std::string CredentialOf(const v1::Bucket& bucket, const char* field);

}  // namespace drover::agent
