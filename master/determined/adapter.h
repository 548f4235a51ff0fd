#pragma once

#include <optional>

#include "master/api/http_answers.h"

// The routes that Determined 0.38's package calls. They translate into calls of drover.v1, with the
// caller's own credentials, and have no rules or storage of their own.
namespace drover::determined {

// Nothing if the path is not one of Determined's.
std::optional<api::HttpResponse> Answer(service::Service& service, const api::HttpRequest& request);

}  // namespace drover::determined
