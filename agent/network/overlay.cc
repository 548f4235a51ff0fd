#include "agent/network/overlay.h"

#include <absl/strings/str_cat.h>
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "agent/network/netlink.h"
#include "agent/network/source_nat.h"
#include "common/base/owned.h"
#include "common/base/status.h"
#include "common/model/pod.h"

namespace drover::agent {
namespace {

// The VXLAN link's name. Programs expect eth0 to have both the pod's address and the route to its
// peers.
constexpr char kVxlanLink[] = "eth0";
// The VXLAN link's name until Docker's link has been renamed from eth0.
constexpr char kTemporaryVxlanLink[] = "peers0";
constexpr char kUplink[] = "uplink0";
constexpr int kReplace = NLM_F_CREATE | NLM_F_REPLACE | NLM_F_ACK;
constexpr int kVxlanOverhead = 50;
constexpr int kMaxMtu = 9000;
constexpr uint32_t kLoopbackBroadcast = 0x7fffffff;

// Each attempt has its own VXLAN identifier, so no packet reaches an attempt that has been
// replaced.
uint32_t VniOf(int64_t attempt) { return 1 + attempt % 0xffffff; }

std::array<uint8_t, 6> MacOf(int rank) {
  return {0x02, 0xd0, 0, 0, static_cast<uint8_t>(rank >> 8), static_cast<uint8_t>(rank)};
}

// Returns the index of the VXLAN link in the calling thread's namespace, or zero. The link is found
// by its MAC address, since its name changes.
int FindVxlanLink() {
  ifaddrs* first = nullptr;
  getifaddrs(&first);
  const auto owner = Own(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const auto* link = reinterpret_cast<const sockaddr_ll*>(entry->ifa_addr);
    if (link != nullptr && link->sll_family == AF_PACKET &&
        memcmp(link->sll_addr, MacOf(0).data(), 4) == 0)
      return link->sll_ifindex;
  }
  return 0;
}

in_addr AddressOf(const v1::Surroundings& pod_environment, int rank) {
  return {htonl(AddressOfRank(pod_environment.network(), rank))};
}

// Resolves the `host` of each peer that has one.
absl::StatusOr<std::map<std::string, in_addr>> ResolveAgents(
    const v1::Surroundings& pod_environment) {
  std::map<std::string, in_addr> agents;
  for (const v1::Peer& peer : pod_environment.peers()) {
    if (peer.host().empty() || agents.contains(peer.host())) continue;
    const addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(peer.host().c_str(), nullptr, &hints, &found) != 0)
      return Invalid("the agent at ", peer.host(),
                     " has no IPv4 address; set `address` in its settings");
    agents[peer.host()] = reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr;
    freeaddrinfo(found);
  }
  return agents;
}

// Where packets for each agent's pods are sent, and how large they may be.
struct Underlay {
  std::map<std::string, in_addr> destinations;
  int mtu = kMaxMtu;
};

// Connecting a UDP socket sends nothing, and finds the route.
Underlay FindUnderlay(std::map<std::string, in_addr> agents) {
  Underlay underlay = {std::move(agents)};
  for (auto& [host, address] : underlay.destinations) {
    const Fd probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_in end = {.sin_family = AF_INET, .sin_port = htons(1), .sin_addr = address};
    socklen_t size = sizeof end;
    if (connect(probe.get(), reinterpret_cast<sockaddr*>(&end), size) != 0) continue;
    getsockname(probe.get(), reinterpret_cast<sockaddr*>(&end), &size);
    int mtu = underlay.mtu;
    size = sizeof mtu;
    getsockopt(probe.get(), IPPROTO_IP, IP_MTU, &mtu, &size);
    underlay.mtu = std::min(underlay.mtu, mtu);
    // For a local address, Linux hands a packet from one VXLAN link to the other with the sender's
    // route still attached, and the receiver drops it. It takes no such short cut for a broadcast.
    if (end.sin_addr.s_addr == address.s_addr || ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET)
      address.s_addr = htonl(kLoopbackBroadcast);
  }
  return underlay;
}

// The link is created from the agent's namespace, where its UDP socket stays, directly into the
// pod's namespace.
absl::Status CreateVxlanLink(const Fd& network, const v1::Surroundings& pod_environment, int rank) {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
  netlink.Begin(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK, ifinfomsg{});
  netlink.PutText(IFLA_IFNAME, kTemporaryVxlanLink);
  netlink.Put(IFLA_NET_NS_FD, network.get());
  netlink.Put(IFLA_ADDRESS, MacOf(rank));
  netlink.Nest(IFLA_LINKINFO, [&] {
    netlink.PutText(IFLA_INFO_KIND, "vxlan");
    netlink.Nest(IFLA_INFO_DATA, [&] {
      netlink.Put(IFLA_VXLAN_ID, VniOf(pod_environment.attempt_id()));
      netlink.Put(IFLA_VXLAN_PORT, htons(pod_environment.network().vxlan_port()));
      netlink.Put(IFLA_VXLAN_LEARNING, uint8_t{0});
    });
  });
  const absl::Status created = netlink.Send("create a VXLAN link");
  return absl::IsAlreadyExists(created)
             ? absl::AbortedError("its VXLAN identifier is in use on the node")
             : created;
}

void BeginAddress(Netlink& netlink, int type, int flags, uint32_t link, in_addr address,
                  int prefix_length) {
  netlink.Begin(type, flags,
                ifaddrmsg{.ifa_family = AF_INET,
                          .ifa_prefixlen = static_cast<uint8_t>(prefix_length),
                          .ifa_index = link});
  netlink.Put(IFA_LOCAL, address);
}

void BeginRoute(Netlink& netlink, rtmsg route, in_addr destination, uint32_t link) {
  route.rtm_family = AF_INET;
  route.rtm_protocol = RTPROT_STATIC;
  netlink.Begin(RTM_NEWROUTE, kReplace, route);
  netlink.Put(RTA_DST, destination);
  netlink.Put(RTA_OIF, link);
}

// Programs announce whatever address they find on an interface, so Docker's address, which other
// nodes cannot reach, is removed from its link. Source NAT still uses it for traffic to the
// outside.
absl::Status HideUplink(Netlink& netlink, uint32_t link, const Uplink& uplink,
                        in_addr pod_address) {
  const in_addr address = {inet_addr(uplink.address.c_str())};
  BeginAddress(netlink, RTM_DELADDR, NLM_F_ACK, link, address, uplink.prefix_length);
  // The address is gone already if this step is being repeated.
  netlink.Send("remove Docker's address").IgnoreError();
  BeginRoute(netlink,
             {.rtm_dst_len = 32,
              .rtm_table = RT_TABLE_LOCAL,
              .rtm_scope = RT_SCOPE_HOST,
              .rtm_type = RTN_LOCAL},
             address, link);
  RETURN_IF_ERROR(netlink.Send("keep Docker's address"));
  BeginRoute(netlink,
             {.rtm_table = RT_TABLE_MAIN,
              .rtm_type = RTN_UNICAST,
              .rtm_flags = uplink.gateway.empty() ? 0U : RTNH_F_ONLINK},
             {}, link);
  if (!uplink.gateway.empty()) netlink.Put(RTA_GATEWAY, inet_addr(uplink.gateway.c_str()));
  netlink.Put(RTA_PREFSRC, pod_address);
  RETURN_IF_ERROR(netlink.Send("add the default route"));
  return AddSourceNat(link, address);
}

absl::Status SetLinkState(Netlink& netlink, int link, bool up, const char* what) {
  netlink.Begin(
      RTM_NEWLINK, NLM_F_ACK,
      ifinfomsg{.ifi_index = link, .ifi_flags = up ? unsigned{IFF_UP} : 0U, .ifi_change = IFF_UP});
  return netlink.Send(what);
}

// Leaves the link down, and turns off its IPv6 address: NCCL would choose that address, which no
// peer can reach.
absl::Status RenameLink(Netlink& netlink, int link, const char* name) {
  RETURN_IF_ERROR(SetLinkState(netlink, link, false, "take a link down"));
  netlink.Begin(RTM_NEWLINK, NLM_F_ACK, ifinfomsg{.ifi_index = link});
  netlink.Nest(IFLA_AF_SPEC, [&] {
    netlink.Nest(AF_INET6,
                 [&] { netlink.Put(IFLA_INET6_ADDR_GEN_MODE, uint8_t{IN6_ADDR_GEN_MODE_NONE}); });
  });
  netlink.Send("turn off IPv6").IgnoreError();  // The kernel may have none.
  netlink.Begin(RTM_NEWLINK, NLM_F_ACK, ifinfomsg{.ifi_index = link});
  netlink.PutText(IFLA_IFNAME, name);
  return netlink.Send("rename a link");
}

absl::Status ConfigureLinks(const v1::Surroundings& pod_environment, int rank,
                            const Uplink& uplink) {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
  const int vxlan_link = FindVxlanLink();
  if (const int eth0_link = static_cast<int>(if_nametoindex(kVxlanLink)); eth0_link != vxlan_link) {
    if (eth0_link != 0) RETURN_IF_ERROR(RenameLink(netlink, eth0_link, kUplink));
    RETURN_IF_ERROR(RenameLink(netlink, vxlan_link, kVxlanLink));
  }
  const in_addr pod_address = AddressOf(pod_environment, rank);
  const int prefix_length = pod_environment.network().prefix_length();
  RETURN_IF_ERROR(SetLinkState(netlink, vxlan_link, true,
                               "open the VXLAN port; is task_network.vxlan_port in use?"));
  BeginAddress(netlink, RTM_NEWADDR, kReplace, vxlan_link, pod_address, prefix_length);
  netlink.Put(IFA_FLAGS, uint32_t{IFA_F_NOPREFIXROUTE});
  RETURN_IF_ERROR(netlink.Send("give the pod its address"));
  BeginRoute(netlink,
             {.rtm_dst_len = static_cast<uint8_t>(prefix_length),
              .rtm_table = RT_TABLE_MAIN,
              .rtm_scope = RT_SCOPE_LINK,
              .rtm_type = RTN_UNICAST},
             AddressOf(pod_environment, -1), vxlan_link);
  netlink.Put(RTA_PREFSRC, pod_address);
  RETURN_IF_ERROR(netlink.Send("add the route to the job's network"));
  if (uplink.address.empty()) return absl::OkStatus();
  const int docker_link = static_cast<int>(if_nametoindex(kUplink));
  RETURN_IF_ERROR(SetLinkState(netlink, docker_link, true, "bring Docker's link up"));
  return HideUplink(netlink, docker_link, uplink, pod_address);
}

}  // namespace

