// drover up and drover down.

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <future>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/client/client.h"
#include "cli/local/daemon.h"
#include "cli/local/layout.h"
#include "cli/local/postgres.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/os/signals.h"

namespace drover::cli {
namespace local {
namespace {

constexpr char kUser[] = "admin";

Daemon MasterDaemon(const Layout& layout) {
  return {"drover-master", layout.dir(), layout.dir() / "master.pid", layout.dir() / "master.log"};
}

Daemon AgentDaemon(const Layout& layout, int number) {
  const fs::path folder = layout.agent_dir(number);
  return {"drover-agent", folder, folder.native() + ".pid", folder.native() + ".log"};
}

// Includes the folders of agents that an earlier, larger cluster had.
int CountAgentFolders(const Layout& layout) {
  int count = 0;
  while (Exists(layout.agent_file(count + 1))) ++count;
  return count;
}

// One `up` or `down` at a time.
absl::StatusOr<Fd> LockCluster(const Layout& layout) {
  ASSIGN_OR_RETURN(Fd lock, Open(layout.dir(), O_RDONLY | O_DIRECTORY));
  TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX));
  return lock;
}

// Starts whatever is not running, again and again, until the master sees every agent.
class ClusterStarter {
 public:
  ClusterStarter(const Layout& layout, Settings settings)
      : layout_(layout), settings_(std::move(settings)) {}

  absl::Status Run() {
    const absl::Time deadline = SteadyNow() + absl::Minutes(2);
    for (; SteadyNow() < deadline; absl::SleepFor(absl::Milliseconds(10))) {
      if (!settings_.external_db) RETURN_IF_ERROR(EnsurePostgres(layout_.postgres_dir()));
      RETURN_IF_ERROR(EnsureMaster());
      ASSIGN_OR_RETURN(const auto joined, JoinTimes());
      if (!joined) continue;
      bool ready = true;
      for (int number = 1; number <= settings_.agents; ++number) {
        ASSIGN_OR_RETURN(const absl::Time started, EnsureAgent(number));
        const auto found = joined->find(Layout::AgentName(number));
        if (found != joined->end() && found->second >= started) continue;
        ready = false;
        unready_agent_ = AgentDaemon(layout_, number);
      }
      if (ready) return absl::OkStatus();
    }
    return unready_agent_.value_or(MasterDaemon(layout_)).Failure("did not become ready");
  }

  const ClientFile& client_file() const { return client_file_; }

 private:
  struct Child {
    pid_t pid;
    absl::Time started;
  };

  absl::Status Launch(const Daemon& daemon, const std::vector<std::string>& flags) {
    const absl::Time now = absl::Now();
    ASSIGN_OR_RETURN(const pid_t pid, daemon.Start(SpawnOf(daemon.program, flags, daemon.folder)));
    children_[daemon.pid_file] = {pid, now};
    return ReplaceFile(daemon.pid_file, absl::StrCat(pid, "\n"), /*sync=*/false);
  }

  // Returns an error if this command started the process and it has since exited.
  absl::StatusOr<bool> IsRunning(const Daemon& daemon) const {
    const auto child = children_.find(daemon.pid_file);
    if (child == children_.end()) return daemon.Find().has_value();
    if (waitpid(child->second.pid, nullptr, WNOHANG) == 0) return true;
    return daemon.Failure("exited");
  }

  absl::Status EnsureMaster() {
    const Daemon master = MasterDaemon(layout_);
    absl::StatusOr<bool> running = IsRunning(master);
    // Another program may have taken a port since it was found free.
    if (!running.ok() && absl::StrContains(running.status().message(), "cannot listen") &&
        ++port_conflicts_ < 5) {
      running = false;
    }
    RETURN_IF_ERROR(running.status());
    if (!*running) {
      ASSIGN_OR_RETURN(const bool moved, ChoosePorts(layout_, settings_));
      // The agents are restarted with the new port. Their tasks keep running.
      for (int number = 1; moved && number <= settings_.agents; ++number) {
        AgentDaemon(layout_, number).Stop(SIGTERM);
        children_.erase(AgentDaemon(layout_, number).pid_file);
      }
    }
    if (!*running || client_file_.token.empty()) RETURN_IF_ERROR(WriteCredentials());
    return *running ? absl::OkStatus() : Launch(master, MasterFlags(layout_, settings_));
  }

