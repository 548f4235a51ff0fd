#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/storage/object_listing.h"
#include "common/net/http_client.h"
#include "common/os/archive.h"
#include "drover/v1/job.pb.h"

namespace drover::agent {

// How long an unreachable bucket is retried: for a task's own transfers, and for a request that the
// master waits for.
inline constexpr absl::Duration kTaskTimeout = absl::Minutes(10);
inline constexpr absl::Duration kRequestTimeout = absl::Seconds(5);

// The objects below a bucket's prefix, to which all keys are relative. They are transferred in
// parts. A call that fails with a transient error is retried until `timeout` has passed. Not
// thread-safe.
class ObjectStore {
 public:
  // So many objects in one folder can be listed for certain.
  static constexpr int64_t kMaxFiles = 500'000;

  static std::unique_ptr<ObjectStore> Open(const v1::Bucket& bucket, absl::Duration timeout);
  virtual ~ObjectStore() = default;

  // Uploads what `produce` writes. The object appears whole or not at all.
  absl::Status Write(const std::string& key,
                     const std::function<absl::Status(const ByteSink&)>& produce);
  // Uploads a small object in one request.
  absl::Status Put(const std::string& key, absl::string_view bytes);
  // Returns a source of the content of an object that is not empty. It is valid until the next Read
  // or Walk.
  ByteSource Read(const std::string& key);
  // Passes the entries of a tar archive to `sink`. Content that `sink` skips is not downloaded.
  absl::Status Walk(const std::string& key, TreeSink& sink);
  // Deletes the object. It is not an error if the object does not exist.
  absl::Status Remove(const std::string& key);
  // Returns the objects below `folder`, with keys that are relative to it.
  absl::StatusOr<std::vector<ListedObject>> List(const std::string& folder);

 protected:
  // Sends one request about an object or, with an empty `key`, about the bucket. `query` must be
  // sorted and escaped. Any response but a success is an error.
  absl::StatusOr<HttpClientResponse> Call(const char* method, const std::string& key,
                                          const std::string& query, absl::string_view body = {},
                                          std::vector<std::string> headers = {});

  // Sets the call's URL and credentials. `path` is escaped, and follows the bucket's name.
  virtual absl::Status PrepareCall(HttpCall& call, const std::string& path,
                                   const std::string& query) = 0;
  // Adapts to an error response, such as one that names the bucket's region. Returns whether to
  // retry.
  virtual bool ShouldRetry(const HttpClientResponse& /*response*/) { return false; }
  // Parts are numbered from 1. One upload is under way at a time.
  virtual absl::Status PutPart(const std::string& key, int number, absl::string_view bytes) = 0;
  virtual absl::Status Complete(const std::string& key, int parts) = 0;
  virtual void AbortUpload(const std::string& /*key*/) {}
  // Here `prefix` and the keys are whole, and `token` is the `next` of the page before.
  virtual absl::StatusOr<ListingPage> ListPage(const std::string& prefix,
                                               const std::string& token) = 0;

 private:
  absl::StatusOr<std::string> WholeKey(const std::string& key) const;

  std::string prefix_;
  absl::Duration timeout_;
  int64_t offset_ = 0;
  std::string piece_;
};

std::unique_ptr<ObjectStore> S3Store(const v1::Bucket& bucket);
std::unique_ptr<ObjectStore> GoogleStore(const v1::Bucket& bucket);
std::unique_ptr<ObjectStore> AzureStore(const v1::Bucket& bucket);

// The key of the tar archive that holds a location's files, unless they are `unpacked`.
inline std::string ArchiveKey(const v1::CheckpointLocation& location) {
  return location.folder() + "/" + location.name() + ".tar";
}

// Returns a field of the bucket's credential, or an empty string.
std::string CredentialOf(const v1::Bucket& bucket, const char* field);

}  // namespace drover::agent
