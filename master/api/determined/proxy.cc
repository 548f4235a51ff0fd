// Determined's addresses of tasks' endpoints.
#include <re2/re2.h>

#include "common/net/http_client.h"
#include "master/api/determined/translation.h"
#include "master/api/http/task_proxy.h"

namespace drover::determined {

std::optional<api::HttpResponse> AnswerProxy(const Dependencies& master,
                                             const api::HttpRequest& request,
                                             const auth::Credentials& credentials) {
  // `det` opens a page of Determined's console, whose URL ends with the task's path. This redirects
  // to that path.
  static const RE2 kFrame(R"(^/det/interactive/.*serviceAddr=(/proxy/[\w-]+/\?token=\w+)$)");
  if (std::string link;
      request.path.starts_with("/det/") && RE2::FullMatch(UrlUnescape(request.path), kFrame, &link))
    return api::HttpResponse{307, "", {{"location", link}}};

  static const RE2 kTask(R"((/proxy/\d{8}-(\w{4})-4(\w{3})-8(\w{3})-(\d{12})(?::(\d+))?/)(.*))");
  api::ProxyTarget target = {.credentials = credentials};
  std::array<std::string, 3> key;
  int64_t job = 0;
  std::string port;
  if (!RE2::FullMatch(request.path, kTask, &target.prefix, key.data(), &key[1], &key[2], &job,
                      &port, &target.rest))
    return std::nullopt;
  target.attach.set_job_id(job);
  if (int number = 0; absl::SimpleAtoi(port, &number)) {
    target.attach.set_port(number);
  } else if (credentials.authorization.empty()) {
    target.attach.set_shell_key(key[0] + key[1] + key[2]);
  } else {
    v1::GetJobRequest get_job;
    get_job.set_id(job);
    const absl::StatusOr<v1::GetJobResponse> found =
        service::Requester(master.router, credentials).Call(get_job);
    if (found.ok() && !found->spec().endpoints().empty())
      target.attach.set_port(found->spec().endpoints(0).port());
  }
  return master.proxy.Forward(request, std::move(target));
}

}  // namespace drover::determined
