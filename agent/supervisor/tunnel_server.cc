#include "agent/supervisor/tunnel_server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "common/os/supervisor_protocol.h"

namespace drover::supervisor {
namespace {

uint16_t ParseUint16(const char* text) { return static_cast<uint16_t>(strtoul(text, nullptr, 10)); }

// Runs in a process of its own, so its descriptors are closed when it exits.
class TunnelServer {
 public:
  explicit TunnelServer(const std::string& folder) {
    // The whole path may be longer than a socket's can be.
    sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s",
             open((folder + "/" + kTunnelFolder).c_str(), O_PATH | O_CLOEXEC), kTunnelSocket);
    if (connect(connection_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      _exit(1);
  }

  void Serve(Command command) {
    std::string request(kTunnelRequestBytes, '\0');
    const ssize_t size = recv(connection_, request.data(), request.size() - 1, 0);
    std::vector<char*> words;
    for (ssize_t offset = 0; offset < size;
         offset += static_cast<ssize_t>(strlen(&request[offset])) + 1)
      words.push_back(&request[offset]);
    if (words.size() < 2) return;
    const std::string kind = words[0];
    if (kind == "port") return Connect(ParseUint16(words[1]));
    words.push_back(nullptr);
    if (kind == "pipes") {
      command.argv = &words[1];
      RunWithPipes(command);
    } else if (kind == "terminal" && words.size() > 5) {
      setenv("TERM", words[1], 1);
      command.argv = &words[4];
      RunInTerminal(command, {ParseUint16(words[2]), ParseUint16(words[3])});
    }
  }

 private:
  void Reply(std::string text, const std::vector<int>& descriptors = {}) const {
    iovec content = {text.data(), text.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(3 * sizeof(int))> control{};
    msghdr message = {.msg_iov = &content, .msg_iovlen = 1};
    if (const size_t bytes = descriptors.size() * sizeof(int); bytes > 0) {
      message.msg_control = control.data();
      message.msg_controllen = CMSG_SPACE(bytes);
      cmsghdr* header = CMSG_FIRSTHDR(&message);
      *header = {CMSG_LEN(bytes), SOL_SOCKET, SCM_RIGHTS};
      memcpy(CMSG_DATA(header), descriptors.data(), bytes);
    }
    sendmsg(connection_, &message, MSG_NOSIGNAL);
    for (const int descriptor : descriptors) close(descriptor);
  }

  template <typename Address>
  bool TryAddress(int family, const Address& address) const {
    const int connection = socket(family, SOCK_STREAM, 0);
    if (connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
      return false;
    Reply("+", {connection});
    return true;
  }

  void Connect(uint16_t port) const {
    if (!TryAddress(AF_INET, sockaddr_in{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}) &&
        !TryAddress(AF_INET6, sockaddr_in6{AF_INET6, htons(port), 0, in6addr_loopback}))
      Reply("-nothing listens on its port " + std::to_string(port));
  }

  void RunWithPipes(const Command& command) const {
    std::array<std::array<int, 2>, 3> pipes{};
    for (auto& ends : pipes) {
      if (pipe2(ends.data(), O_CLOEXEC) != 0) return Reply(std::string("-") + strerror(errno));
    }
    Run(command, {pipes[0][0], pipes[1][1], pipes[2][1]}, {pipes[0][1], pipes[1][0], pipes[2][0]});
  }

  void RunInTerminal(const Command& command, const winsize& size) const {
    // Not openpty: in older glibc it looks up a group through NSS, which a static program cannot.
    constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    const int pty_master = open("/dev/ptmx", kFlags);
    const char* name = pty_master >= 0 && unlockpt(pty_master) == 0 ? ptsname(pty_master) : nullptr;
    const int pty_slave = name != nullptr ? open(name, kFlags) : -1;
    if (pty_slave < 0) return Reply(std::string("-cannot open a terminal: ") + strerror(errno));
    ioctl(pty_slave, TIOCSWINSZ, &size);
    Run(command, {pty_slave, pty_slave, pty_slave}, {pty_master});
  }

  void Run(const Command& command, Streams child_streams,
           const std::vector<int>& agent_descriptors) const {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    const int child_signals = signalfd(-1, &signals, SFD_CLOEXEC);
    const Child child = StartChild(command, child_streams);
    if (child.pid < 0) return Reply("-" + child.failure);
    Reply("+", agent_descriptors);
    for (const int stream : {child_streams.input, child_streams.output, child_streams.error})
      close(stream);

    std::array<pollfd, 2> events = {{{child_signals, POLLIN, 0}, {connection_, POLLIN, 0}}};
    int status = 0;
    while (waitpid(child.pid, &status, WNOHANG) == 0) {
      poll(events.data(), events.size(), -1);
      if (signalfd_siginfo info{};
          events[0].revents != 0 && read(child_signals, &info, sizeof info) < 0)
        return;
      if (events[1].revents == 0) continue;
      kill(-child.pid, SIGHUP);
      events[1].fd = -1;
    }
    Reply(std::to_string(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)));
  }

  const int connection_ = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
};

}  // namespace

void ForkTunnelServer(const std::string& folder, const Command& command) {
  if (fork() != 0) return;
  // The child inherits the supervisor's lock, and so must not outlive the supervisor.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  TunnelServer(folder).Serve(command);
  _exit(0);
}

}  // namespace drover::supervisor
