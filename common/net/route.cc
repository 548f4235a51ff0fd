#include "common/net/route.h"

#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include "common/base/text.h"

namespace drover {

std::vector<std::string> SplitAddresses(const std::string& text, int default_port) {
  static const RE2 kWithPort(R"(([^:]*|\[.*\]):\d+)");
  std::vector<std::string> addresses =
      absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
  for (std::string& address : addresses) {
    if (!RE2::FullMatch(address, kWithPort)) address = HostAndPort(address, default_port);
  }
  return addresses;
}

bool IsLoopback(const std::string& address) {
  static const RE2 kLoopback(R"(::1|(localhost|127(\.\d+){3}|\[::1\])(:\d+)?)");
  return RE2::FullMatch(address, kLoopback);
}

absl::StatusOr<std::string> FindAuthority(const Route& route, const std::string& fingerprint) {
  absl::StatusOr<std::string> found = absl::UnavailableError("there is no address");
  for (const std::string& address : route.addresses) {
    if (absl::IsUnavailable(found.status())) found = pki::FetchAuthority(address, fingerprint);
  }
  return found;
}

}  // namespace drover
