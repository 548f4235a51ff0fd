#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

struct z_stream_s;

// As much of SPDY/3.1 as `kubectl port-forward` needs of a server. Its client opens every stream,
// and uses no flow control.
namespace drover::kubernetes_api::spdy {

struct Frame {
  enum Type { kData, kOpen, kReset, kPing };

  Type type;
  // For a ping, its identifier.
  uint32_t stream = 0;
  // The sender has no more for this stream.
  bool last = false;
  std::string data;
  // For kOpen.
  std::map<std::string, std::string> headers;
};

// Splits one connection's bytes into frames. Frames of other types are skipped.
class Reader {
 public:
  Reader();

  // Returns the frames that these bytes complete. After an error the connection is of no more use.
  absl::StatusOr<std::vector<Frame>> Read(absl::string_view bytes);

 private:
  absl::StatusOr<std::map<std::string, std::string>> ReadHeaders(absl::string_view compressed);

  std::string unread_;
  // A connection's headers are one compressed stream.
  std::shared_ptr<z_stream_s> inflater_;
};

std::string DataFrame(uint32_t stream, absl::string_view data, bool last);
// Accepts a stream. `first` says whether it is the first such frame of the connection.
std::string ReplyFrame(uint32_t stream, bool first);
std::string PingFrame(uint32_t id);

}  // namespace drover::kubernetes_api::spdy
