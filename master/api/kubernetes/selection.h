#pragma once

#include "master/api/kubernetes/exchange.h"

namespace drover::kubernetes_api {

// Which of a resource's items a request asks for, and in what form.
class Selection {
 public:
  static absl::StatusOr<Selection> Of(const Exchange& x);

  bool Matches(const Item& item) const;
  // Whether an item that does not match may have done so before it last changed.
  bool MayHaveMatched(const Item& item) const;
  // Returns the named objects whose items may match.
  v1::ObjectFilter Filter() const;
  // Returns the one value that a field must have, or "".
  std::string Required(const std::string& field) const { return fields_.Required(field); }

  bool as_table() const { return as_table_; }
  // These two return JSON: a Table if the client has asked for one, or else the objects.
  std::string Format(const ItemPtr& item) const;
  std::string FormatList(const Items& items, const Json& metadata) const;

 private:
  explicit Selection(const Exchange& x);

  std::string RowOf(const Item& item) const;

  const Resource* resource_;
  std::string api_version_;
  std::string name_space_;
  std::string name_;
  Selector labels_;
  Selector fields_;
  bool as_table_;
  // What each row of a table carries: "None", "Object", or else its metadata.
  std::string include_;
};

// The annotation of a queue whose weight had to be rounded.
inline constexpr char kExactWeight[] = "drover/weight";

// Whether the resource's items come from named objects, which have versions.
inline bool HasVersions(const Resource& resource) { return resource.source <= Resource::kEvents; }

// Returns the version of a list of a resource without versions. Defined in reading.cc.
std::string VersionOfAll(const Items& items);

// These two are defined in cluster.cc. The first returns all items of a resource without versions.
absl::StatusOr<Items> ListUnversioned(Exchange& x);
// Returns the objects that every cluster has, until one of the same name is applied.
const Items& BuiltInItems(const Resource& resource);

}  // namespace drover::kubernetes_api
