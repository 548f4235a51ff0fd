#include "master/api/kubernetes/channels.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <sys/socket.h>
#include <unistd.h>

namespace drover::kubernetes_api {
namespace {

bool ReceiveAll(int socket, void* into, size_t size) {
  return size == 0 ||
         TEMP_FAILURE_RETRY(recv(socket, into, size, MSG_WAITALL)) == static_cast<ssize_t>(size);
}

std::string Framed(uint8_t channel, absl::string_view data) {
  const uint32_t size = data.size() + 1;
  return absl::StrCat(absl::string_view(reinterpret_cast<const char*>(&size), sizeof size),
                      std::string(1, static_cast<char>(channel)), data);
}

}  // namespace

std::optional<ChannelSocket::Message> ChannelSocket::Receive() const {
  for (uint32_t size = 0; ReceiveAll(socket_, &size, sizeof size);) {
    std::string bytes(size, '\0');
    if (!ReceiveAll(socket_, bytes.data(), size)) break;
    if (size > 0) return Message{static_cast<uint8_t>(bytes[0]), bytes.substr(1)};
  }
  return std::nullopt;
}

bool ChannelSocket::Send(uint8_t channel, absl::string_view data) {
  const std::lock_guard lock(sending_);
  return SendAll(socket_, Framed(channel, data));
}

void ChannelSocket::SendIfIdle(uint8_t channel, absl::string_view data) {
  const std::string bytes = Framed(channel, data);
  if (const std::unique_lock lock(sending_, std::try_to_lock); lock.owns_lock())
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

absl::StatusOr<std::string> ChooseProtocol(const Exchange& x,
                                           const std::vector<std::string>& known) {
  if (x.request.method != "GET" || !x.request.IsWebSocketUpgrade())
    return Invalid(x.subresource, " needs a WebSocket, which kubectl uses from version 1.31 on");
  const std::vector<std::string> offered =
      absl::StrSplit(x.request.Header("sec-websocket-protocol"), absl::ByAnyChar(", "));
  const auto chosen = absl::c_find_first_of(known, offered);
  if (chosen == known.end()) return Invalid("the protocol must be ", absl::StrJoin(known, " or "));
  return *chosen;
}

bool SendAll(int socket, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (size < 0) return false;
    bytes.remove_prefix(size);
  }
  return true;
}

}  // namespace drover::kubernetes_api
