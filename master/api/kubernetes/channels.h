#pragma once

#include <mutex>
#include <optional>

#include "master/api/kubernetes/exchange.h"

namespace drover::kubernetes_api {

// The socket of a relay of the kind kMessages, in Kubernetes's protocol: the first byte of each
// message is the number of a channel. One thread may receive while others send.
class ChannelSocket {
 public:
  struct Message {
    uint8_t channel;
    std::string data;
  };

  explicit ChannelSocket(int socket) : socket_(socket) {}

  // Returns nullopt once the client has gone.
  std::optional<Message> Receive() const;
  bool Send(uint8_t channel, absl::string_view data);
  // Sends a short last message, unless that would block.
  void SendIfIdle(uint8_t channel, absl::string_view data);

 private:
  const int socket_;
  std::mutex sending_;
};

// Returns the first of `known` that the client offers as a protocol for its WebSocket.
absl::StatusOr<std::string> ChooseProtocol(const Exchange& x,
                                           const std::vector<std::string>& known);

// Writes all of `bytes` to a socket, and returns whether that worked.
bool SendAll(int socket, absl::string_view bytes);

}  // namespace drover::kubernetes_api
