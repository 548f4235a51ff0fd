#include "agent/pods/probe.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <curl/curl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "agent/runtime/supervisor_request.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::agent {
namespace {

constexpr int kCancelPollMillis = 50;
// How much of the end of a failed command's output is shown.
constexpr size_t kShownOutputBytes = 300;

void KeepOutputTail(pollfd& source, std::string& tail) {
  if (source.revents == 0) return;
  std::array<char, 65536> buffer{};
  const ssize_t size = read(source.fd, buffer.data(), buffer.size());
  if (size == 0 || (size < 0 && errno != EAGAIN)) source.fd = -1;
  tail.append(buffer.data(), std::max<ssize_t>(size, 0));
  tail.erase(0, tail.size() - std::min(tail.size(), kShownOutputBytes));
}

absl::Status RunInContainer(const TaskContainer& container, std::vector<std::string> command,
                            absl::Duration timeout, Canceled canceled) {
  command.insert(command.begin(), "pipes");
  ASSIGN_OR_RETURN(SupervisorAnswer answer,
                   AskSupervisor(container.task.folder, container.index, command));
  if (answer.streams.size() != 3) return Invalid("its supervisor has not run the command");
  answer.streams[0] = Fd();
  std::array<pollfd, 3> events = {{{answer.streams[1].get(), POLLIN, 0},
                                   {answer.streams[2].get(), POLLIN, 0},
                                   {answer.connection.get(), POLLIN, 0}}};
  std::string output;
  for (const absl::Time deadline = SteadyNow() + timeout; events[2].revents == 0;) {
    if (canceled()) return absl::CancelledError();
    if (SteadyNow() > deadline) return absl::DeadlineExceededError("it timed out");
    poll(events.data(), events.size(), kCancelPollMillis);
    KeepOutputTail(events[0], output);
    KeepOutputTail(events[1], output);
  }
  const int code = ReceiveExitCode(answer.connection);
  if (code == 0) return absl::OkStatus();
  std::ranges::replace(output, '\n', ' ');
  absl::StripAsciiWhitespace(&output);
  return absl::UnknownError(
      absl::StrCat("it exited with ", code, output.empty() ? "" : ": ", ToText(output)));
}

// As in Kubernetes, any answer will do for a hook, while a probe needs a status below 400.
absl::Status Request(const std::string& pod_address, const v1::Probe& probe, bool is_hook,
                     Canceled canceled) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(),
                                                                 curl_easy_cleanup);
  curl_slist* list = nullptr;
  for (const std::string& header : probe.headers()) list = curl_slist_append(list, header.c_str());
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(list,
                                                                            curl_slist_free_all);
  const std::string url =
      absl::StrCat(probe.scheme() == "https" ? "https" : "http", "://",
                   HostAndPort(probe.host().empty() ? pod_address : probe.host(), probe.port()),
                   probe.path().starts_with('/') ? "" : "/", probe.path());
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_CONNECT_ONLY, probe.scheme().empty() ? 1L : 0L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT_MS,
                   is_hook ? 0L : 1000L * std::clamp(probe.timeout_seconds(), 1, 86400));
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, is_hook ? 0L : 1L);
  curl_easy_setopt(
      curl.get(), CURLOPT_WRITEFUNCTION,
      +[](char* /*data*/, size_t size, size_t count, void* /*unused*/) { return size * count; });
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFODATA, &canceled);
  curl_easy_setopt(
      curl.get(), CURLOPT_XFERINFOFUNCTION,
      +[](void* data, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
          curl_off_t /*sent*/) { return (*static_cast<Canceled*>(data))() ? 1 : 0; });
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  // As in Kubernetes, the certificate is not verified. The probe only checks that the server
  // answers.
  for (const CURLoption option :
       {CURLOPT_SSL_VERIFYPEER, CURLOPT_SSL_VERIFYHOST, CURLOPT_NOPROGRESS})
    curl_easy_setopt(curl.get(), option, 0L);
  const CURLcode result = curl_easy_perform(curl.get());
  return result == CURLE_OK ? absl::OkStatus() : absl::UnknownError(curl_easy_strerror(result));
}

}  // namespace

absl::Status RunProbe(ContainerDriver& driver, const TaskContainer& container,
                      const v1::Probe& probe, Canceled canceled) {
  if (probe.command().empty()) {
    return driver.InNetwork([&](const std::string& address) {
      return Request(address, probe, /*is_hook=*/false, canceled);
    });
  }
  // Kubernetes expands a probe's command, with the variables whose values the manifest spells out.
  Environment variables;
  for (const v1::Variable& variable : container.spec().variables()) {
    if (variable.has_text()) variables[variable.name()] = variable.text();
  }
  std::vector<std::string> command;
  for (const std::string& word : probe.command())
    command.push_back(Expand(word, variables, limits::kVariableBytes));
  return RunInContainer(container, std::move(command),
                        absl::Seconds(std::max(probe.timeout_seconds(), 1)), canceled);
}

absl::Status RunHook(ContainerDriver& driver, const TaskContainer& container, const v1::Probe& hook,
                     Canceled canceled) {
  if (hook.has_sleep_seconds()) {
    return SleepUnlessCanceled(absl::Seconds(hook.sleep_seconds()), canceled)
               ? absl::OkStatus()
               : absl::CancelledError();
  }
  if (hook.command().empty()) {
    return driver.InNetwork([&](const std::string& address) {
      return Request(address, hook, /*is_hook=*/true, canceled);
    });
  }
  return RunInContainer(container, {hook.command().begin(), hook.command().end()},
                        absl::InfiniteDuration(), canceled);
}

bool SleepUnlessCanceled(absl::Duration time, Canceled canceled) {
  for (const absl::Time end = SteadyNow() + time; SteadyNow() < end && !canceled();)
    absl::SleepFor(absl::Milliseconds(kCancelPollMillis));
  return !canceled();
}

}  // namespace drover::agent
