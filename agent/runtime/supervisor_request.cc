#include "agent/runtime/supervisor_request.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::agent {
namespace {

constexpr int kReplyTimeoutMillis = 10'000;

std::string ReceiveReply(const Fd& connection, std::vector<Fd>& descriptors) {
  std::string text(2000, '\0');
  iovec content = {text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(3 * sizeof(int))> control{};
  msghdr message = {.msg_iov = &content,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  const ssize_t size = recvmsg(connection.get(), &message, MSG_CMSG_CLOEXEC);
  text.resize(std::max<ssize_t>(size, 0));
  const cmsghdr* header = size < 0 ? nullptr : CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return text;
  for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
    int number = -1;
    memcpy(&number, CMSG_DATA(header) + at, sizeof number);
    descriptors.emplace_back(number);
  }
  return text;
}

}  // namespace

absl::StatusOr<SupervisorAnswer> AskSupervisor(const AttemptFolder& folder, int container_index,
                                               const std::vector<std::string>& words) {
  absl::StatusOr<Fd> connection = folder.ConnectToSupervisor(container_index);
  if (!connection.ok()) return absl::UnavailableError(connection.status().message());
  SupervisorAnswer answer = {*std::move(connection)};
  RETURN_IF_ERROR(
      WriteAll(answer.connection.get(), absl::StrJoin(words, std::string(1, '\0')) + '\0'));
  if (pollfd readable = {answer.connection.get(), POLLIN, 0};
      poll(&readable, 1, kReplyTimeoutMillis) != 1)
    return Invalid("it does not answer");
  const std::string reply = ReceiveReply(answer.connection, answer.streams);
  if (reply != "+" || answer.streams.empty()) return Invalid(ToText(absl::StripPrefix(reply, "-")));
  for (const Fd& stream : answer.streams) fcntl(stream.get(), F_SETFL, O_NONBLOCK);
  return answer;
}

int ReceiveExitCode(const Fd& connection) {
  std::vector<Fd> none;
  int code = 0;
  return absl::SimpleAtoi(ReceiveReply(connection, none), &code) ? code : 128 + SIGKILL;
}

}  // namespace drover::agent
