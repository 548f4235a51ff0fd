#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <linux/netlink.h>

#include <cstring>
#include <string>
#include <utility>

#include "common/os/file.h"

namespace drover::agent {

// Runs `work` on a thread that is in this network namespace.
absl::Status InNamespace(const Fd& network, absl::FunctionRef<absl::Status()> work);

// Builds and sends netlink requests. They apply to the network namespace in which Open was called.
// Not thread-safe.
class Netlink {
 public:
  static absl::StatusOr<Netlink> Open(int protocol);

  // Begins a message with its fixed header. Put, PutText and Nest add attributes to the latest
  // message.
  template <typename Header>
  void Begin(int type, int flags, const Header& header) {
    message_offset_ = buffer_.size();
    expected_acks_ += (flags & NLM_F_ACK) != 0 ? 1 : 0;
    const nlmsghdr start = {.nlmsg_type = static_cast<uint16_t>(type),
                            .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | flags)};
    Append(&start, sizeof start);
    Append(&header, sizeof header);
  }
  template <typename Value>
  void Put(int type, const Value& value) {
    PutBytes(type, &value, sizeof value);
  }
  void PutText(int type, const char* text) { PutBytes(type, text, strlen(text) + 1); }
  void Nest(int type, absl::FunctionRef<void()> fill);

  // Sends all buffered messages, and returns the first error, worded as "cannot `what`".
  absl::Status Send(const char* what);

 private:
  explicit Netlink(Fd socket) : socket_(std::move(socket)) {}

  // Adds to the latest message, with padding.
  void Append(const void* data, size_t size);
  void PutBytes(int type, const void* data, size_t size);

  Fd socket_;
  std::string buffer_;
  // Where the latest message begins.
  size_t message_offset_ = 0;
  int expected_acks_ = 0;
};

}  // namespace drover::agent
