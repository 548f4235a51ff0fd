#include "common/model/pod.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "common/os/supervisor_protocol.h"

namespace drover {

std::string Expand(const std::string& text, const Environment& known, size_t limit) {
  std::string result;
  const size_t last_close = text.rfind(')');
  for (size_t at = 0; at < text.size() && result.size() <= limit; ++at) {
    if (text[at] == '$' && text[at + 1] == '(' && last_close != std::string::npos &&
        last_close > at) {
      const size_t close = text.find(')', at);
      const auto found = known.find(text.substr(at + 2, close - at - 2));
      result += found != known.end() ? found->second : text.substr(at, close - at + 1);
      at = close;
    } else {
      result += text[at];
      if (text[at] == '$' && text[at + 1] == '$') ++at;
    }
  }
  return result;
}

std::string Verbatim(const std::string& text) { return absl::StrReplaceAll(text, {{"$", "$$"}}); }

std::vector<v1::Source> SourcesOf(const v1::JobSpec& spec) {
  std::vector<v1::Source> sources;
  for (const v1::Role& role : spec.roles()) {
    if (!role.has_pod()) continue;
    for (const v1::Container* container : ContainersOf(role)) {
      for (const v1::Variable& variable : container->variables()) {
        if (variable.has_source()) sources.push_back(variable.source());
      }
    }
    for (const v1::Volume& volume : role.pod().volumes()) {
      if (volume.has_claim()) sources.emplace_back().set_object(volume.claim());
      for (const v1::File& file : volume.files().files()) {
        if (file.has_source()) sources.push_back(file.source());
      }
    }
    for (const std::string& secret : role.pod().pull_secrets()) {
      sources.emplace_back().set_object(secret);
      sources.back().set_optional(true);
    }
  }
  return sources;
}

std::optional<v1::UnixUser> UserOf(const v1::Container& container) {
  if (!container.has_user() && !container.has_run_as_user()) return std::nullopt;
  v1::UnixUser user = container.user();
  if (container.has_run_as_user()) user.set_uid(container.run_as_user());
  if (container.has_run_as_group()) user.set_gid(container.run_as_group());
  return user;
}

bool HasImage(const v1::Container& container) {
  return !container.image().empty() ||
         std::any_of(container.variants().begin(), container.variants().end(),
                     [](const auto& variant) { return !variant.second.image().empty(); });
}

fs::path WorkFolderOf(const v1::Container& container) {
  return container.work_dir().empty()
             ? fs::path(supervisor::kContainerFolder) / supervisor::kWorkFolder
             : fs::path(container.work_dir());
}

std::set<std::string> HostPortsOf(const v1::Role& role) {
  std::set<std::string> ports(role.host_ports().begin(), role.host_ports().end());
  for (const v1::PublishedPort& port : role.pod().ports()) {
    if (port.host_port() != 0)
      ports.insert(absl::StrFormat("%d/%s", port.host_port(),
                                   port.protocol().empty() ? "tcp" : port.protocol()));
  }
  return ports;
}

uint32_t AddressOfRank(const v1::TaskNetwork& network, int rank) {
  return network.first_address() + rank;
}

std::string DottedQuad(uint32_t address) {
  return absl::StrFormat("%d.%d.%d.%d", address >> 24, address >> 16 & 255, address >> 8 & 255,
                         address & 255);
}

std::string InputVariable(const std::string& name) {
  return "DROVER_INPUT_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}}));
}

}  // namespace drover
