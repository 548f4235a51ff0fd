#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "master/backends/kubernetes/client.h"

namespace drover::kubernetes {

// An object's key is its name, after its namespace and a slash if it has one.
std::string KeyOf(const Json& object);
// Returns the name in a key.
inline std::string NameOf(const std::string& key) { return key.substr(key.find('/') + 1); }

struct InformerHandlers {
  // Called for a new or changed object. The same state may be delivered twice.
  std::function<void(const Json& object)> changed;
  std::function<void(const std::string& key)> gone;
  // Called with OK once every existing object has been delivered, or with why the watch stopped.
  std::function<void(const absl::Status&)> on_status;
};

// Lists and then watches all objects of a kind, such as "pods", for ever.
[[noreturn]] void RunInformer(Client& client, const std::string& kind,
                              const InformerHandlers& handlers);

}  // namespace drover::kubernetes
