#include "agent/storage/object_listing.h"

#include <absl/functional/function_ref.h>
#include <boost/property_tree/ptree.hpp>
#include <boost/property_tree/xml_parser.hpp>

#include <sstream>

#include "common/net/http_client.h"

namespace drover::agent {
namespace {

using Xml = boost::property_tree::ptree;

absl::StatusOr<ListingPage> ReadListing(const std::string& xml, const char* root,
                                        absl::FunctionRef<ListingPage(const Xml&)> read) {
  try {
    std::istringstream stream(xml);
    Xml document;
    boost::property_tree::read_xml(stream, document);
    return read(document.get_child(root));
  } catch (const boost::property_tree::ptree_error&) {
    return absl::FailedPreconditionError("the bucket's server sent a listing that is malformed");
  }
}

}  // namespace

absl::StatusOr<ListingPage> ReadS3Listing(const std::string& xml) {
  return ReadListing(xml, "ListBucketResult", [](const Xml& result) {
    ListingPage page;
    for (const auto& [tag, item] : result) {
      if (tag == "Contents")
        page.objects.push_back({item.get<std::string>("Key"), item.get<int64_t>("Size")});
    }
    if (result.get("IsTruncated", false))
      page.next = result.get<std::string>("NextContinuationToken");
    return page;
  });
}

absl::StatusOr<ListingPage> ReadAzureListing(const std::string& xml) {
  return ReadListing(xml, "EnumerationResults", [](const Xml& result) {
    ListingPage page = {.next = result.get("NextMarker", "")};
    for (const auto& [tag, item] : result.get_child("Blobs")) {
      if (tag != "Blob") continue;
      std::string key = item.get<std::string>("Name");
      if (item.get("Name.<xmlattr>.Encoded", false)) key = UrlUnescape(key);
      if (item.get("Properties.ResourceType", "") == "directory") key += '/';
      page.objects.push_back({key, item.get<int64_t>("Properties.Content-Length")});
    }
    return page;
  });
}

}  // namespace drover::agent
