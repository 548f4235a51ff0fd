#pragma once

#include <string>

#include "agent/storage/object_store.h"

namespace drover::agent {

// S3's way to upload in parts, which Google's XML API shares.
class MultipartObject : public StoredObject {
 private:
  absl::Status PutPart(int number, absl::string_view bytes) override;
  absl::Status Complete(int parts) override;
  void AbortUpload() override;

  // "uploadId=...", once the upload has begun.
  std::string upload_query_;
  std::string parts_xml_;
};

}  // namespace drover::agent
