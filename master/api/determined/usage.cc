// Reports of who has held slots when, for `det resources`. An allocation is an attempt.

#include <absl/strings/str_join.h>
#include <absl/time/civil_time.h>

#include "common/config/csv.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

// An attempt, cut to the period that was asked for.
struct Allocation {
  double SlotSeconds() const {
    return attempt.slot_millis() / 1000.0 * absl::ToDoubleSeconds(end - start);
  }
  std::string Type() const {
    return job.job().has_trial() ? "TRIAL" : absl::AsciiStrToUpper(KindOf(job.spec()).name);
  }

  const v1::GetJobResponse& job;
  const v1::Attempt& attempt;
  absl::Time start;
  absl::Time end;
};

// Reads the history page by page, since it may be far larger than the report.
void ForEachAllocation(Exchange& x, absl::Time since, absl::Time until,
                       absl::FunctionRef<void(const Allocation&)> visit) {
  if (until < since) Must(Invalid("the period ends before it starts"));
  v1::ListHistoryRequest request;
  request.mutable_page()->set_size(1000);
  do {
    const v1::ListHistoryResponse page = Must(x.requester.Call(request));
    for (const v1::GetJobResponse& job : page.jobs()) {
      if (FromProto(job.job().create_time()) > until) return;
      for (const v1::Attempt& attempt : job.attempts()) {
        const absl::Time start = std::max(since, FromProto(attempt.create_time()));
        const absl::Time end = std::min(
            until, FromProto(attempt.has_end_time() ? attempt.end_time() : x.cluster.time()));
        if (start <= end && !attempt.agent().empty()) visit({job, attempt, start, end});
      }
    }
    request.mutable_page()->set_token(page.next_page_token());
  } while (!request.page().token().empty());
}

// The routes under /api/v1 spell their parameters in camel case, and the others with underscores.
bool WantsJson(const Exchange& x) { return x.request.path.starts_with("/api/"); }

void ForEachInQuery(Exchange& x, absl::FunctionRef<void(const Allocation&)> visit) {
  ForEachAllocation(
      x, x.QueryTime("timestampAfter", x.QueryTime("timestamp_after", absl::InfinitePast())),
      x.QueryTime("timestampBefore", x.QueryTime("timestamp_before", absl::InfiniteFuture())),
      visit);
}

std::string CellOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

// Returns a CSV line. Numbers go in as JSON has them.
std::string LineOf(const std::vector<Json>& values) {
  std::vector<std::string> cells(values.size());
  std::ranges::transform(values, cells.begin(), CellOf);
  return CsvLine(cells);
}

Json RespondWithCsv(Exchange& x, std::string text) {
  x.response = {.body = std::move(text), .headers = {{"content-type", "text/csv"}}};
  return nullptr;
}

Json ExperimentOf(const Allocation& each) {
  const v1::Job& job = each.job.job();
  return job.has_trial() ? Json(job.trial().experiment_id()) : Json();
}

Json ListAllocationsAsCsv(Exchange& x) {
  std::string text =
      CsvLine({"allocation_id", "task_type", "username", "workspace_name", "experiment_id", "slots",
               "start_time", "end_time", "imagepulling_time", "slot_hours", "resource_pool"});
  ForEachInQuery(x, [&](const Allocation& each) {
    const v1::Attempt& attempt = each.attempt;
    const absl::Duration starting = attempt.has_start_time() ? FromProto(attempt.start_time()) -
                                                                   FromProto(attempt.create_time())
                                                             : absl::ZeroDuration();
    text += LineOf({absl::StrCat(TaskId(attempt.job_id()), ".", attempt.number()), each.Type(),
                    attempt.owner(), ToDeterminedWorkspace(each.job.job().workspace()),
                    ExperimentOf(each), attempt.slots_size(), TimeOf(ToProto(each.start)),
                    TimeOf(ToProto(each.end)), absl::ToDoubleSeconds(starting),
                    each.SlotSeconds() / 3600, attempt.pool()});
  });
  return RespondWithCsv(x, std::move(text));
}

