#include "common/net/rpc.h"

#include <absl/time/clock.h>

#include "tests/support/catch.h"
#include "tests/support/scratch.h"

namespace drover {
namespace {

void AwaitFailure(grpc::Channel& channel) {
  while (channel.GetState(/*try_to_connect=*/true) != GRPC_CHANNEL_TRANSIENT_FAILURE)
    channel.WaitForConnected(RpcDeadline(absl::Milliseconds(10)));
}

TEST_CASE("a channel is replaced only once it has failed for long enough", "[common/net]") {
  const test::Scratch scratch;
  const std::string nobody = "unix:" + (scratch / "socket").native();
  RedialingChannel patient(nobody, {}, absl::Hours(1));
  RedialingChannel impatient(nobody, {}, absl::ZeroDuration());
  const auto kept = patient.Get();
  const auto replaced = impatient.Get();
  CHECK(impatient.Get() == replaced);

  AwaitFailure(*kept);
  AwaitFailure(*replaced);
  CHECK(patient.Get() == kept);
  CHECK(patient.Get() == kept);
  CHECK(impatient.Get() == replaced);
  CHECK(impatient.Get() != replaced);
}

}  // namespace
}  // namespace drover
