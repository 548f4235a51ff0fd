// Shows what has happened to a job and its attempts as events.

#include <absl/strings/str_cat.h>

#include "common/base/time.h"
#include "common/model/reference.h"
#include "master/api/kubernetes/item.h"

namespace drover::kubernetes_api {
namespace {

struct Occurrence {
  std::string reason;
  std::string message;
  google::protobuf::Timestamp time;
  bool is_warning = false;
};

ItemPtr EventAbout(const Json& involved, const std::string& version, const Occurrence& what) {
  const Resource& events = *std::ranges::find(Resources(), "Event", &Resource::kind);
  const std::string uid =
      UidOf(involved["uid"].get<std::string>() + what.reason + what.time.SerializeAsString());
  const std::string time = TimeText(what.time);
  return MakeItem(events,
                  {{"metadata",
                    {{"name", absl::StrCat(involved["name"].get<std::string>(), ".",
                                           absl::Hex(absl::ToUnixMicros(FromProto(what.time))),
                                           uid.substr(32))},
                     {"namespace", involved["namespace"]},
                     {"uid", uid},
                     {"resourceVersion", version},
                     {"creationTimestamp", time}}},
                   {"involvedObject", involved},
                   {"reason", what.reason},
                   {"message", what.message},
                   {"type", what.is_warning ? "Warning" : "Normal"},
                   {"count", 1},
                   {"firstTimestamp", time},
                   {"lastTimestamp", time},
                   {"source", {{"component", "drover"}}}});
}

std::vector<Occurrence> HistoryOf(const v1::Job& job) {
  std::vector<Occurrence> all = {
      {"Created", absl::StrCat("Accepted as job/", job.id()), job.create_time()}};
  if (job.has_start_time()) all.push_back({"Started", "Its first pods started", job.start_time()});
  if (IsFinished(job.phase())) {
    const bool failed = job.phase() != v1::PHASE_COMPLETED;
    all.push_back({failed ? "Failed" : "Succeeded",
                   job.reason().empty() ? PhaseName(job.phase()) : job.reason(), job.end_time(),
                   failed});
  }
  return all;
}

std::vector<Occurrence> HistoryOf(const v1::Attempt& attempt) {
  std::vector<Occurrence> all = {
      {"Scheduled", "Assigned to " + attempt.agent(), attempt.create_time()}};
  if (attempt.has_start_time())
    all.push_back({"Started", "Its containers started", attempt.start_time()});
  if (!attempt.has_exit()) return all;
  const v1::Exit& exit = attempt.exit();
  if (exit.reason() == v1::EXIT_REASON_STOPPED) {
    all.push_back({"Killing", attempt.stop_reason(), attempt.end_time()});
  } else if (exit.code() != 0) {
    all.push_back(
        {"Failed",
         exit.message().empty() ? absl::StrCat("Exited with code ", exit.code()) : exit.message(),
         attempt.end_time(), true});
  }
  return all;
}

}  // namespace

Items EventItems(const Subject& subject) {
  const v1::GetJobResponse& found = subject.details.job();
  const std::string version = absl::StrCat(subject.version.version());
  const Json job = ReferenceTo(subject);
  Items items;
  if (job["kind"] != "Pod") {
    for (const Occurrence& what : HistoryOf(found.job()))
      items.push_back(EventAbout(job, version, what));
  }
  for (const v1::Attempt& attempt : found.attempts()) {
    // A task that restarts for ever must not make the list grow for ever.
    if (attempt.number() + 1 < found.job().tasks(attempt.rank()).attempts()) continue;

    const Json pod = job["kind"] == "Pod"
                         ? job
                         : Json{{"apiVersion", "v1"},
                                {"kind", "Pod"},
                                {"name", PodName(found, attempt.rank())},
                                {"namespace", job["namespace"]},
                                {"uid", PodUid(found.job(), attempt.rank(), attempt.number())}};
    for (const Occurrence& what : HistoryOf(attempt))
      items.push_back(EventAbout(pod, version, what));
  }
  return items;
}

ItemPtr WaitingEvent(const Json& involved, const std::string& explanation) {
  return EventAbout(involved, "1", {"FailedScheduling", explanation, ToProto(absl::Now()), true});
}

}  // namespace drover::kubernetes_api
