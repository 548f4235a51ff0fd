#include "agent/network/netlink.h"

#include <sched.h>

#include <thread>
#include <utility>

#include "common/status.h"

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
  Netlink netlink;
  netlink.socket_.reset(mnl_socket_open2(protocol, SOCK_CLOEXEC));
  if (!netlink.socket_ || mnl_socket_bind(netlink.socket_.get(), 0, MNL_SOCKET_AUTOPID) != 0)
    return ErrnoError("cannot open a netlink socket");
  return netlink;
}

void Netlink::Nest(int type, absl::FunctionRef<void()> fill) {
  nlattr* nest = mnl_attr_nest_start(message_, type);
  fill();
  mnl_attr_nest_end(message_, nest);
}

absl::Status Netlink::Send(const char* what) {
  const size_t size = std::exchange(used_, 0) + std::exchange(message_, nullptr)->nlmsg_len;
  const int expected = std::exchange(acknowledgements_, 0);
  if (mnl_socket_sendto(socket_.get(), buffer_->data(), size) < 0)
    return ErrnoError("cannot ", what);
  for (int answer = 0; answer < expected; ++answer) {
    const ssize_t got =
        TEMP_FAILURE_RETRY(mnl_socket_recvfrom(socket_.get(), buffer_->data(), buffer_->size()));
    if (got < 0 || mnl_cb_run(buffer_->data(), got, 0, 0, nullptr, nullptr) < 0)
      return ErrnoError("cannot ", what);
  }
  return absl::OkStatus();
}

}  // namespace drover::agent
