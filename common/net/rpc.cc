#include "common/net/rpc.h"

#include <absl/synchronization/mutex.h>
#include <absl/time/clock.h>
#include <grpc/support/log.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <iostream>
#include <mutex>

#include "common/base/time.h"

// Later releases of gRPC log through Abseil.
#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

namespace drover {
namespace {

std::shared_ptr<grpc::ChannelCredentials> CredentialsFor(const Route& route) {
  namespace tls = grpc::experimental;
  if (!route.tls) return grpc::InsecureChannelCredentials();
  const pki::KeyPair& identity = route.identity;
  if (!route.skip_verify)
    return grpc::SslCredentials({route.authority, identity.key, identity.certificate});
  tls::TlsChannelCredentialsOptions options;
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(std::make_shared<tls::NoOpCertificateVerifier>());
  if (!identity.key.empty()) {
// The replacements for these deprecated calls exist only in gRPC's latest releases.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    options.set_certificate_provider(std::make_shared<tls::StaticDataCertificateProvider>(
        std::vector<tls::IdentityKeyCertPair>{{identity.key, identity.certificate}}));
    options.watch_identity_key_cert_pairs();
#pragma GCC diagnostic pop
  }
  return tls::TlsCredentials(options);
}

// gRPC logs every failed handshake, which can happen several times a second.
void LogUnlessRepeated(std::string message) {
  static std::mutex mutex;
  static auto& last = *new std::string;  // gRPC's threads outlive main().
  const std::lock_guard lock(mutex);
  if (last != message) std::cerr << "gRPC: " + message + "\n";
  last = std::move(message);
}

#if GRPC_CPP_VERSION_MINOR >= 65
void RedirectGrpcLog() {
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      if (entry.log_severity() >= absl::LogSeverity::kError)
        LogUnlessRepeated(std::string(entry.text_message()));
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);
}
#else
void RedirectGrpcLog() {
  gpr_set_log_function([](gpr_log_func_args* entry) { LogUnlessRepeated(entry->message); });
}
#endif

}  // namespace

void PrepareGrpc() {
  // Debian's Abseil has deadlock detection on, which records the order of all of gRPC's locks under
  // one global lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  static std::once_flag once;
  std::call_once(once, RedirectGrpcLog);
}

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Route& route) {
  PrepareGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 64 * limits::kKiB);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMillis);
  // Newer gRPC has a second timeout, of a minute, for when another ping is already on its way.
  for (const char* name : {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms"})
    arguments.SetInt(name, kKeepaliveTimeoutMillis);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // gRPC's own back-off grows to two minutes, far beyond `agent_reconnect_wait`. The "minimum"
  // is really how long one try to connect may take.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectMillis);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  if (!route.server_name.empty()) arguments.SetSslTargetNameOverride(route.server_name);
  return grpc::CreateCustomChannel(address, CredentialsFor(route), arguments);
}

Masters::Masters(const Route& route) {
  for (const std::string& address : route.addresses) channels_.push_back(Dial(address, route));
}

std::shared_ptr<grpc::Channel> Masters::Connect(absl::Duration timeout) {
  const absl::Time deadline = SteadyNow() + timeout;
  // All channels connect concurrently. Each is waited on briefly in turn, so that it makes
  // progress.
  const absl::Duration turn =
      channels_.size() > 1 ? absl::Milliseconds(20) : absl::InfiniteDuration();
  for (size_t next = current_; SteadyNow() < deadline; ++next) {
    const std::shared_ptr<grpc::Channel>& channel = channels_[next % channels_.size()];
    if (channel->WaitForConnected(RpcDeadline(std::min(turn, deadline - SteadyNow())))) {
      current_ = next;
      return channel;
    }
  }
  return nullptr;
}

void Masters::TryNext() { ++current_; }

bool Masters::is_undecided() const {
  return std::ranges::any_of(channels_, [](const auto& channel) {
    return channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_TRANSIENT_FAILURE;
  });
}

}  // namespace drover

// Debian 12's Abseil waits until a time of the wall clock, and so do gRPC's timers through it. A
// clock that was set back by an hour would stop all keepalives and reconnections for an hour. The
// linker sends Abseil's system calls here, where such a wait moves to the steady clock.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,google-runtime-int,readability-identifier-naming)
extern "C" long __real_syscall(long number, ...);

extern "C" long __wrap_syscall(long number, long first, long operation, long third,
                               const timespec* deadline, long fifth, long sixth) {
  timespec steady{};
  if (number == SYS_futex && (operation & FUTEX_CLOCK_REALTIME) != 0 && deadline != nullptr) {
    timespec wall{};
    clock_gettime(CLOCK_REALTIME, &wall);
    clock_gettime(CLOCK_MONOTONIC, &steady);
    const absl::Duration left = absl::TimeFromTimespec(*deadline) - absl::TimeFromTimespec(wall);
    steady =
        absl::ToTimespec(absl::TimeFromTimespec(steady) + std::max(left, absl::ZeroDuration()));
    deadline = &steady;
    operation &= ~FUTEX_CLOCK_REALTIME;
  }
  return __real_syscall(number, first, operation, third, deadline, fifth, sixth);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,google-runtime-int,readability-identifier-naming)
