#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <libmnl/libmnl.h>

#include <array>
#include <memory>
#include <string>

#include "common/file.h"

namespace drover::agent {

// Runs `work` on a thread that is in this network namespace.
absl::Status InNamespace(const Fd& network, absl::FunctionRef<absl::Status()> work);

// Requests to the kernel, about the network namespace that it was opened in. Not thread-safe.
class Netlink {
 public:
  static absl::StatusOr<Netlink> Open(int protocol);

  // Begins a message, with its fixed header. The calls below add to the latest.
  template <typename Header>
  void Begin(int type, int flags, const Header& header) {
    used_ += message_ != nullptr ? message_->nlmsg_len : 0;
    message_ = mnl_nlmsg_put_header(buffer_->data() + used_);
    message_->nlmsg_type = type;
    message_->nlmsg_flags = NLM_F_REQUEST | flags;
    acknowledgements_ += (flags & NLM_F_ACK) != 0 ? 1 : 0;
    *static_cast<Header*>(mnl_nlmsg_put_extra_header(message_, sizeof header)) = header;
  }
  template <typename Value>
  void Put(int type, const Value& value) {
    mnl_attr_put(message_, type, sizeof value, &value);
  }
  void PutText(int type, const char* text) { mnl_attr_put_strz(message_, type, text); }
  void Nest(int type, absl::FunctionRef<void()> fill);

  // Sends what was begun, and returns the first error.
  absl::Status Send(const char* what);

 private:
  using Buffer = std::array<char, 8192>;
  Netlink() = default;

  std::unique_ptr<mnl_socket, decltype(&mnl_socket_close)> socket_{nullptr, mnl_socket_close};
  std::unique_ptr<Buffer> buffer_ = std::make_unique<Buffer>();
  nlmsghdr* message_ = nullptr;
  size_t used_ = 0;
  int acknowledgements_ = 0;
};

}  // namespace drover::agent
