#include "master/api/grpc/handshake_queue.h"

#include <sys/socket.h>

#include <array>
#include <map>
#include <set>

#include "tests/support/catch.h"

namespace drover::api {
namespace {

// Connections are known by their ports.
struct Handshakes {
  void Connect(int port, const char* address = "192.0.2.1") {
    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    clients[port] = Fd(ends[0]);
    REQUIRE(WriteAll(ends[0], "hello").ok());
    queue.Put({Fd(ends[1]), TcpAddress(address, port)});
  }

  std::vector<int> TakeAll(int millis) {
    std::vector<int> ports;
    while (const auto next = queue.Take(absl::FromUnixMillis(millis)))
      ports.push_back(next->second.port);
    return ports;
  }

  std::set<int> authenticated;
  std::map<int, Fd> clients;
  HandshakeQueue queue{
      2, 30, [this](const TcpAddress& peer) { return !authenticated.contains(peer.port); }};
};

TEST_CASE("handshakes run a few at a time, the newest first", "[master/api/grpc]") {
  Handshakes handshakes;
  for (int port = 1; port <= 6; ++port) handshakes.Connect(port);
  CHECK(handshakes.TakeAll(0) == std::vector{6, 5});
  CHECK(handshakes.TakeAll(100).empty());
  handshakes.authenticated.insert(5);
  handshakes.clients.erase(4);
  CHECK(handshakes.TakeAll(200) == std::vector{3});
  // Port 6 never shows a token.
  CHECK(handshakes.TakeAll(3100) == std::vector{2});
  CHECK(handshakes.TakeAll(3200) == std::vector{1});
  CHECK(handshakes.queue.empty());
}

TEST_CASE("a flood of connections from one address neither delays nor displaces another's",
          "[master/api/grpc]") {
  Handshakes handshakes;
  for (int port = 1; port <= 50; ++port) handshakes.Connect(port);
  handshakes.Connect(999, "192.0.2.2");
  for (int port = 51; port <= 100; ++port) handshakes.Connect(port);
  CHECK(handshakes.TakeAll(0).at(0) == 999);
  size_t served = 2;
  for (int second = 1; !handshakes.queue.empty(); ++second)
    served += handshakes.TakeAll(1000 * second).size();
  CHECK(served == 30);
}

}  // namespace
}  // namespace drover::api
