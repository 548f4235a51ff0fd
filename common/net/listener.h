#pragma once

#include <absl/status/statusor.h>
#include <sys/socket.h>

#include <string>

#include "common/os/file.h"

namespace drover {

// The address and port of one end of a TCP connection. An IPv4 address has its dotted form even on
// an IPv6 socket.
struct TcpAddress {
  static TcpAddress From(const sockaddr* socket_address, socklen_t size);

  std::string address;
  int port = 0;

  auto operator<=>(const TcpAddress&) const = default;
};

// A listening TCP socket. Its connections have TCP_NODELAY set.
class Listener {
 public:
  // Listens on the first address that `host` resolves to. Port 0 picks a free port.
  static absl::StatusOr<Listener> Open(const std::string& host, int port);

  int fd() const { return socket_.get(); }
  int port() const { return port_; }

  // Waits for the next connection. `flags` are those of accept4.
  std::pair<Fd, TcpAddress> Accept(int flags = 0) const;

 private:
  Listener(Fd socket, int port) : socket_(std::move(socket)), port_(port) {}

  Fd socket_;
  int port_;
};

}  // namespace drover
