#include "agent/network/addresses.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <re2/re2.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "common/base/owned.h"
#include "common/net/route.h"
#include "common/os/file.h"

namespace drover::agent {
namespace {

struct Interface {
  std::string name;
  std::string address;
};

std::string FormatAddress(const sockaddr& address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(&address, sizeof(sockaddr_storage), text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  return text.data();
}

// Returns the interfaces that are up, once for each address that is not link-local. IPv4 comes
// first.
std::vector<Interface> ListInterfaces() {
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const auto owner = Own(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family ||
          (entry->ifa_flags & IFF_UP) == 0)
        continue;
      const std::string address = FormatAddress(*entry->ifa_addr);
      if (!address.starts_with("fe80:") && !address.starts_with("169.254."))
        interfaces.push_back({entry->ifa_name, address});
    }
  }
  return interfaces;
}

// Connecting a UDP socket only finds the route. IPv4 is preferred, since pods' networks need it.
std::string SourceTowards(const std::string& host) {
  const addrinfo hints = {.ai_socktype = SOCK_DGRAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), "9", &hints, &first) != 0) return "";
  const auto owner = Own(first, freeaddrinfo);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
      if (entry->ai_family != family) continue;
      const Fd probe(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
      sockaddr_storage source{};
      socklen_t size = sizeof source;
      if (connect(probe.get(), entry->ai_addr, entry->ai_addrlen) == 0 &&
          getsockname(probe.get(), reinterpret_cast<sockaddr*>(&source), &size) == 0)
        return FormatAddress(reinterpret_cast<const sockaddr&>(source));
    }
  }
  return "";
}

}  // namespace

std::string OwnAddress(const std::vector<std::string>& masters) {
  static const RE2 kHost(R"(\[?(.*?)\]?:\d+)");
  std::vector<std::string> hosts(masters.size());
  for (size_t i = 0; i < masters.size(); ++i) RE2::FullMatch(masters[i], kHost, &hosts[i]);
  // This address is reserved for documentation, so it takes the default route.
  hosts.emplace_back("203.0.113.1");
  for (const std::string& host : hosts) {
    if (std::string source = SourceTowards(host); !source.empty() && !IsLoopback(source))
      return source;
  }
  static const RE2 kInternal("(docker|br-|virbr|veth|cni|flannel).*");
  for (const Interface& interface : ListInterfaces()) {
    if (!IsLoopback(interface.address) && !RE2::FullMatch(interface.name, kInternal))
      return interface.address;
  }
  return "127.0.0.1";
}

std::string InterfaceTowards(const std::string& host) {
  const std::string source = SourceTowards(host);
  for (const Interface& interface : ListInterfaces()) {
    if (interface.address == source) return interface.name;
  }
  return "";
}

std::vector<std::string> SelectInterfaces(const std::string& filter) {
  absl::string_view rest = filter;
  const bool excludes = absl::ConsumePrefix(&rest, "^");
  const bool exact = absl::ConsumePrefix(&rest, "=");
  const std::vector<std::string> patterns = absl::StrSplit(rest, ',', absl::SkipEmpty());
  std::vector<std::string> names;
  for (const Interface& interface : ListInterfaces()) {
    const bool matches = std::ranges::any_of(patterns, [&](const std::string& pattern) {
      return exact ? interface.name == pattern : interface.name.starts_with(pattern);
    });
    if (matches != excludes && std::ranges::count(names, interface.name) == 0)
      names.push_back(interface.name);
  }
  return names;
}

}  // namespace drover::agent
