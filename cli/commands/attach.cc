// drover exec and drover port-forward.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <poll.h>
#include <re2/re2.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <iostream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cli/commands/shared.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/duplex.h"
#include "common/net/listener.h"
#include "common/os/process.h"

namespace drover::cli {
namespace {

v1::Terminal LocalTerminal() {
  winsize size = {24, 80};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  v1::Terminal terminal;
  terminal.set_rows(size.ws_row);
  terminal.set_columns(size.ws_col);
  terminal.set_type(Variable("TERM").empty() ? "xterm" : ToText(Variable("TERM")));
  return terminal;
}

// This process's standard streams. With a terminal, every key goes to the task as it is typed.
class StandardStreams : public Duplex {
 public:
  explicit StandardStreams(bool terminal)
      : raw_(terminal && tcgetattr(STDIN_FILENO, &saved_settings_) == 0) {}
  StandardStreams(const StandardStreams&) = delete;
  StandardStreams& operator=(const StandardStreams&) = delete;
  ~StandardStreams() override {
    if (raw_) tcsetattr(STDIN_FILENO, TCSADRAIN, &saved_settings_);
  }

  bool Read(v1::Piece& piece) override {
    // Until the tunnel is open, Ctrl-C must still interrupt.
    if (termios settings = saved_settings_; raw_ && !std::exchange(raw_mode_set_, true)) {
      cfmakeraw(&settings);
      tcsetattr(STDIN_FILENO, TCSADRAIN, &settings);
    }
    for (pollfd input = {STDIN_FILENO, POLLIN, 0}; !closed_ && poll(&input, 1, 50) <= 0;) {
      const v1::Terminal now = LocalTerminal();
      if (!raw_ || (now.rows() == size_.rows() && now.columns() == size_.columns())) continue;
      *piece.mutable_terminal() = size_ = now;
      return true;
    }
    std::string& data = *piece.mutable_data();
    data.resize(limits::kPieceBytes);
    data.resize(closed_ ? 0 : std::max<ssize_t>(read(STDIN_FILENO, data.data(), data.size()), 0));
    return !data.empty();
  }
  bool Write(const v1::Piece& piece) override {
    if (piece.done()) {
      exit_code_ = piece.exit_code();
      closed_ = true;
    }
    return WriteAll(STDOUT_FILENO, piece.data()).ok() &&
           WriteAll(STDERR_FILENO, piece.error_data()).ok();
  }
  void Cancel() override { closed_ = true; }
  bool IsPeerGone() const override { return false; }

  int exit_code() const { return exit_code_; }

 private:
  termios saved_settings_{};
  const bool raw_;
  bool raw_mode_set_ = false;
  v1::Terminal size_ = LocalTerminal();
  std::atomic<bool> closed_ = false;
  int exit_code_ = 0;
};

absl::Status Attach(Client& client, const v1::AttachRequest& attach_request, Duplex& local) {
  return client.Retry(/*streaming=*/true, [&](Client::Stub& stub, grpc::ClientContext& context) {
    const auto stream = stub.Attach(&context);
    v1::Piece first;
    *first.mutable_to() = attach_request;
    if (!stream->Write(first) || !stream->Read(&first)) return FromGrpc(stream->Finish());
    RpcDuplex task(context, *stream);
    return Relay(local, task) ? absl::OkStatus()
                              : absl::AbortedError("the connection to the task broke");
  });
}

[[noreturn]] void ForwardAll(Client& client, const Listener& listener,
                             const v1::AttachRequest& attach_request) {
  while (true) {
    std::thread([&client, &attach_request, connection = listener.Accept().first]() mutable {
      SocketDuplex local(std::move(connection));
      const absl::Status status = Attach(client, attach_request, local);
      if (!status.ok() && !absl::IsAborted(status))
        std::cerr << "drover: " + Printable(status.message()) + "\n";
    }).detach();
  }
}

}  // namespace

absl::StatusOr<Target> FindJob(const Globals& globals, const std::string& text) {
  ASSIGN_OR_RETURN(Target target, FindTarget(globals, text));
  if (target.reference.is_job()) return target;
  v1::ListJobsRequest request;
  request.set_experiment_id(target.reference.id);
  ASSIGN_OR_RETURN(const v1::ListJobsResponse trials,
                   target.client->Call(&Client::Stub::ListJobs, request));
  if (trials.jobs_size() != 1)
    return Invalid("name one of its trials; drover list trials ", text, " shows them");
  target.reference = JobId{trials.jobs(0).id()};
  return target;
}

Outcome Exec(const Globals& globals, const AttachOptions& options) {
  if (!std::ranges::all_of(options.command, IsText))
    return Invalid("the command is not UTF-8 text");
  ASSIGN_OR_RETURN(const Target target, FindJob(globals, options.reference));
  v1::AttachRequest attach_request;
  attach_request.set_job_id(target.reference.id);
  attach_request.set_rank(options.rank);
  attach_request.set_container(ToText(options.container));
  const std::vector<std::string> shell = {"sh", "-c",
                                          "command -v bash >/dev/null && exec bash; exec sh"};
  for (const std::string& word : options.command.empty() ? shell : options.command)
    attach_request.add_command(word);
  if (options.terminal.value_or(isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1))
    *attach_request.mutable_terminal() = LocalTerminal();
  StandardStreams local(attach_request.has_terminal());
  RETURN_IF_ERROR(Attach(*target.client, attach_request, local));
  return local.exit_code();
}

Outcome PortForward(const Globals& globals, const AttachOptions& options) {
  if (options.stdio ? options.forwards.size() > 1 : options.forwards.empty())
    return Invalid("give ports, as in: drover port-forward job/12 8000 9001:80");
  ASSIGN_OR_RETURN(const Target target, FindJob(globals, options.reference));
  RETURN_IF_ERROR(target.client->GetJob(target.reference.id).status());
  v1::AttachRequest attach_request;
  attach_request.set_job_id(target.reference.id);
  attach_request.set_rank(options.rank);
  std::vector<std::pair<Listener, v1::AttachRequest>> listeners;
  for (const std::string& forward : options.forwards) {
    const bool has_local_port = absl::StrContains(forward, ':');
    uint16_t local_port = 0;
    uint16_t remote_port = 0;
    if (!RE2::FullMatch(has_local_port ? forward : absl::StrCat(forward, ":", forward),
                        R"((\d+):(\d+))", &local_port, &remote_port))
      return Invalid(Quote(forward), " is not [LOCAL:]PORT");
    attach_request.set_port(remote_port);
    if (options.stdio) break;
    ASSIGN_OR_RETURN(Listener listener, Listener::Open("127.0.0.1", local_port));
    std::cout << "127.0.0.1:" << listener.port() << " leads to port " << remote_port << " of "
              << target.reference.ToString() << '\n';
    listeners.emplace_back(std::move(listener), attach_request);
  }
  std::cout.flush();
  std::vector<std::jthread> threads;
  threads.reserve(listeners.size());
  for (const auto& entry : listeners)
    threads.emplace_back([&] { ForwardAll(*target.client, entry.first, entry.second); });
  for (std::jthread& thread : threads) thread.join();
  StandardStreams local(/*terminal=*/false);
  RETURN_IF_ERROR(Attach(*target.client, attach_request, local));
  return 0;
}

}  // namespace drover::cli
