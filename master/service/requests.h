// Helpers for request fields that several services share.
#pragma once

#include <absl/strings/str_cat.h>

#include "master/store/history.h"

namespace drover::service {

absl::StatusOr<int> PageSize(const v1::Page& page);
absl::StatusOr<store::PageRange> PageRangeOf(const v1::Page& page, bool descending = false);
absl::Status BadPageToken();

// Moves records into a response, and returns the token for the next page.
template <typename Record>
std::string FillPage(std::vector<Record> records, const store::PageRange& range,
                     google::protobuf::RepeatedPtrField<Record>& into) {
  std::string token = std::ssize(records) == range.limit ? absl::StrCat(records.back().id()) : "";
  for (Record& record : records) *into.Add() = std::move(record);
  return token;
}

// Checks the length of a name or a description.
absl::Status CheckDescription(const std::string& text);

// Checks the names of a Unix user and group. Either may be empty.
absl::Status CheckUnixNames(const std::string& user, const std::string& group);

}  // namespace drover::service
