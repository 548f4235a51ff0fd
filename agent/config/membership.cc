#include "agent/config/membership.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <string>

#include "common/base/status.h"

namespace drover::agent {
namespace {

constexpr char kMembershipFile[] = "membership.json";

}  // namespace

absl::StatusOr<std::optional<Membership>> ReadMembership(const fs::path& state_dir) {
  const fs::path path = state_dir / kMembershipFile;
  if (!Exists(path)) return std::nullopt;
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  try {
    const Json file = Json::parse(text);
    return Membership{.route = {.addresses = file.at("masters"),
                                .tls = true,
                                .authority = file.at("authority"),
                                .identity = {file.at("certificate"), file.at("key")}},
                      .pool = file.at("pool")};
  } catch (const Json::exception&) {
    return Invalid(path.native(), " is damaged; remove it, and join again");
  }
}

absl::Status WriteMembership(const fs::path& state_dir, const Membership& membership) {
  RETURN_IF_ERROR(CreateFolders(state_dir.parent_path()));
  mkdir(state_dir.c_str(), 0711);
  const Route& route = membership.route;
  const Json file = {{"masters", route.addresses},
                     {"authority", route.authority},
                     {"pool", membership.pool},
                     {"certificate", route.identity.certificate},
                     {"key", route.identity.key}};
  return ReplaceFile(state_dir / kMembershipFile, file.dump(2));
}

absl::StatusOr<Route> RouteOf(const AgentConfig& config) {
  ASSIGN_OR_RETURN(const std::optional<Membership> membership, ReadMembership(config.state_dir));
  Route route = config.route;
  if (membership) {
    route.tls = true;
    if (route.addresses.empty()) route.addresses = membership->route.addresses;
    if (route.authority.empty()) route.authority = membership->route.authority;
    if (route.identity.key.empty()) route.identity = membership->route.identity;
  }
  if (route.addresses.empty()) route.addresses = SplitAddresses("127.0.0.1", config.master_port);
  if (!route.tls && !config.allow_plain_text && !std::ranges::all_of(route.addresses, IsLoopback))
    return Invalid(
        "master_host: is another machine, so set security.tls.enabled or, on a network that you "
        "trust, security.allow_plain_text");
  if (IsLoopback(config.address) && !std::ranges::all_of(route.addresses, IsLoopback))
    return Invalid("address: other nodes cannot reach this one at ", config.address,
                   "; give another, or leave it out");
  return route;
}

}  // namespace drover::agent
