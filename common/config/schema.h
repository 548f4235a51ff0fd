#pragma once

#include <absl/strings/string_view.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/config/diagnostics.h"
#include "common/config/yaml.h"

namespace drover {

// A node being read, with the keys that led to it, so that a message can name both.
class Cursor {
 public:
  // A lenient cursor accepts "5432" as a number and 1234 as a string. A strict one refuses both, as
  // a JSON schema does.
  Cursor(const Node& root, Diagnostics& diagnostics, bool lenient)
      : node_(&root), diagnostics_(&diagnostics), lenient_(lenient) {}

  // Returns a map's entry. If the key is missing, the result is not found(), and its messages point
  // at the map.
  Cursor operator[](absl::string_view key) const;
  // The items of a list, or the entries of a map.
  std::vector<Cursor> Children() const;

  const Node& node() const { return *node_; }
  // False for a key that is missing or null.
  bool present() const { return found_ && node_->kind != Node::Kind::kNull; }
  bool found() const { return found_; }
  bool lenient() const { return lenient_; }
  size_t error_count() const { return diagnostics_->error_count(); }

  void Error(absl::string_view message) const { diagnostics_->Error(node_->at, path_, message); }
  void Warn(absl::string_view message) const { diagnostics_->Warn(node_->at, path_, message); }

 private:
  Cursor Descend(const Node* child, absl::string_view step) const;

  const Node* node_;
  Diagnostics* diagnostics_;
  bool lenient_;
  bool found_ = true;
  std::string path_;
};

// Declares what a value may be. Reading, defaults, variables, flags and redaction all follow
// from the declaration. Schemas are values: every modifier returns a changed copy.
class Schema {
 public:
  struct Field;
  using Reader = std::function<Json(const Cursor&)>;
  // Runs on a value that has no other error. It may report errors through the cursor, and may
  // rewrite the value.
  using Rule = std::function<void(Json&, const Cursor&)>;

  static Schema String();
  static Schema Integer();
  static Schema Number();
  static Schema Boolean();
  static Schema Enum(const std::vector<std::string>& words);
  // A duration such as "90s" or "2m30s". The value stays a string.
  static Schema Duration();
  // A number of bytes, or a string such as "4GiB". The value becomes an integer.
  static Schema Size();
  static Schema Any();
  static Schema ListOf(const Schema& item);
  static Schema MapOf(const Schema& value);
  static Schema Object(std::vector<Field> fields);
  // One of several objects, chosen by the value of `key`, which may be absent if `fallback` is
  // not empty.
  static Schema Tagged(const std::string& key, std::vector<Field> cases,
                       const std::string& fallback = "");
  // Reads a node of the given `kind` with `collection`, and any other node with `other`.
  static Schema Either(Node::Kind kind, const Schema& collection, const Schema& other);
  static Schema Custom(Reader reader);

  Schema Min(double min) const;
  Schema Max(double max) const;
  Schema Above(double bound) const;
  // An object's default of {} brings in the defaults of its fields.
  Schema Default(Json value) const;
  Schema Required() const;
  Schema Secret() const;
  Schema Help(std::string text) const;
  // An older name for the same key. It works, with a warning.
  Schema RenamedFrom(std::string name) const;
  // Setting the key to anything but its default draws this warning, or this error.
  Schema Warn(const std::string& message) const;
  Schema Refuse(const std::string& message) const;
  Schema Check(Rule rule) const;
  // Returns this object's schema with more fields. Only for an object.
  Schema With(const std::vector<Field>& more) const;

  // Returns the value with its defaults filled in, and without its null entries. A part that had an
  // error is left out, so only a result without errors is complete.
  Json Read(const Cursor& cursor) const;

  // Replaces the secrets in a value from Read. Inside an Any, secrets are recognized by the names
  // of their keys.
  void Redact(Json& value) const;

  // A key below which there are no further declared keys.
  struct Leaf {
    std::vector<std::string> path;
    std::string help;
    // Whether the value is a list or a map, which a variable or a flag gives as YAML.
    bool structured;
  };
  std::vector<Leaf> Leaves() const;

  // A key that has a description. "[]" in its path stands for any item of a list.
  struct Entry {
    std::string path;
    std::string help;
    Json default_value;
    bool secret;
  };
  std::vector<Entry> Entries() const;

 private:
  explicit Schema(Reader reader, bool structured = false);

  template <typename Change>
  Schema Changed(Change change) const;
  Json ReadObject(const Cursor& cursor) const;
  Json ReadTagged(const Cursor& cursor) const;
  Json DefaultValue(const Cursor& cursor) const;

  Reader reader_;  // Empty for an object or a tagged union.
  bool structured_;
  std::vector<Field> fields_;  // An object's fields, or a tagged union's cases.
  std::string tag_;
  std::string fallback_tag_;
  std::shared_ptr<const Schema> element_;
  std::vector<Rule> rules_;
  Json default_;
  bool required_ = false;
  bool secret_ = false;
  bool undeclared_ = false;
  std::string help_;
  std::string former_name_;
};

struct Schema::Field {
  std::string name;
  Schema schema;
};

// The text that replaces a redacted secret.
inline constexpr char kHidden[] = "********";

}  // namespace drover
