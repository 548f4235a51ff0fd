#pragma once

#include <string>
#include <vector>

// This host's own addresses and interfaces. Nothing here sends a packet, except to resolve a name.
namespace drover::agent {

// Returns the address at which other hosts reach this one: its source address towards a master or,
// if that is loopback, towards the default route, or else the first address of a real interface.
// Returns loopback only if there is no other. Each of `masters` is HOST:PORT.
std::string OwnAddress(const std::vector<std::string>& masters);

// Returns the interface that has this host's source address towards `host`, or an empty string.
std::string InterfaceTowards(const std::string& host);

// Returns the interfaces that have an address and match `filter`, a value of NCCL_SOCKET_IFNAME
// such as "ib,eth" or "^docker".
std::vector<std::string> SelectInterfaces(const std::string& filter);

}  // namespace drover::agent
