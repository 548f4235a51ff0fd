#pragma once

#include <string>

#include "agent/storage/object_store.h"

namespace drover::agent {

// S3's way to upload in parts and to list, which Google's XML API shares.
class MultipartStore : public ObjectStore {
 private:
  absl::Status PutPart(const std::string& key, int number, absl::string_view bytes) override;
  absl::Status Complete(const std::string& key, int parts) override;
  void AbortUpload(const std::string& key) override;
  absl::StatusOr<ListingPage> ListPage(const std::string& prefix,
                                       const std::string& token) override;

  // "uploadId=...", while an upload is under way.
  std::string upload_query_;
  std::string parts_xml_;
};

}  // namespace drover::agent
