#include "agent/network/netlink.h"

#include <absl/strings/str_cat.h>
#include <sched.h>
#include <sys/socket.h>

#include <thread>
#include <utility>

#include "common/base/status.h"

namespace drover::agent {

absl::Status InNamespace(const Fd& network, absl::FunctionRef<absl::Status()> work) {
  absl::Status status;
  std::thread([&] {
    status = setns(network.get(), CLONE_NEWNET) == 0 ? work()
                                                     : ErrnoError("cannot enter the pod's network");
  }).join();
  return status;
}

absl::StatusOr<Netlink> Netlink::Open(int protocol) {
  Fd opened(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol));
  if (!opened.valid()) return ErrnoError("cannot open a netlink socket");
  return Netlink(std::move(opened));
}

void Netlink::Append(const void* data, size_t size) {
  buffer_.append(static_cast<const char*>(data), size);
  buffer_.resize(NLMSG_ALIGN(buffer_.size()));
  const auto length = static_cast<uint32_t>(buffer_.size() - message_offset_);
  memcpy(&buffer_[message_offset_], &length, sizeof length);
}

void Netlink::PutBytes(int type, const void* data, size_t size) {
  const nlattr start = {static_cast<uint16_t>(NLA_HDRLEN + size), static_cast<uint16_t>(type)};
  Append(&start, sizeof start);
  Append(data, size);
}

void Netlink::Nest(int type, absl::FunctionRef<void()> fill) {
  const size_t start = buffer_.size();
  PutBytes(NLA_F_NESTED | type, "", 0);
  fill();
  const auto length = static_cast<uint16_t>(buffer_.size() - start);
  memcpy(&buffer_[start], &length, sizeof length);
}

absl::Status Netlink::Send(const char* what) {
  const std::string messages = std::exchange(buffer_, {});
  const int expected = std::exchange(expected_acks_, 0);
  if (send(socket_.get(), messages.data(), messages.size(), 0) < 0)
    return ErrnoError("cannot ", what);
  for (int count = 0; count < expected; ++count) {
    // Each acknowledgement is a datagram. The copy of the request that follows is cut off.
    struct {
      nlmsghdr header;
      int error;
    } ack{};
    if (TEMP_FAILURE_RETRY(recv(socket_.get(), &ack, sizeof ack, 0)) < 0)
      return ErrnoError("cannot ", what);
    if (ack.error != 0) return absl::ErrnoToStatus(-ack.error, absl::StrCat("cannot ", what));
  }
  return absl::OkStatus();
}

}  // namespace drover::agent
