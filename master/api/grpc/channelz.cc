#include "master/api/grpc/channelz.h"

#include <grpc/grpc.h>
#include <grpc/support/alloc.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include <limits>

#include "common/base/owned.h"

namespace drover::api {
namespace {

// Parses and frees a channelz result. Returns null if the queried object no longer exists.
nlohmann::json ParseAndFree(char* text) {
  const auto owned = Own(static_cast<void*>(text), gpr_free);
  return text == nullptr ? nlohmann::json() : nlohmann::json::parse(text);
}

// Channelz writes numbers as strings, and omits zeros.
int64_t NumberIn(const nlohmann::json& object, const std::string& key) {
  return object.contains(key) ? std::stoll(object[key].get<std::string>()) : 0;
}

int64_t Unfinished(const nlohmann::json& data, const std::string& what) {
  return NumberIn(data, what + "Started") - NumberIn(data, what + "Succeeded") -
         NumberIn(data, what + "Failed");
}

nlohmann::json ServerInfo() { return ParseAndFree(grpc_channelz_get_servers(0))["server"][0]; }

}  // namespace

TcpAddress ParsePeer(const std::string& peer) {
  static const RE2 kPeer(R"(ipv[46]:(?:%5B|\[)?([0-9a-f.:]*)(?:%.*|\])?:(\d+)$)");
  TcpAddress end;
  RE2::PartialMatch(peer, kPeer, &end.address, &end.port);
  return end;
}

int64_t CountOpenCalls() { return Unfinished(ServerInfo()["data"], "calls"); }

std::map<TcpAddress, int64_t> OpenCallsByPeer(
    const std::function<bool(const TcpAddress&)>& filter) {
  nlohmann::json sockets = ParseAndFree(grpc_channelz_get_server_sockets(
      NumberIn(ServerInfo()["ref"], "serverId"), 0, std::numeric_limits<int>::max()));
  std::map<TcpAddress, int64_t> calls;
  for (const nlohmann::json& reference : sockets["socketRef"]) {
    const TcpAddress peer = ParsePeer(reference["name"]);
    if (!filter(peer)) continue;
    nlohmann::json details =
        ParseAndFree(grpc_channelz_get_socket(NumberIn(reference, "socketId")));
    calls[peer] += Unfinished(details["socket"]["data"], "streams");
  }
  return calls;
}

}  // namespace drover::api
