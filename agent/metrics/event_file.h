#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>
#include <vector>

#include "drover/v1/agent.pb.h"

namespace drover::agent {

// TensorBoard's event files, which are sequences of TFRecords.

struct Scalar {
  int64_t step;
  std::string tag;
  double value;
};

struct EventSource {
  int64_t size;
  // Returns up to `length` bytes from `offset`.
  std::function<std::string(int64_t offset, size_t length)> read;
};

// Whether the file still has the bytes before the position's offset that it had.
bool IsContinuation(const EventSource& file, const v1::CollectorState::EventFile& position);

// Moves `position` to the file's end.
void SkipEvents(const EventSource& file, v1::CollectorState::EventFile& position);

// Adds the scalars of the whole records after `position`, and advances that, until there are about
// `max_scalars`. Returns DATA_LOSS if it has met a damaged record, which it passes over if its
// length is intact.
absl::Status ReadEvents(const EventSource& file, v1::CollectorState::EventFile& position,
                        size_t max_scalars, std::vector<Scalar>& scalars);

}  // namespace drover::agent
