#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "common/net/listener.h"

// Queries gRPC's channelz about this process's only server. Unlike the handlers, channelz sees
// calls whose requests are still incomplete.
namespace drover::api {

// Parses a peer such as "ipv4:10.0.0.7:5000" or "ipv6:%5B::1%5D:5000".
TcpAddress ParsePeer(const std::string& peer);

// Returns a quick upper bound on the open calls. It includes calls that ended before they reached a
// handler.
int64_t CountOpenCalls();

// Returns the exact number of open calls on each connection that `filter` accepts. It makes one
// query for each.
std::map<TcpAddress, int64_t> OpenCallsByPeer(const std::function<bool(const TcpAddress&)>& filter);

}  // namespace drover::api
