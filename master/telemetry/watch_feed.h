#pragma once

#include <memory>
#include <optional>

#include "master/auth/rights.h"
#include "master/store/database.h"
#include "master/telemetry/feed.h"
#include "master/telemetry/watch_broadcaster.h"

namespace drover::telemetry {

// Returns a feed of the current state of the jobs and experiments that the filter names, and then
// of each change to them, until all have finished.
std::unique_ptr<Feed<v1::WatchResponse>> OpenWatchFeed(store::Database& database,
                                                       WatchBroadcaster& broadcaster,
                                                       const WatchBroadcaster::Filter& filter,
                                                       const Wake& wake);

// Returns a feed of every change that the caller may see, from now on or from `resume_token`, which
// an earlier watch gave. The feed keeps `permit` for as long as it lives.
FeedOr<v1::WatchResponse> OpenClusterWatchFeed(store::Database& database,
                                               WatchBroadcaster& broadcaster,
                                               const auth::Caller& caller,
                                               const std::string& resume_token, const Wake& wake,
                                               std::shared_ptr<const void> permit);

}  // namespace drover::telemetry
