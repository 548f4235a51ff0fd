#include "agent/pods/probe.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "agent/network/netlink.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::agent {
namespace {

absl::Status ProbeCommand(const DockerClient& docker, const TaskContainer& container,
                          const v1::Probe& probe, absl::Duration timeout) {
  ASSIGN_OR_RETURN(const nlohmann::json exec,
                   docker.Call({"POST",
                                "/containers/" + container.Name() + "/exec",
                                {{"Cmd", ArrayOf(probe.command())}}}));
  const std::string path = "/exec/" + exec.value("Id", "");
  RETURN_IF_ERROR(docker.Call({"POST", path + "/start", {{"Detach", true}}}).status());
  for (const absl::Time deadline = SteadyNow() + timeout; SteadyNow() < deadline;
       absl::SleepFor(absl::Milliseconds(50))) {
    ASSIGN_OR_RETURN(nlohmann::json state, docker.Call({"GET", path + "/json"}));
    if (state["ExitCode"] == 0 && state["Running"] == false) return absl::OkStatus();
    if (state["ExitCode"].is_number() && state["Running"] == false)
      return absl::UnknownError("it exited with " + state["ExitCode"].dump());
  }
  return absl::DeadlineExceededError("it timed out");
}

absl::Status ProbePort(const std::string& host, const v1::Probe& probe, absl::Duration timeout) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(),
                                                                 curl_easy_cleanup);
  curl_slist* list = nullptr;
  for (const std::string& header : probe.headers()) list = curl_slist_append(list, header.c_str());
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(list,
                                                                            curl_slist_free_all);
  const std::string url = absl::StrCat(probe.scheme() == "https" ? "https" : "http", "://",
                                       HostAndPort(host, probe.port()),
                                       probe.path().starts_with('/') ? "" : "/", probe.path());
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_CONNECT_ONLY, probe.scheme().empty() ? 1L : 0L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT_MS, absl::ToInt64Milliseconds(timeout));
  curl_easy_setopt(
      curl.get(), CURLOPT_WRITEFUNCTION,
      +[](char* /*data*/, size_t size, size_t count, void* /*unused*/) { return size * count; });
  for (const CURLoption option : {CURLOPT_NOSIGNAL, CURLOPT_FAILONERROR})
    curl_easy_setopt(curl.get(), option, 1L);
  // As in Kubernetes, the certificate is not verified. The probe only checks that the server
  // answers.
  for (const CURLoption option : {CURLOPT_SSL_VERIFYPEER, CURLOPT_SSL_VERIFYHOST})
    curl_easy_setopt(curl.get(), option, 0L);
  const CURLcode result = curl_easy_perform(curl.get());
  return result == CURLE_OK ? absl::OkStatus() : absl::UnknownError(curl_easy_strerror(result));
}

// Returns false if a stop was requested.
bool SleepUnlessStopped(absl::Duration time, const std::stop_token& stop) {
  for (const absl::Time end = SteadyNow() + time; SteadyNow() < end && !stop.stop_requested();)
    absl::SleepFor(absl::Milliseconds(50));
  return !stop.stop_requested();
}

}  // namespace

bool AwaitReadiness(const DockerClient& docker, const TaskContainer& container, const Fd& network,
                    const std::stop_token& stop) {
  const v1::Probe& probe = container.spec().readiness();
  const absl::Duration timeout = absl::Seconds(std::max(probe.timeout_seconds(), 1));
  const std::string& host =
      probe.host().empty() ? container.spec().environment().at("DROVER_ADDRESS") : probe.host();
  absl::Duration delay = absl::Seconds(probe.initial_delay_seconds());
  absl::Status last_logged;
  for (int passed = 0; passed < std::max(probe.successes(), 1);
       delay = absl::Seconds(std::max(probe.period_seconds(), 1))) {
    if (!SleepUnlessStopped(delay, stop)) return false;
    const absl::Status result =
        probe.command().empty()
            ? InNamespace(network, [&] { return ProbePort(host, probe, timeout); })
            : ProbeCommand(docker, container, probe, timeout);
    passed = result.ok() ? passed + 1 : 0;
    if (!result.ok() && std::exchange(last_logged, result) != result)
      container.task.folder.LogToTask(
          absl::StrCat(container.spec().name(), " is not ready yet: ", result.message()));
  }
  return true;
}

}  // namespace drover::agent
