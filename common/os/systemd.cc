#include "common/os/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>

#include "common/os/file.h"
#include "common/os/process.h"

namespace drover::systemd {
namespace {

// The protocol of sd_notify(3), which is one datagram.
void Notify(const std::string& state) {
  const std::string path = Variable("NOTIFY_SOCKET");
  if (path.empty()) return;
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t length = path.copy(address.sun_path, sizeof address.sun_path);
  if (path.front() == '@') address.sun_path[0] = 0;
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + length);
}

}  // namespace

void NotifyReady(const std::string& status) { Notify("READY=1\nSTATUS=" + status); }

void PingWatchdog() { Notify("WATCHDOG=1"); }

}  // namespace drover::systemd
