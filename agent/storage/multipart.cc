#include "agent/storage/multipart.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <map>
#include <string>
#include <utility>

#include "common/base/status.h"

namespace drover::agent {

absl::Status MultipartStore::PutPart(const std::string& key, int number, absl::string_view bytes) {
  if (number == 1) {
    ASSIGN_OR_RETURN(const HttpClientResponse created, Call("POST", key, "uploads="));
    std::string id;
    if (!RE2::PartialMatch(created.body, "<UploadId>([^<]+)<", &id))
      return absl::FailedPreconditionError("the bucket's server began no upload");
    upload_query_ = "uploadId=" + UrlEscape(id);
    parts_xml_.clear();
  }
  ASSIGN_OR_RETURN(
      HttpClientResponse answer,
      Call("PUT", key, absl::StrCat("partNumber=", number, "&", upload_query_), bytes));
  absl::StrAppend(&parts_xml_, "<Part><PartNumber>", number, "</PartNumber><ETag>",
                  answer.headers["etag"], "</ETag></Part>");
  return absl::OkStatus();
}

absl::Status MultipartStore::Complete(const std::string& key, int /*parts*/) {
  absl::Status status =
      Call("POST", key, upload_query_,
           "<CompleteMultipartUpload>" + parts_xml_ + "</CompleteMultipartUpload>")
          .status();
  // An earlier try may have worked without its answer arriving.
  if (absl::IsNotFound(status)) status = Call("HEAD", key, "").status();
  if (status.ok()) upload_query_.clear();
  return status;
}

void MultipartStore::AbortUpload(const std::string& key) {
  if (!upload_query_.empty()) Call("DELETE", key, std::exchange(upload_query_, "")).IgnoreError();
}

absl::StatusOr<ListingPage> MultipartStore::ListPage(const std::string& prefix,
                                                     const std::string& token) {
  std::map<std::string, std::string> query = {{"list-type", "2"}, {"prefix", prefix}};
  if (!token.empty()) query["continuation-token"] = token;
  ASSIGN_OR_RETURN(const HttpClientResponse answer, Call("GET", "", FormOf(query)));
  return ReadS3Listing(answer.body);
}

}  // namespace drover::agent
