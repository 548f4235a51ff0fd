#pragma once

#include <absl/functional/function_ref.h>
#include <google/protobuf/timestamp.pb.h>

#include <memory>
#include <string>
#include <vector>

#include "common/config/yaml.h"
#include "master/store/database.h"

namespace drover::importer {

// Determined's database, as it was when it was opened. The server refuses any write through it.
class Source {
 public:
  // Fails unless the schema is that of Determined 0.38.
  static absl::StatusOr<Source> Open(const std::string& url);

  const std::string& cluster_id() const { return cluster_id_; }

  absl::StatusOr<store::Rows> Query(const std::string& sql, const store::Params& params = {});
  // Returns each row as an object with the columns' names. A null column is left out.
  absl::StatusOr<std::vector<Json>> Objects(const std::string& sql,
                                            const store::Params& params = {});

  // These two are for results of any size, of which they hold only a part at a time.
  absl::Status ForEachRow(const std::string& sql, const store::Params& params,
                          absl::FunctionRef<absl::Status(const store::Row&)> visit);
  absl::Status ForEachObject(const std::string& sql, const store::Params& params,
                             absl::FunctionRef<absl::Status(const Json&)> visit);

 private:
  explicit Source(std::unique_ptr<store::Connection> connection)
      : connection_(std::move(connection)) {}

  absl::Status CheckVersion();

  std::unique_ptr<store::Connection> connection_;
  std::string cluster_id_;
};

// Converts an object's timestamptz. Anything else, such as a missing one, gives the epoch.
google::protobuf::Timestamp TimeIn(const Json& object, const char* column);

// Determined stores a key that is not set as null. This removes those, in nested objects too.
Json WithoutNulls(Json value);

}  // namespace drover::importer