  absl::StatusOr<std::string> CreateToken(const char* flag, const char* name) const {
    std::vector<std::string> flags = MasterFlags(layout_, settings_);
    flags.insert(flags.end(), {flag, name});
    return RunToEnd(SpawnOf("drover-master", flags, layout_.dir()));
  }

  absl::Status WriteCredentials() {
    if (!Exists(layout_.agent_token_file())) {
      ASSIGN_OR_RETURN(const std::string token, CreateToken("--create-agent-token", "local"));
      RETURN_IF_ERROR(ReplaceFile(layout_.agent_token_file(), token + "\n"));
    }
    if (Exists(layout_.client_file())) {
      ASSIGN_OR_RETURN(client_file_, ReadClientFile(layout_.client_file()));
    } else {
      client_file_.user = kUser;
      ASSIGN_OR_RETURN(client_file_.token, CreateToken("--create-user-token", kUser));
      ASSIGN_OR_RETURN(client_file_.password, CreateToken("--reset-password", kUser));
    }
    client_file_.master = HostAndPort(settings_.host, settings_.grpc_port);
    client_file_.allow_plain_text = !IsLoopback(settings_.host);
    client_file_.http = "http://" + HostAndPort(settings_.host, settings_.http_port);
    return WriteClientFile(layout_.client_file(), client_file_);
  }

  // Starts the agent unless it runs. Returns its start time if this command started it, and
  // otherwise the infinite past.
  absl::StatusOr<absl::Time> EnsureAgent(int number) {
    const Daemon agent = AgentDaemon(layout_, number);
    ASSIGN_OR_RETURN(const bool running, IsRunning(agent));
    if (!running) {
      RETURN_IF_ERROR(
          Launch(agent, {"--config-file", layout_.agent_file(number), "--master-host",
                         settings_.host, "--master-grpc-port", absl::StrCat(settings_.grpc_port)}));
    }
    const auto child = children_.find(agent.pid_file);
    return child == children_.end() ? absl::InfinitePast() : child->second.started;
  }

  // Returns when each connected agent joined, or nullopt while the master does not answer.
  absl::StatusOr<std::optional<std::map<std::string, absl::Time>>> JoinTimes() const {
    Client client({.addresses = {client_file_.master}}, client_file_.token);
    // Short, since the master may have died and need starting.
    client.SetTimeout(absl::Milliseconds(300));
    std::map<std::string, absl::Time> times;
    const absl::Status listed =
        client.ForEachPage(&Client::Stub::ListAgents, v1::ListAgentsRequest(),
                           [&](const v1::ListAgentsResponse& page) {
                             for (const v1::Agent& agent : page.agents()) {
                               if (agent.state() == v1::AGENT_STATE_CONNECTED)
                                 times[agent.info().name()] = FromProto(agent.state_time());
                             }
                           });
    if (listed.ok()) return times;
    if (absl::IsUnauthenticated(listed))
      return absl::UnauthenticatedError("the token in " + layout_.client_file().native() +
                                        " has been revoked; delete that file to get a new one");
    return std::nullopt;
  }

