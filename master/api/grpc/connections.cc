#include "master/api/grpc/connections.h"

#include <absl/time/clock.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <queue>

#include "common/base/limits.h"
#include "master/api/grpc/channelz.h"

namespace drover::api {
namespace {

constexpr absl::Duration kCheckPeriod = absl::Milliseconds(100);

// Returns the socket's cookie, which the kernel never reuses for another socket.
uint64_t CookieOf(int socket) {
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  getsockopt(socket, SOL_SOCKET, SO_COOKIE, &cookie, &size);
  return cookie;
}

}  // namespace

struct Connections::Connection {
  Connection(int socket, TcpAddress peer)
      : socket(socket), cookie(CookieOf(socket)), peer(std::move(peer)) {}

  // Updates `held`. Returns false if the socket has been closed, in which case its descriptor may
  // have been reused.
  bool Measure() {
    const int64_t credited = credit.exchange(0);
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 || CookieOf(socket) != cookie)
      return false;
    const auto new_bytes = static_cast<int64_t>(info.tcpi_bytes_received - received);
    // A client responds to the data that it gets with pings and window updates, which occupy no
    // buffer.
    const int64_t control_bytes =
        authenticated
            ? std::min(static_cast<int64_t>(info.tcpi_bytes_acked - sent), 64 * limits::kKiB)
            : 0;
    held = std::max<int64_t>(0, held + new_bytes - credited - control_bytes);
    received = info.tcpi_bytes_received;
    silent = received == 0;
    sent = info.tcpi_bytes_acked;
    return true;
  }

  void Close() {
    closing = true;
    const Fd copy(fcntl(socket, F_DUPFD_CLOEXEC, 0));
    if (CookieOf(copy.get()) == cookie) shutdown(copy.get(), SHUT_RDWR);
  }

  const int socket;
  const uint64_t cookie;
  const TcpAddress peer;
  const std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
  // Guarded by Connections::mutex_.
  std::string holder = "strangers at " + peer.address;
  std::atomic<int64_t> credit = 0;
  std::atomic<bool> authenticated = false;
  std::atomic<bool> closing = false;
  std::atomic<bool> silent = false;
  // Used only by the thread of EnforceLimits. `held` estimates the bytes that are still in gRPC's
  // buffers.
  uint64_t received = 0;
  uint64_t sent = 0;
  int64_t held = 0;
};

void Connections::Add(int socket, const TcpAddress& peer) {
  auto connection = std::make_shared<Connection>(socket, peer);
  const std::lock_guard lock(mutex_);
  // One client port may connect to two addresses of this host. gRPC would report the same peer for
  // both, so the older connection is closed.
  if (const auto former = std::exchange(by_peer_[peer], std::move(connection))) former->Close();
  added_.notify_one();
}

void Connections::Credit(const TcpAddress& peer, const std::string& account, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto found = by_peer_.find(peer);
  if (found == by_peer_.end()) return;
  Connection& connection = *found->second;
  // The extra covers headers, frames and TLS records.
  connection.credit += static_cast<int64_t>(bytes + bytes / 64) + limits::kKiB;
  connection.holder = account;
  connection.authenticated = true;
}

void Connections::Exempt(const TcpAddress& peer) {
  const std::lock_guard lock(mutex_);
  by_peer_.erase(peer);
}

bool Connections::IsOpening(const TcpAddress& peer) {
  const std::lock_guard lock(mutex_);
  const auto found = by_peer_.find(peer);
  return found != by_peer_.end() && !found->second->authenticated && !found->second->silent;
}

void Connections::EnforceLimits() {
  while (true) {
    absl::SleepFor(kCheckPeriod);
    const ConnectionList all = Measure();
    Shed(all, "bytes of incomplete requests", max_bytes_,
         [](const Connection& tracked) { return tracked.held; });
    Shed(all, "connections", limits::kGrpcConnections,
         [](const Connection& /*tracked*/) { return 1; });
    LimitCalls(all);
  }
}

Connections::ConnectionList Connections::Measure() {
  ConnectionList all;
  {
    std::unique_lock lock(mutex_);
    added_.wait(lock, [this] { return !by_peer_.empty(); });
    for (const auto& [peer, connection] : by_peer_) all.push_back(connection);
  }
  std::erase_if(all, [this](const std::shared_ptr<Connection>& tracked) {
    if (tracked->Measure()) return false;
    const std::lock_guard lock(mutex_);
    if (const auto found = by_peer_.find(tracked->peer);
        found != by_peer_.end() && found->second == tracked)
      by_peer_.erase(found);
    return true;
  });
  return all;
}

void Connections::LimitCalls(const ConnectionList& all) {
  const int64_t total = CountOpenCalls();
  other_calls_ = std::min(other_calls_, total);
  if (total - other_calls_ <= limits::kGrpcCalls) return;
  std::map<TcpAddress, int64_t> calls = OpenCallsByPeer([this](const TcpAddress& peer) {
    const std::lock_guard lock(mutex_);
    return by_peer_.contains(peer);
  });
  other_calls_ = total;
  for (const auto& [peer, count] : calls) other_calls_ -= count;
  other_calls_ = std::max<int64_t>(other_calls_, 0);
  Shed(all, "calls", limits::kGrpcCalls,
       [&](const Connection& tracked) { return calls[tracked.peer]; });
}

void Connections::Shed(ConnectionList all, const char* what, int64_t limit,
                       const std::function<int64_t(const Connection&)>& weight) {
  std::erase_if(all, [](const auto& tracked) { return tracked->closing.load(); });
  int64_t total = 0;
  for (const auto& tracked : all) total += weight(*tracked);
  if (total <= limit) return;

  struct Usage {
    int64_t weight = 0;
    // Sorted with the heaviest first, and among equals the oldest first.
    std::deque<Connection*> connections;
    int closed = 0;
  };
  std::ranges::sort(
      all, {}, [&](const auto& tracked) { return std::pair(-weight(*tracked), tracked->began); });
  std::map<std::string, Usage> usage_by_holder;
  for (const std::lock_guard lock(mutex_); const auto& tracked : all) {
    Usage& usage = usage_by_holder[tracked->holder];
    usage.weight += weight(*tracked);
    usage.connections.push_back(tracked.get());
  }
  std::priority_queue<std::pair<int64_t, Usage*>> heaviest;
  for (auto& [holder, usage] : usage_by_holder) heaviest.emplace(usage.weight, &usage);
  while (total > limit) {
    Usage& usage = *heaviest.top().second;
    heaviest.pop();
    Connection& victim = *usage.connections.front();
    usage.connections.pop_front();
    victim.Close();
    ++usage.closed;
    total -= weight(victim);
    usage.weight -= weight(victim);
    heaviest.emplace(usage.weight, &usage);
  }
  for (const auto& [holder, usage] : usage_by_holder) {
    if (usage.closed == 0) continue;
    spdlog::warn("the gRPC port has over {} {}: closed {} of the connections of {}", limit, what,
                 usage.closed, holder);
  }
}

}  // namespace drover::api
