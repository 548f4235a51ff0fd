#include "common/net/listener.h"

#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <array>
#include <limits>

#include "common/base/owned.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {
namespace {

struct SocketAddress {
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  TcpAddress Read() { return TcpAddress::From(get(), size); }

  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
};

}  // namespace

TcpAddress TcpAddress::From(const sockaddr* socket_address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(socket_address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string address(absl::StripPrefix(host.data(), "::ffff:"));
  return {address.substr(0, address.find('%')), std::stoi(port.data())};
}

absl::StatusOr<Listener> Listener::Open(const std::string& host, int port) {
  const std::string failure = "cannot listen on " + HostAndPort(host, port);
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first))
    return absl::UnavailableError(failure + ": " + gai_strerror(error));
  const auto found = Own(first, freeaddrinfo);
  Fd listening(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(listening.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  SocketAddress bound;
  // The kernel caps the backlog at net.core.somaxconn.
  if (bind(listening.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listening.get(), std::numeric_limits<int>::max()) != 0 ||
      getsockname(listening.get(), bound.get(), &bound.size) != 0)
    return ErrnoError(failure);
  return Listener(std::move(listening), bound.Read().port);
}

std::pair<Fd, TcpAddress> Listener::Accept(int flags) const {
  while (true) {
    SocketAddress peer;
    Fd connection(accept4(fd(), peer.get(), &peer.size, flags | SOCK_CLOEXEC));
    if (connection.valid()) return {std::move(connection), peer.Read()};
    absl::SleepFor(absl::Milliseconds(100));  // Out of descriptors, most likely.
  }
}

}  // namespace drover
