#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

// Reads buckets' answers to a request for a listing.
namespace drover::agent {

struct ListedObject {
  std::string key;
  int64_t size = 0;
};

struct ListingPage {
  std::vector<ListedObject> objects;
  // What asks for the next page. Empty after the last one.
  std::string next;
};

// For ListObjectsV2, which Google's XML API shares.
absl::StatusOr<ListingPage> ReadS3Listing(const std::string& xml);
// For List Blobs. The key of a folder in a hierarchical namespace gets a slash at its end.
absl::StatusOr<ListingPage> ReadAzureListing(const std::string& xml);

}  // namespace drover::agent
