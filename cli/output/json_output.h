#pragma once

#include <google/protobuf/message.h>
#include <nlohmann/json.hpp>

namespace drover::cli {

// Converts a message for `-o json`, with its field names as keys. Unlike protobuf's own JSON it
// suits scripts: integers are numbers, an enum's value is a word such as "running", a field named
// *_json is inlined, what is not set is null, and jobs and experiments have their `ref`.
nlohmann::ordered_json ToJson(const google::protobuf::Message& message);

void PrintJson(const nlohmann::ordered_json& value);

// Prints one array, element by element, so that a long list is never held in memory.
class JsonArrayPrinter {
 public:
  void Add(const nlohmann::ordered_json& value);
  void Finish() const;

 private:
  bool empty_ = true;
};

}  // namespace drover::cli
