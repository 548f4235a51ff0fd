#include "agent/storage/object_store.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::agent {
namespace {

constexpr int64_t kPartBytes = 16 * limits::kMiB;
constexpr int kMaxParts = 10'000;
// A listing is held in memory, and a server might never end it.
constexpr size_t kMaxListedObjects = 2 * ObjectStore::kMaxFiles;
constexpr int kMaxListingPages = 10'000;

// Later parts are larger, so that small checkpoints take little memory and the largest still fits
// in kMaxParts.
constexpr size_t SizeOfPart(int number) {
  return kPartBytes * (number <= 2000 ? 1 : number <= 5000 ? 4 : 16);
}

constexpr int64_t SizeOfAllParts() {
  int64_t bytes = 0;
  for (int number = 1; number <= kMaxParts; ++number)
    bytes += static_cast<int64_t>(SizeOfPart(number));
  return bytes;
}
// The margin is for the archive's headers.
static_assert(SizeOfAllParts() > limits::kBucketCheckpointBytes + 16 * limits::kGiB);

// Only the error code is passed on, because the rest of the body may quote a signature.
absl::Status ErrorOf(const HttpClientResponse& answer) {
  std::string code;
  RE2::PartialMatch(answer.body, R"(<Code>(\w{1,80})</Code>)", &code);
  const std::string text = absl::StrCat("the bucket's server answered ", answer.status, " ", code);
  // S3 gives these two with 400 and 409, and asks for another try.
  if (absl::IsUnavailable(answer.Check()) || code == "RequestTimeout" || code == "OperationAborted")
    return absl::UnavailableError(text);
  return answer.status == 404 ? absl::NotFoundError(text) : absl::FailedPreconditionError(text);
}

}  // namespace

std::unique_ptr<ObjectStore> ObjectStore::Open(const v1::Bucket& bucket, absl::Duration timeout) {
  std::unique_ptr<ObjectStore> store = (bucket.kind() == "s3"    ? S3Store
                                        : bucket.kind() == "gcs" ? GoogleStore
                                                                 : AzureStore)(bucket);
  store->prefix_ = bucket.prefix();
  store->timeout_ = timeout;
  return store;
}

absl::StatusOr<std::string> ObjectStore::WholeKey(const std::string& key) const {
  const std::string given = prefix_ + "/" + key;
  std::vector<absl::string_view> parts = absl::StrSplit(given, '/', absl::SkipEmpty());
  std::erase(parts, ".");
  if (parts.empty() || std::ranges::find(parts, "..") != parts.end())
    return Invalid(Quote(given), " leaves its bucket");
  return absl::StrJoin(parts, "/") + (key.ends_with('/') ? "/" : "");
}

absl::StatusOr<HttpClientResponse> ObjectStore::Call(const char* method, const std::string& key,
                                                     const std::string& query,
                                                     absl::string_view body,
                                                     std::vector<std::string> headers) {
  std::string path;
  if (!key.empty()) {
    ASSIGN_OR_RETURN(const std::string whole, WholeKey(key));
    for (const absl::string_view part : absl::StrSplit(whole, '/'))
      absl::StrAppend(&path, "/", UrlEscape(part));
  }
  headers.emplace_back("Content-Type: application/octet-stream");
  const auto attempt = [&]() -> absl::StatusOr<HttpClientResponse> {
    HttpCall call = {
        .method = method, .headers = headers, .body = body, .timeout = absl::Minutes(10)};
    RETURN_IF_ERROR(PrepareCall(call, path, query));
    ASSIGN_OR_RETURN(HttpClientResponse answer, Fetch(call));
    // S3 may fail after it has begun to answer with success.
    if (call.method == "POST" && answer.status == 200 &&
        answer.body.find("<Error>") != std::string::npos)
      answer.status = 500;
    if (answer.Check().ok()) return answer;
    return ShouldRetry(answer) ? absl::UnavailableError("the bucket is elsewhere")
                               : ErrorOf(answer);
  };
  const absl::Time deadline = SteadyNow() + timeout_;
  for (absl::Duration delay = absl::Milliseconds(100);;
       delay = std::min(2 * delay, absl::Seconds(15))) {
    absl::StatusOr<HttpClientResponse> answer = attempt();
    if (!absl::IsUnavailable(answer.status()) || SteadyNow() > deadline) return answer;
    absl::SleepFor(delay);
  }
}

