#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/os/file.h"
#include "drover/v1/job.pb.h"

// What the master and the agent agree on about pods.
namespace drover {

using Environment = std::map<std::string, std::string>;

// Replaces $(NAME) where NAME is known, and $$ by $, as Kubernetes does. It stops once the result
// is longer than `limit`.
std::string Expand(const std::string& text, const Environment& known, size_t limit);
// Escapes `text` so that Expand returns it unchanged.
std::string Verbatim(const std::string& text);

// Returns the container's Unix user, or nullopt if that is left to the image or the agent.
std::optional<v1::UnixUser> UserOf(const v1::Container& container);

// Whether the container has an image, either its own or in a variant for some kind of slot.
bool HasImage(const v1::Container& container);

// Returns the working directory, as a path inside the container.
fs::path WorkFolderOf(const v1::Container& container);

// Returns the host ports that each of the role's tasks holds on its agent, such as "6006/tcp".
std::set<std::string> HostPortsOf(const v1::Role& role);

uint32_t AddressOfRank(const v1::TaskNetwork& network, int rank);
std::string DottedQuad(uint32_t address);

// Returns the objects that the spec's variables and files take their values from. Claims and pull
// secrets are listed as sources too.
std::vector<v1::Source> SourcesOf(const v1::JobSpec& spec);

// Returns the containers of a role or a Start: the main container, and then the pod's others.
template <typename Holder>
std::vector<v1::Container*> ContainersOf(Holder& holder) {
  std::vector<v1::Container*> all = {holder.mutable_container()};
  if (!holder.has_pod()) return all;
  for (v1::Container& other : *holder.mutable_pod()->mutable_containers()) all.push_back(&other);
  return all;
}
template <typename Holder>
std::vector<const v1::Container*> ContainersOf(const Holder& holder) {
  std::vector<const v1::Container*> all = {&holder.container()};
  for (const v1::Container& other : holder.pod().containers()) all.push_back(&other);
  return all;
}

// Returns the variable that holds the path of the input with this name.
std::string InputVariable(const std::string& name);

}  // namespace drover
