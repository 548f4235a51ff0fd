#pragma once

#include <absl/status/status.h>
#include <grpcpp/grpcpp.h>

#include <atomic>
#include <memory>
#include <string>

#include "common/base/limits.h"
#include "common/net/duplex.h"
#include "common/net/route.h"

// Helpers for gRPC's clients and servers. This header is slow to compile, so include it only in
// adapters.
namespace drover {

// A peer that is frozen or cut off is noticed within the sum of these two.
inline constexpr int kKeepaliveMillis = 2000;
inline constexpr int kKeepaliveTimeoutMillis = 6000;
// How long one connection attempt may take.
inline constexpr int kConnectMillis = 3000;

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

inline grpc::Status ToGrpc(const absl::Status& status) {
  // The message travels in a header, percent-encoded, and clients accept 8 KiB of headers.
  constexpr size_t kMaxBytes = 6000;
  std::string message(status.message());
  if (message.size() > kMaxBytes) message = message.substr(0, kMaxBytes) + "\n(and more)";
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

// Returns the time `timeout` from now, on gRPC's monotonic clock.
inline gpr_timespec RpcDeadline(absl::Duration timeout) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(absl::ToInt64Microseconds(timeout), GPR_TIMESPAN));
}

// Sets gRPC up for this process. It must be called before any channel or server is created.
void PrepareGrpc();

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Route& route = {});

// Connections to a cluster's masters. Only the leader listens. Thread-safe.
class Masters {
 public:
  explicit Masters(const Route& route);

  // Returns the channel last used if it is connected, or else the first that connects. Returns null
  // if none connects within `timeout`.
  std::shared_ptr<grpc::Channel> Connect(absl::Duration timeout);
  // Makes Connect prefer the next master. Call it when the current one has said that it cannot
  // serve.
  void TryNext();
  // Whether some master has neither accepted nor refused the connection yet. An attempt that has
  // timed out counts as refused, since gRPC does not tell the two apart.
  bool is_undecided() const;

 private:
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
  std::atomic<size_t> current_ = 0;
};

// Either side of a call that streams pieces both ways.
template <typename Context, typename Stream>
class RpcDuplex : public Duplex {
 public:
  RpcDuplex(Context& context, Stream& stream) : context_(context), stream_(stream) {}

  bool Read(v1::Piece& piece) override { return stream_.Read(&piece); }
  bool Write(const v1::Piece& piece) override { return stream_.Write(piece); }
  void Cancel() override { context_.TryCancel(); }
  // Always false on the client's side, which learns that its peer is gone only by reading.
  bool IsPeerGone() const override {
    if constexpr (requires { context_.IsCancelled(); }) return context_.IsCancelled();
    return false;
  }

 private:
  Context& context_;
  Stream& stream_;
};

inline void AddToken(grpc::ClientContext& context, const std::string& token) {
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
}

}  // namespace drover
