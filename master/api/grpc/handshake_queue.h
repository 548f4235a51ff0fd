#pragma once

#include <absl/time/time.h>

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "common/net/listener.h"

namespace drover::api {

// Decides when new connections may begin their TLS handshakes.
//
// After a failover, every agent connects at once. If all their handshakes shared the processor,
// each would outlast its client's patience and be started again, and none would ever finish. So
// only a few run at a time, and the newest connection goes first, since its client will wait the
// longest. An address that has many connections here comes after all others, so that one host
// cannot keep them out. Not thread-safe.
class HandshakeQueue {
 public:
  using Connection = std::pair<Fd, TcpAddress>;

  // `is_opening` tells whether a connection that has been taken is still open and unauthenticated.
  HandshakeQueue(size_t at_once, size_t max_waiting,
                 std::function<bool(const TcpAddress&)> is_opening)
      : at_once_(at_once), max_waiting_(max_waiting), is_opening_(std::move(is_opening)) {}

  // If too many wait, the oldest is closed.
  void Put(Connection connection);
  // Returns the connection whose turn it is, if any. Those whose clients have left are closed.
  std::optional<Connection> Take(absl::Time now);
  bool empty() const { return waiting_.empty() && crowding_.empty(); }

 private:
  void Uncount(const TcpAddress& peer);

  const size_t at_once_;
  const size_t max_waiting_;
  const std::function<bool(const TcpAddress&)> is_opening_;
  std::deque<Connection> waiting_;
  // The waiting connections of addresses that had many already.
  std::deque<Connection> crowding_;
  // Of the connections that wait or are opening.
  std::map<std::string, int> count_by_address_;
  // With the times at which they were taken.
  std::deque<std::pair<TcpAddress, absl::Time>> opening_;
};

}  // namespace drover::api