absl::Status JoinOverlay(const Fd& network, const v1::Surroundings& pod_environment,
                         const Uplink& uplink) {
  const auto self = std::find_if(
      pod_environment.peers().begin(), pod_environment.peers().end(),
      [&](const v1::Peer& peer) { return peer.attempt_id() == pod_environment.attempt_id(); });
  if (self == pod_environment.peers().end())
    return absl::AbortedError("it is no longer among its job's tasks");
  const auto has_vxlan_link = [] {
    return FindVxlanLink() != 0 ? absl::OkStatus() : absl::NotFoundError("");
  };
  if (!InNamespace(network, has_vxlan_link).ok())
    RETURN_IF_ERROR(CreateVxlanLink(network, pod_environment, self->rank()));
  return InNamespace(network,
                     [&] { return ConfigureLinks(pod_environment, self->rank(), uplink); });
}

absl::Status UpdatePeers(const Fd& network, const v1::Surroundings& pod_environment) {
  ASSIGN_OR_RETURN(const auto agents, ResolveAgents(pod_environment));
  const Underlay underlay = FindUnderlay(agents);
  return InNamespace(network, [&] {
    ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
    const int vxlan_link = FindVxlanLink();
    netlink.Begin(RTM_NEWLINK, NLM_F_ACK, ifinfomsg{.ifi_index = vxlan_link});
    netlink.Put(IFLA_MTU, underlay.mtu - kVxlanOverhead);
    RETURN_IF_ERROR(netlink.Send("set the MTU"));
    for (const v1::Peer& peer : pod_environment.peers()) {
      if (peer.host().empty() || peer.attempt_id() == pod_environment.attempt_id()) continue;
      netlink.Begin(RTM_NEWNEIGH, kReplace,
                    ndmsg{.ndm_family = AF_BRIDGE,
                          .ndm_ifindex = vxlan_link,
                          .ndm_state = NUD_PERMANENT,
                          .ndm_flags = NTF_SELF});
      netlink.Put(NDA_LLADDR, MacOf(peer.rank()));
      netlink.Put(NDA_DST, underlay.destinations.at(peer.host()));
      netlink.Put(NDA_VNI, VniOf(peer.attempt_id()));
      netlink.Begin(
          RTM_NEWNEIGH, kReplace,
          ndmsg{.ndm_family = AF_INET, .ndm_ifindex = vxlan_link, .ndm_state = NUD_PERMANENT});
      netlink.Put(NDA_LLADDR, MacOf(peer.rank()));
      netlink.Put(NDA_DST, AddressOf(pod_environment, peer.rank()));
      RETURN_IF_ERROR(netlink.Send("add a peer"));
    }
    return absl::OkStatus();
  });
}

std::string HostsLine(std::string address, const v1::Peer& peer, const std::string& workspace) {
  for (const std::string& name : peer.names()) {
    for (const char* suffix : {".svc.cluster.local", ".svc", ""})
      absl::StrAppend(&address, " ", name, ".", workspace, suffix);
    absl::StrAppend(&address, " ", name);
  }
  return address + '\n';
}

std::string HostsFile(const v1::Surroundings& pod_environment, const v1::Pod& pod) {
  std::string text = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n";
  const std::map<std::string, in_addr> agents =
      pod.host_network() ? ResolveAgents(pod_environment).value_or(std::map<std::string, in_addr>())
                         : std::map<std::string, in_addr>();
  for (const v1::Peer& peer : pod_environment.peers()) {
    if (pod.host_network() && !agents.contains(peer.host())) continue;
    text +=
        HostsLine(DottedQuad(ntohl((pod.host_network() ? agents.at(peer.host())
                                                       : AddressOf(pod_environment, peer.rank()))
                                       .s_addr)),
                  peer, pod_environment.workspace());
  }
  for (const std::string& line : pod.hosts()) absl::StrAppend(&text, line, "\n");
  return text;
}

}  // namespace drover::agent
