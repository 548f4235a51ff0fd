#pragma once

#include <absl/status/status.h>
#include <grpcpp/grpcpp.h>

#include <atomic>
#include <memory>
#include <string>

#include "common/base/limits.h"
#include "common/net/duplex.h"
#include "common/net/route.h"

// What every user of gRPC shares. It is costly to compile: include it at the edges only.
namespace drover {

// A peer that is frozen or cut off is noticed within the sum of these two.
inline constexpr int kKeepaliveMillis = 2000;
inline constexpr int kKeepaliveTimeoutMillis = 6000;
// How long one try to connect may take.
inline constexpr int kConnectMillis = 3000;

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

// On gRPC's steady clock.
inline gpr_timespec RpcDeadline(absl::Duration timeout) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(absl::ToInt64Microseconds(timeout), GPR_TIMESPAN));
}

// Comes before any channel or server.
void PrepareGrpc();

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Route& route = {});

// Connections to a cluster's masters. Only the leader listens. Thread-safe.
class Masters {
 public:
  explicit Masters(const Route& route);

  // The one last used if it is connected, or else the first that connects. Null if none does.
  std::shared_ptr<grpc::Channel> Connect(absl::Duration timeout);
  // That one has said that it cannot serve, so another is preferred.
  void TryNext();
  // Whether one of them has neither answered nor refused yet. A try that has run out of time counts
  // as refused, since gRPC does not tell the two apart.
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
  // A client finds that out only by reading.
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
