#pragma once

#include <optional>

#include "master/api/http/responses.h"
#include "master/api/http/task_proxy.h"

// The routes that Determined 0.38's Python package calls. They translate into calls of drover.v1,
// made with the caller's own credentials, and have no rules or storage of their own.
namespace drover::determined {

// The parts of the master that the routes use. Everything but logins and the master's description
// goes through the router.
struct Dependencies {
  const Reloadable<config::MasterConfig>& config;
  std::string cluster_id;
  const auth::Directory& directory;
  service::Router& router;
  const api::TaskProxy& proxy;
};

// Handles a request, or returns nullopt if its path is not one of Determined's.
std::optional<api::HttpResponse> Answer(const Dependencies& master,
                                        const api::HttpRequest& request);

}  // namespace drover::determined
