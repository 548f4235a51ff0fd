#include "agent/attempts/tunnel.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "agent/runtime/supervisor_request.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

std::vector<std::string> RequestWords(const v1::AttachRequest& request) {
  const v1::Terminal& terminal = request.terminal();
  std::vector<std::string> words = {"pipes"};
  if (request.has_terminal())
    words = {"terminal", terminal.type(), absl::StrCat(terminal.rows()),
             absl::StrCat(terminal.columns())};
  if (request.command().empty()) words = {"port", absl::StrCat(request.port())};
  words.insert(words.end(), request.command().begin(), request.command().end());
  return words;
}

absl::StatusOr<int> FindContainerIndex(const v1::Start& start, const std::string& name) {
  if (name.empty() || name == start.container().name()) return 0;
  for (int index = 0; index < start.pod().containers_size(); ++index) {
    if (start.pod().containers(index).name() == name) return index + 1;
  }
  return Invalid("it has no container ", Quote(name));
}

// One tunnel's connection to a supervisor. A task can take control of its supervisor, so nothing
// received here is trusted beyond this tunnel.
class TaskConnection {
 public:
  absl::Status Open(const AttemptFolder& folder, const v1::AttachRequest& request) {
    ASSIGN_OR_RETURN(const int container_index,
                     FindContainerIndex(folder.start(), request.container()));
    ASSIGN_OR_RETURN(SupervisorAnswer answer,
                     AskSupervisor(folder, container_index, RequestWords(request)));
    connection_ = std::move(answer.connection);
    std::vector<Fd>& descriptors = answer.streams;
    output_ = descriptors.size() == 3 ? std::move(descriptors[1])
                                      : Fd(fcntl(descriptors[0].get(), F_DUPFD_CLOEXEC, 0));
    if (descriptors.size() == 3) error_ = std::move(descriptors[2]);
    input_ = std::move(descriptors[0]);
    is_command_ = !request.command().empty();
    return absl::OkStatus();
  }

  // Copies from the master to the task, until the master ends the call.
  void CopyIn(Duplex& master) {
    for (v1::Piece piece; master.Read(piece);) {
      const winsize size = {static_cast<uint16_t>(piece.terminal().rows()),
                            static_cast<uint16_t>(piece.terminal().columns())};
      if (piece.has_terminal()) ioctl(input_.get(), TIOCSWINSZ, &size);
      for (absl::string_view rest = piece.data(); !rest.empty() && input_.valid() && !closed_;) {
        const ssize_t written = write(input_.get(), rest.data(), rest.size());
        if (written < 0 && errno != EAGAIN) break;
        rest.remove_prefix(std::max<ssize_t>(written, 0));
        if (pollfd writable = {input_.get(), POLLOUT, 0}; written < 0)
          poll(&writable, 1, kPollMillis);
      }
      if (!piece.end()) continue;
      shutdown(input_.get(), SHUT_WR);
      input_ = Fd();
    }
    closed_ = true;
  }

  void CopyOut(Duplex& master) {
    std::array<pollfd, 3> events = {{{output_.get(), POLLIN, 0},
                                     {error_.get(), POLLIN, 0},
                                     {is_command_ ? connection_.get() : -1, POLLIN, 0}}};
    v1::Piece last;
    last.set_done(true);
    // After the command's exit, only buffered output is sent, because a daemon may hold the pipes
    // open.
    for (int rounds_left = 1; rounds_left > 0 && !closed_;
         rounds_left -= last.has_exit_code() ? 1 : 0) {
      const int ready = poll(events.data(), events.size(), last.has_exit_code() ? 20 : kPollMillis);
      v1::Piece piece;
      ReadIfReady(events[0], *piece.mutable_data());
      ReadIfReady(events[1], *piece.mutable_error_data());
      // While CopyIn is blocked on the task's input, only a failed write shows that the master has
      // gone. So empty pieces are sent too.
      if (!master.Write(piece) || (ready == 0 && last.has_exit_code())) break;
      if (events[2].revents != 0) {
        last.set_exit_code(ReceiveExitCode(connection_));
        events[2].fd = -1;
        rounds_left = 1000;
      }
      if (std::ranges::all_of(events, [](const pollfd& event) { return event.fd < 0; })) break;
    }
    closed_ = true;
    master.Write(last);
  }

 private:
  static constexpr int kPollMillis = 2000;

  static void ReadIfReady(pollfd& source, std::string& into) {
    if (source.revents == 0) return;
    into.resize(limits::kPieceBytes);
    const ssize_t size = read(source.fd, into.data(), into.size());
    into.resize(std::max<ssize_t>(size, 0));
    if (size == 0 || (size < 0 && errno != EAGAIN)) source.fd = -1;
  }

  Fd connection_;
  Fd input_;
  Fd output_;
  Fd error_;
  bool is_command_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace

void ServeTunnel(std::shared_ptr<const AttemptFolder> folder, const v1::AttachRequest& request,
                 Duplex& master) {
  TaskConnection connection;
  const absl::Status opened =
      folder ? connection.Open(*folder, request) : Invalid("it is not running");
  folder.reset();
  v1::Piece first;
  first.set_done(!opened.ok());
  first.set_problem(MessageOf(opened));
  master.Write(first);
  std::jthread output_thread;
  if (opened.ok()) output_thread = std::jthread([&] { connection.CopyOut(master); });
  connection.CopyIn(master);
}

}  // namespace drover::agent
