#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "common/net/listener.h"

namespace drover::api {

// Limits the resources that connections to the gRPC port hold before any handler sees their calls.
//
// gRPC reads a whole request, of any length, before its token or its size is checked, and when its
// memory runs out it aborts arbitrary calls. This class keeps usage well below that point. When
// there are too many connections, calls or bytes of incomplete requests, it closes connections of
// the holder that has the most. A holder is a caller, or an address until its connection has
// presented a valid token. Thread-safe.
class Connections {
 public:
  explicit Connections(int64_t max_bytes) : max_bytes_(max_bytes) {}

  // Starts tracking a connection. gRPC owns the socket, and may close it at any time.
  void Add(int socket, const TcpAddress& peer);
  // Records that an authenticated caller's message has left gRPC's buffers. The messages of an
  // unauthenticated caller stay counted.
  void Credit(const TcpAddress& peer, const std::string& account, size_t bytes);
  // Stops tracking a connection, once it is known to be an agent's.
  void Exempt(const TcpAddress& peer);
  // Whether the connection has yet to present a valid token, and is not known to be closed or
  // silent.
  bool IsOpening(const TcpAddress& peer);

  // Checks the limits periodically, forever. Run it on a thread of its own.
  [[noreturn]] void EnforceLimits();

 private:
  struct Connection;
  using ConnectionList = std::vector<std::shared_ptr<Connection>>;

  // Updates and returns the open connections. Blocks while there are none.
  ConnectionList Measure();
  void LimitCalls(const ConnectionList& all);
  // Closes connections of the heaviest holders until the total weight is within `limit`.
  void Shed(ConnectionList all, const char* what, int64_t limit,
            const std::function<int64_t(const Connection&)>& weight);

  const int64_t max_bytes_;
  // How far CountOpenCalls exceeds the calls on the tracked connections. Used only by the thread of
  // EnforceLimits.
  int64_t other_calls_ = 0;
  std::mutex mutex_;
  std::condition_variable added_;
  std::map<TcpAddress, std::shared_ptr<Connection>> by_peer_;
};

}  // namespace drover::api