absl::Status ObjectStore::Write(const std::string& key,
                                const std::function<absl::Status(const ByteSink&)>& produce) {
  int parts = 0;
  std::string part;
  const auto flush = [&] {
    if (++parts > kMaxParts) return Invalid("it needs more than ", kMaxParts, " parts");
    absl::Status put = PutPart(key, parts, part);
    part.clear();
    return put;
  };
  absl::Status status = produce([&](absl::string_view bytes) {
    while (!bytes.empty()) {
      if (part.size() == SizeOfPart(parts + 1)) RETURN_IF_ERROR(flush());
      const absl::string_view taken = bytes.substr(0, SizeOfPart(parts + 1) - part.size());
      absl::StrAppend(&part, taken);
      bytes.remove_prefix(taken.size());
    }
    return absl::OkStatus();
  });
  if (status.ok() && parts == 0) return Put(key, part);
  if (status.ok()) status = flush();
  if (status.ok()) status = Complete(key, parts);
  if (status.ok()) return status;
  const absl::Duration timeout = std::exchange(timeout_, absl::ZeroDuration());
  AbortUpload(key);
  timeout_ = timeout;
  return status;
}

absl::Status ObjectStore::Put(const std::string& key, absl::string_view bytes) {
  return Call("PUT", key, "", bytes).status();
}

ByteSource ObjectStore::Read(const std::string& key) {
  offset_ = 0;
  return [this, key, size = INT64_MAX]() mutable -> absl::StatusOr<absl::string_view> {
    if (offset_ >= size) return absl::string_view();
    ASSIGN_OR_RETURN(HttpClientResponse answer,
                     Call("GET", key, "", {},
                          {absl::StrCat("Range: bytes=", offset_, "-", offset_ + kPartBytes - 1)}));
    if (answer.body.empty() ||
        !RE2::PartialMatch(answer.headers["content-range"], R"(/(\d+))", &size))
      return absl::FailedPreconditionError("the bucket's server does not serve ranges");
    piece_ = std::move(answer.body);
    offset_ += std::ssize(piece_);
    return piece_;
  };
}

absl::Status ObjectStore::Walk(const std::string& key, TreeSink& sink) {
  return WalkTar(Read(key), sink, {}, [this](int64_t bytes) { offset_ += bytes; });
}

absl::Status ObjectStore::Remove(const std::string& key) {
  const absl::Status status = Call("DELETE", key, "").status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<std::vector<ListedObject>> ObjectStore::List(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::string prefix, WholeKey(folder + "/"));
  std::vector<ListedObject> objects;
  std::string token;
  for (int pages = 0; pages < kMaxListingPages && objects.size() <= kMaxListedObjects; ++pages) {
    const absl::StatusOr<ListingPage> page = ListPage(prefix, token);
    // A missing bucket must not pass for a folder that has been emptied.
    if (absl::IsNotFound(page.status()))
      return absl::FailedPreconditionError(page.status().message());
    RETURN_IF_ERROR(page.status());
    for (const ListedObject& object : page->objects) {
      if (object.key.starts_with(prefix))
        objects.push_back({object.key.substr(prefix.size()), object.size});
    }
    token = page->next;
    if (token.empty()) return objects;
  }
  return Invalid("the listing of ", Quote(prefix), " is too long");
}

std::string CredentialOf(const v1::Bucket& bucket, const char* field) {
  const nlohmann::json all = nlohmann::json::parse(bucket.credential().data(), nullptr, false);
  return all.contains(field) && all[field].is_string() ? all[field].get<std::string>() : "";
}

}  // namespace drover::agent
