#include "agent/storage/multipart.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <string>

#include "common/base/status.h"

namespace drover::agent {

absl::Status MultipartObject::PutPart(int number, absl::string_view bytes) {
  if (upload_query_.empty()) {
    ASSIGN_OR_RETURN(const HttpClientResponse created, Call("POST", "uploads="));
    std::string id;
    if (!RE2::PartialMatch(created.body, "<UploadId>([^<]+)<", &id))
      return absl::FailedPreconditionError("the bucket's server began no upload");
    upload_query_ = "uploadId=" + UrlEscape(id);
  }
  ASSIGN_OR_RETURN(HttpClientResponse answer,
                   Call("PUT", absl::StrCat("partNumber=", number, "&", upload_query_), bytes));
  absl::StrAppend(&parts_xml_, "<Part><PartNumber>", number, "</PartNumber><ETag>",
                  answer.headers["etag"], "</ETag></Part>");
  return absl::OkStatus();
}

absl::Status MultipartObject::Complete(int /*parts*/) {
  const absl::Status status =
      Call("POST", upload_query_,
           "<CompleteMultipartUpload>" + parts_xml_ + "</CompleteMultipartUpload>")
          .status();
  // An earlier try may have worked without its answer arriving.
  return absl::IsNotFound(status) ? Call("HEAD", "").status() : status;
}

void MultipartObject::AbortUpload() {
  if (!upload_query_.empty()) Call("DELETE", upload_query_).IgnoreError();
}

}  // namespace drover::agent
