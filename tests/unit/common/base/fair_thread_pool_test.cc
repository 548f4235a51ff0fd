#include "common/base/fair_thread_pool.h"

#include <atomic>
#include <chrono>
#include <future>

#include "tests/support/catch.h"

namespace drover {
namespace {

TEST_CASE("one account's blocked work leaves threads for the others", "[common/base]") {
  std::promise<void> other_ran;
  const std::shared_future<void> unblocked = other_ran.get_future();
  std::atomic<int> done = 0;
  {
    FairThreadPool pool(/*threads=*/3, /*threads_per_account=*/2);
    for (int i = 0; i < 20; ++i) {
      pool.Run("eve", [&] {
        if (unblocked.wait_for(std::chrono::seconds(done == 0 ? 60 : 0)) ==
            std::future_status::ready)
          ++done;
      });
    }
    pool.Run("ann", [&] { other_ran.set_value(); });
  }
  CHECK(done == 20);
}

}  // namespace
}  // namespace drover
