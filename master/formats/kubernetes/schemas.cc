#include "master/formats/kubernetes/schemas.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/string_view.h>
#include <absl/time/time.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/model/object_key.h"

namespace drover::formats::kubernetes {
namespace {

Schema ReportUnlessDefault(const Json& default_value, bool refuse, const std::string& message) {
  return Schema::Any().Check([=](Json& value, const Cursor& cursor) {
    if (value != default_value && !value.empty() && value != "")
      refuse ? cursor.Error(message) : cursor.Warn(message);
    value = nullptr;
  });
}

Schema StringWhere(bool (*is_valid)(absl::string_view), const char* expected) {
  return Schema::String().Check([=](Json& value, const Cursor& cursor) {
    if (!is_valid(value.get<std::string>()))
      cursor.Error(absl::StrCat(Quote(cursor.node().text), " must be ", expected));
  });
}

Json ReadQuantity(const Cursor& cursor) {
  if (const std::optional<double> number = ParseQuantity(cursor.node().text)) return *number;
  cursor.Error(Quote(cursor.node().text) + " is not a quantity such as 2, 500m or 4Gi, up to 1Pi");
  return nullptr;
}

}  // namespace

Schema Ignored(const std::string& why, const Json& default_value) {
  return ReportUnlessDefault(default_value, false,
                             why.empty() ? "has no effect" : "has no effect: " + why);
}
Schema Unsupported(const Json& default_value) {
  return ReportUnlessDefault(
      default_value, true,
      "is not supported, and ignoring it would change the result or weaken security");
}

Schema BoundedInteger(double min, double max) { return Schema::Integer().Min(min).Max(max); }
Schema Replicas() { return BoundedInteger(0, limits::kPodsPerJob); }
Schema Strings() { return Schema::ListOf(Schema::String()); }
Schema StringMap() {
  // To Kubernetes, a value that is left out is the empty string.
  return Schema::MapOf(Schema::Custom([](const Cursor& cursor) {
    return cursor.present() ? Schema::String().Read(cursor) : Json("");
  }));
}
Schema Quantity() { return Schema::Custom(ReadQuantity); }
Schema DnsLabel() {
  return StringWhere(IsDnsLabel, "up to 63 lower-case letters, digits and inner hyphens");
}
Schema DnsName() {
  return StringWhere(IsDnsName, "up to 253 lower-case letters, digits, inner hyphens and dots");
}
Schema AbsolutePath() {
  return StringWhere([](absl::string_view path) { return !path.empty() && path[0] == '/'; },
                     "an absolute path");
}

Schema Metadata() {
  std::vector<Schema::Field> fields = {{"name", DnsName()},
                                       {"generateName", Schema::String()},
                                       {"namespace", DnsLabel()},
                                       {"labels", StringMap()},
                                       {"annotations", StringMap()}};
  for (const char* key : {"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink",
                          "managedFields", "ownerReferences", "finalizers"})
    fields.push_back({key, Ignored("it belongs to a Kubernetes server")});
  return Schema::Object(std::move(fields)).Default(Json::object());
}

Schema NameReference() { return Schema::Object({{"name", DnsName().Required()}}); }

Schema UniqueList(const Schema& item, const std::string& key) {
  return Schema::ListOf(item).Check([key](Json& items, const Cursor& cursor) {
    std::set<std::string> seen;
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].contains(key) && !seen.insert(items[i][key]).second)
        cursor.Children()[i][key].Error(
            absl::StrCat("duplicated ", key, " ", Quote(items[i][key].get<std::string>())));
    }
  });
}

Schema::Rule OneOf(const std::vector<std::string>& keys, bool optional) {
  return [=](Json& object, const Cursor& cursor) {
    const auto present =
        std::ranges::count_if(keys, [&](const std::string& key) { return object.contains(key); });
    if (present > 1 || (present == 0 && !optional))
      cursor.Error("must have one of " + absl::StrJoin(keys, ", "));
  };
}

Schema ClaimSpec() {
  const Schema amounts = Schema::Object(
      {{"storage", Quantity().Warn("is not enforced: a claim is a folder on shared storage")}});
  return Schema::Object(
      {{"accessModes", Schema::ListOf(Schema::Enum({"ReadWriteOnce", "ReadOnlyMany",
                                                    "ReadWriteMany", "ReadWriteOncePod"}))},
       {"resources", Schema::Object({{"requests", amounts}, {"limits", amounts}})},
       {"storageClassName", Ignored("every claim is a folder under volume_root")},
       {"volumeAttributesClassName", Ignored()},
       {"volumeMode", Unsupported("Filesystem")},
       {"volumeName", Unsupported()},
       {"selector", Unsupported()},
       {"dataSource", Unsupported()},
       {"dataSourceRef", Unsupported()}});
}

const Json& At(const Json& object, const std::string& key) {
  static const Json kNothing = Json::object();
  const auto found = object.find(key);
  return found == object.end() ? kNothing : *found;
}

google::protobuf::Duration SecondsOf(const Json& seconds) {
  return ToProto(absl::Seconds(seconds.get<int64_t>()));
}

}  // namespace drover::formats::kubernetes