  const Layout& layout_;
  Settings settings_;
  ClientFile client_file_;
  std::map<fs::path, Child> children_;
  std::optional<Daemon> unready_agent_;
  int port_conflicts_ = 0;
};

bool IsAnyRunning(const Layout& layout) {
  for (int number = CountAgentFolders(layout); number > 0; --number) {
    if (AgentDaemon(layout, number).Find()) return true;
  }
  return MasterDaemon(layout).Find().has_value();
}

// The master stops first, so that it does not restart the tasks that are being stopped.
absl::Status StopAll(const Layout& layout) {
  std::error_code ignored;
  MasterDaemon(layout).Stop(SIGTERM);
  fs::remove(MasterDaemon(layout).pid_file, ignored);
  std::vector<std::future<absl::Status>> stops;
  for (int number = CountAgentFolders(layout); number > 0; --number) {
    const Daemon agent = AgentDaemon(layout, number);
    agent.Stop(SIGTERM);
    fs::remove(agent.pid_file, ignored);
    if (fs::is_empty(agent.folder / "attempts", ignored) || ignored) continue;
    const Spawn stop = SpawnOf(
        agent.program, {"--config-file", layout.agent_file(number), "--stop-tasks"}, layout.dir());
    stops.push_back(std::async(std::launch::async, [stop] { return RunToEnd(stop).status(); }));
  }
  absl::Status status;
  for (std::future<absl::Status>& stop : stops) status.Update(stop.get());
  PostgresDaemon(layout.postgres_dir()).Stop(SIGINT);
  return status;
}

// Returns a link to the console that also logs in, unless the admin's password is no longer the one
// in the file.
std::string ConsoleLink(const ClientFile& file) {
  v1::LoginRequest request;
  request.set_user(file.user);
  request.set_password(file.password);
  request.set_for_code(true);
  const auto client = Client::Open(file);
  const absl::StatusOr<v1::Token> code = client.ok() ? (*client)->Login(request) : client.status();
  return file.http + (code.ok() ? "/#/?code=" + code->secret() : "/");
}

absl::Status StartAll(const Layout& layout, const UpOptions& options) {
  RETURN_IF_ERROR(CreateFolders(layout.dir().parent_path()));
  if (mkdir(layout.dir().c_str(), 0711) != 0 && errno != EEXIST)
    return ErrnoError("cannot create ", layout.dir().native());
  ASSIGN_OR_RETURN(const Fd lock, LockCluster(layout));
  const bool running = IsAnyRunning(layout);
  const bool fresh = !Exists(layout.postgres_dir()) && !Exists(layout.client_file());
  ASSIGN_OR_RETURN(const Settings settings, Configure(layout, options, running));
  if (!settings.master.value("/security/tls/cert"_json_pointer, "").empty())
    return Invalid("security.tls: a local cluster has none; run drover-master itself");
  ClusterStarter starter(layout, settings);
  if (absl::Status started = starter.Run(); !started.ok()) {
    // A new cluster is not left half started. An existing one may have tasks, and is left as it is.
    if (fresh) StopAll(layout).IgnoreError();
    return started;
  }
  std::cout << "Drover is up at " << starter.client_file().master << " with "
            << Count(settings.agents, "agent") << ". Its state is in " << layout.dir().native()
            << ".\n";
  if (layout.dir() != Layout("").dir() ||
      (Exists(LoginFile()) && LoginFile() != layout.client_file())) {
    std::cout << "To use it: export DROVER_CONFIG=" << layout.client_file().native() << '\n';
  }
  std::cout << "Its console: " << ConsoleLink(starter.client_file()) << '\n';
  return absl::OkStatus();
}

}  // namespace
}  // namespace local

Outcome Up(const UpOptions& options) {
  if (!options.detach) HoldStopSignals();
  RETURN_IF_ERROR(local::StartAll(local::Layout(options.dir), options));
  if (options.detach) return 0;
  signal(SIGCHLD, SIG_IGN);
  std::cout << "Press Ctrl-C to stop it.\n" << std::flush;
  // Also ends if `drover down` is run elsewhere.
  const local::Daemon master = local::MasterDaemon(local::Layout(options.dir));
  while (!WaitForStopSignal(absl::Seconds(1))) {
    if (!Exists(master.pid_file)) return 0;
  }
  signal(SIGCHLD, SIG_DFL);
  return Down(options.dir);
}

Outcome Down(const std::string& dir) {
  const local::Layout layout(dir);
  if (!Exists(layout.settings_file())) {
    std::cerr << "drover: there is no cluster in " << layout.dir().native() << '\n';
    return 0;
  }
  ASSIGN_OR_RETURN(const Fd lock, local::LockCluster(layout));
  RETURN_IF_ERROR(local::StopAll(layout));
  std::cout << "Drover is down. Its data stays in " << layout.dir().native() << ".\n";
  return 0;
}

}  // namespace drover::cli
