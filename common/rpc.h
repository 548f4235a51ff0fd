#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>
#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

#include "common/limits.h"

// What every user of gRPC shares. It is costly to compile: include it at the edges only.
namespace drover {

// A peer that is frozen or cut off is noticed within the sum of these two.
inline constexpr int kKeepaliveMillis = 4000;
inline constexpr int kKeepaliveTimeoutMillis = 6000;

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

inline grpc::Status ToGrpc(const absl::Status& status) {
  // The message travels in a header, percent-encoded, and clients accept 8 KiB of headers.
  constexpr size_t kMostBytes = 6000;
  std::string message(status.message());
  if (message.size() > kMostBytes) message = message.substr(0, kMostBytes) + "\n(and more)";
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

// Debian's Abseil is built to record the order of all of gRPC's locks, under one lock of its own.
inline void SkipLockChecks() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

inline std::shared_ptr<grpc::Channel> Dial(const std::string& address) {
  SkipLockChecks();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 64 * limits::kKiB);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMillis);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMillis);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // gRPC's own back-off grows to two minutes, far beyond `agent_reconnect_wait`. The "minimum"
  // is really how long one try to connect may take.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3000);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

inline void AddToken(grpc::ClientContext& context, const std::string& token) {
  context.AddMetadata("authorization", "Bearer " + token);
}

}  // namespace drover