Json ListRawUsage(Exchange& x) {
  Json entries = Json::array();
  std::string text = CsvLine({"experiment_id", "kind", "username", "labels", "slots", "start_time",
                              "end_time", "seconds"});
  ForEachInQuery(x, [&](const Allocation& each) {
    const auto& labels = each.job.spec().labels();
    const Json entry = {
        {"experimentId", ExperimentOf(each)},
        {"kind", each.job.job().has_trial() ? "training" : KindOf(each.job.spec()).name},
        {"username", each.attempt.owner()},
        {"userId", x.UserId(each.attempt.owner())},
        {"labels", ListOf(labels)},
        {"slots", each.attempt.slots_size()},
        {"startTime", TimeOf(ToProto(each.start))},
        {"endTime", TimeOf(ToProto(each.end))},
        {"seconds", absl::ToDoubleSeconds(each.end - each.start)}};
    if (WantsJson(x)) return entries.push_back(entry);
    text +=
        LineOf({entry["experimentId"], entry["kind"], entry["username"], absl::StrJoin(labels, ","),
                entry["slots"], entry["startTime"], entry["endTime"], entry["seconds"]});
  });
  return WantsJson(x) ? Json{{"resourceEntries", entries}} : RespondWithCsv(x, std::move(text));
}

// `Period` is absl::CivilDay or absl::CivilMonth. Returns the slot-seconds of each.
template <typename Period>
Json SumByPeriod(Exchange& x) {
  const auto query = [&](const char* camel, const char* snake) {
    const char* name = x.Query(camel).empty() ? snake : camel;
    Period period;
    if (!absl::ParseCivilTime(x.Query(name), &period))
      Must(Invalid(name, ": must be like ", absl::FormatCivilTime(Period(2030, 1))));
    return period;
  };
  const auto start_of = [](Period period) { return absl::FromCivil(period, absl::UTCTimeZone()); };
  Json sums = Json::object();
  ForEachAllocation(
      x, start_of(query("startDate", "start_date")), start_of(query("endDate", "end_date") + 1),
      [&](const Allocation& whole) {
        for (Period at(absl::ToCivilSecond(whole.start, absl::UTCTimeZone()));
             start_of(at) < whole.end; ++at) {
          const double seconds =
              Allocation{whole.job, whole.attempt, std::max(whole.start, start_of(at)),
                         std::min(whole.end, start_of(at + 1))}
                  .SlotSeconds();
          const auto add = [&](Json& sum) {
            sum = (sum.is_null() ? 0 : sum.get<double>()) + seconds;
          };
          Json& entry = sums[absl::FormatCivilTime(at)];
          entry.update({{"periodStart", absl::FormatCivilTime(at)}, {"period", x.Query("period")}});
          entry.emplace("byExperimentLabel", Json::object());
          add(entry["seconds"]);
          add(entry["byUsername"][whole.attempt.owner()]);
          add(entry["byResourcePool"][whole.attempt.pool()]);
          for (const std::string& label : whole.job.spec().labels()) {
            if (whole.job.job().has_trial()) add(entry["byExperimentLabel"][label]);
          }
        }
      });
  return ListOf(sums);
}

Json ListAggregatedUsage(Exchange& x) {
  const Json entries = x.Query("period").ends_with("MONTHLY") ? SumByPeriod<absl::CivilMonth>(x)
                                                              : SumByPeriod<absl::CivilDay>(x);
  if (WantsJson(x)) return {{"resourceEntries", entries}};
  std::string text = CsvLine({"aggregation_type", "aggregation_key", "date", "seconds"});
  for (const Json& entry : entries) {
    for (const auto& [type, key] : {std::pair("experiment_label", "byExperimentLabel"),
                                    {"username", "byUsername"},
                                    {"resource_pool", "byResourcePool"}}) {
      for (const auto& [name, seconds] : entry[key].items())
        text += LineOf({type, name, entry["periodStart"], seconds});
    }
    text += LineOf({"total", "total", entry["periodStart"], entry["seconds"]});
  }
  return RespondWithCsv(x, std::move(text));
}

}  // namespace

Routes UsageRoutes() {
  return {
      {"GET", "^/resources/allocation/allocations-csv", ListAllocationsAsCsv},
      {"GET", "^/resources/allocation/raw", ListRawUsage},
      {"GET", "/resources/allocation/raw", ListRawUsage},
      {"GET", "^/resources/allocation/aggregated", ListAggregatedUsage},
      {"GET", "/resources/allocation/aggregated", ListAggregatedUsage},
  };
}

}  // namespace drover::determined
