#pragma once

#include "master/api/kubernetes/exchange.h"
#include "master/api/kubernetes/write_queue.h"

namespace drover::kubernetes_api {

// discovery.cc. Returns null for a path that is not one of discovery or of OpenAPI.
Json DiscoveryDocument(const std::string& path);

// reading.cc
absl::StatusOr<HttpResponse> Read(Exchange& x);
// Returns the one item that the path names.
absl::StatusOr<ItemPtr> FindItem(Exchange& x);

// watch.cc
absl::StatusOr<HttpResponse> Watch(Exchange& x);

// writing.cc
HttpResponse CreateOrChange(Exchange& exchange, WriteQueue& writes);
absl::StatusOr<HttpResponse> Delete(Exchange& x);

// logs.cc, exec.cc and port_forward.cc
absl::StatusOr<HttpResponse> SendLog(Exchange& x);
absl::StatusOr<HttpResponse> Exec(Exchange& x);
absl::StatusOr<HttpResponse> ForwardPorts(Exchange& x);

}  // namespace drover::kubernetes_api
