// KubeDL's Cron, and the CronJobs of Kubernetes and Volcano.

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/cron_schedule.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

Schema CronSpec(const std::vector<Schema::Field>& kind_fields) {
  return Schema::Object(
             {{"schedule", Schema::String().Required()},
              {"timeZone", Schema::String().Default("")},
              {"concurrencyPolicy", Schema::Enum({"Allow", "Forbid", "Replace"}).Default("Allow")},
              {"suspend", Schema::Boolean().Default(false)}})
      .With(kind_fields)
      .Check([](Json& spec, const Cursor& cursor) {
        if (const absl::Status valid = Schedule::Parse(spec["schedule"], spec["timeZone"]).status();
            !valid.ok())
          cursor["schedule"].Error(valid.message());
      })
      .Required();
}

Schema HistoryLimit() { return BoundedInteger(0, limits::kFiringsPerCron); }

Schema Timestamp() {
  return Schema::String().Check([](Json& value, const Cursor& cursor) {
    absl::Time time;
    if (absl::ParseTime(absl::RFC3339_full, cursor.node().text, &time, nullptr))
      value = absl::ToUnixSeconds(time);
    if (value.is_string())
      cursor.Error(Quote(cursor.node().text) + " is not a time such as 2030-01-31T18:00:00Z");
  });
}

std::vector<Item> TranslateCron(const Manifest& manifest, const Json& workload, const Cursor& at,
                                v1::Cron cron) {
  const Json& spec = manifest.spec();
  cron.set_schedule(spec["schedule"].get<std::string>());
  cron.set_time_zone(spec["timeZone"].get<std::string>());
  cron.set_suspended(spec["suspend"]);
  cron.set_concurrency(spec["concurrencyPolicy"] == "Forbid"    ? v1::CONCURRENCY_FORBID
                       : spec["concurrencyPolicy"] == "Replace" ? v1::CONCURRENCY_REPLACE
                                                                : v1::CONCURRENCY_ALLOW);
  for (const char* key : {"name", "generateName", "namespace"}) {
    // `kubectl create cronjob` repeats the cron's name there.
    if (const Cursor given = at["metadata"][key];
        given.present() && given.node().text != manifest.json["metadata"].value(key, ""))
      given.Warn("has no effect: a cron names its jobs, in its own namespace");
  }
  const std::string longest_name =
      absl::StrCat(manifest.name, "-", int64_t{4'000'000'000} / cron.name_unit_seconds());
  std::optional<v1::JobSpec> job =
      TranslateWorkload({workload, at, longest_name, manifest.workspace, manifest.context});
  if (!job) return {};
  job->set_name(manifest.name);
  *cron.mutable_job() = *std::move(job);
  v1::Object object = manifest.NewObject();
  *object.mutable_cron() = std::move(cron);
  return {std::move(object)};
}

std::vector<Item> TranslateKubeDlCron(const Manifest& manifest) {
  const Json& spec = manifest.spec();
  v1::Cron cron;
  cron.set_name_unit_seconds(1);
  if (spec.contains("historyLimit")) cron.set_keep(spec["historyLimit"]);
  if (spec.contains("deadline")) cron.mutable_end_time()->set_seconds(spec["deadline"]);
  return TranslateCron(manifest, spec["template"]["workload"],
                       manifest.at["spec"]["template"]["workload"], cron);
}

std::vector<Item> TranslateCronJob(const Manifest& manifest) {
  const Json& spec = manifest.spec();
  v1::Cron cron;
  // Only "@every" can be due twice in a minute.
  cron.set_name_unit_seconds(
      spec["schedule"].get<std::string>().find("@every") == std::string::npos ? 60 : 1);
  cron.set_keep_completed(spec["successfulJobsHistoryLimit"]);
  cron.set_keep_failed(spec["failedJobsHistoryLimit"]);
  if (spec.contains("startingDeadlineSeconds"))
    *cron.mutable_start_within() = SecondsOf(spec["startingDeadlineSeconds"]);
  Json workload = spec["jobTemplate"];
  workload.update({{"apiVersion", manifest.json["apiVersion"]}, {"kind", "Job"}});
  return TranslateCron(manifest, workload, manifest.at["spec"]["jobTemplate"], cron);
}

}  // namespace

Kind CronKind() {
  // The wrapper's `apiVersion` and `kind` are unused, since the workload has its own.
  const Schema wrapper = Schema::Object({{"apiVersion", Schema::String()},
                                         {"kind", Schema::String()},
                                         {"workload", WorkloadSchema().Required()}});
  return {.name = "Cron",
          .api_versions = {"apps.kubedl.io/v1alpha1"},
          .fields = {{"spec", CronSpec({{"deadline", Timestamp()},
                                        {"historyLimit", HistoryLimit()},
                                        {"template", wrapper.Required()}})}},
          .translate = TranslateKubeDlCron};
}

Kind CronJobKind(const Kind& job_kind) {
  const Schema job = Schema::Object(job_kind.fields).With({{"metadata", Metadata()}});
  return {.name = "CronJob",
          .api_versions = job_kind.api_versions,
          .fields = {{"spec", CronSpec({{"startingDeadlineSeconds", BoundedInteger(1)},
                                        {"successfulJobsHistoryLimit", HistoryLimit().Default(3)},
                                        {"failedJobsHistoryLimit", HistoryLimit().Default(1)},
                                        {"jobTemplate", job.Required()}})}},
          .translate = TranslateCronJob};
}

}  // namespace drover::formats::kubernetes
