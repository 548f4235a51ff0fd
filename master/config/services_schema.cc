// What the master sends elsewhere, and how long it keeps things.

#include <absl/status/status.h>
#include <absl/time/time.h>
#include <re2/re2.h>

#include <string>

#include "common/base/cron_schedule.h"
#include "common/base/limits.h"
#include "master/config/networks.h"
#include "master/config/sections.h"

namespace drover::config {

Schema Url(const char* help) {
  return Text(help).Check([](Json& url, const Cursor& cursor) {
    std::string trimmed;
    if (url != "" && !RE2::FullMatch(url.get<std::string>(), R"((https?://\S+?)/*)", &trimmed))
      cursor.Error("must be a URL that begins with http:// or https://");
    url = trimmed;
  });
}

Schema LoggingSchema() {
  const Schema tls =
      Section({{"enabled", Switch(false, "Use HTTPS.")},
               {"skip_verify", Switch(false, "Trust any certificate.")},
               {"certificate", Text("The authority to trust.")},
               {"certificate_name", Text("What its certificate names, if not the host.")}});
  const Schema security =
      Section({{"username", Text("For Basic authentication.")},
               {"password", Text("That user's password.").Secret()},
               {"tls", tls}})
          .Check([](Json& section, const Cursor& cursor) {
            if (section.contains("username") != section.contains("password"))
              cursor.Error("username and password go together");
            if (section["tls"]["skip_verify"] && section["tls"].contains("certificate"))
              cursor["tls"]["certificate"].Error("cannot be set together with skip_verify");
          });
  const Schema elastic = Schema::Object(
      {{"host", Text("Elasticsearch or OpenSearch, which then holds tasks' logs.").Required()},
       {"port", Port().Default(9200).Help("Its port.")},
       {"security", security}});
  return Schema::Tagged("type", {{"default", Schema::Object({})}, {"elastic", elastic}}, "default")
      .Default(Json::object());
}

Schema RetentionSchema() {
  const Schema days = Schema::Integer().Min(-1).Max(32767).Default(-1);
  const Schema schedule = Schema::String().Check([](Json& text, const Cursor& cursor) {
    if (absl::Duration period; absl::ParseDuration(cursor.node().text, &period))
      text = "@every " + cursor.node().text;
    if (const absl::Status valid = Schedule::Parse(text, "").status(); !valid.ok())
      cursor.Error(valid.message());
  });
  return Section(
             {{"schedule",
               schedule.Help(
                   "When to delete: a cron schedule in UTC, or a period. Without it, nothing is.")},
              {"log_retention_days", days.Help("For the logs of finished work. -1 is for ever.")},
              {"metric_retention_days",
               days.Help("The same for metrics, apart from those of checkpoints.")},
              {"file_retention_days",
               days.Help("The same for what jobs have written, apart from checkpoints.")},
              {"job_retention_days", days.Help("The same for whole jobs that are no trials.")},
              {"audit_retention_days", days.Help("The same for the audit log.")}})
      .Check([](Json& policy, const Cursor& cursor) {
        for (const auto& entry : policy.items()) {
          if (!policy.contains("schedule") && entry.value() != -1)
            cursor[entry.key()].Warn("has no effect without a schedule");
        }
      });
}

Schema UserLimitsSchema() {
  return Section(
      {{"unfinished_jobs",
        Schema::Integer().Min(1).Default(250'000).Help(
            "How many one user may have. None of these limits holds for admins.")},
       {"database_bytes",
        Schema::Size()
            .Above(0)
            .Default(100 * limits::kGiB)
            .Help("Of contexts, specs, notes, logs and metrics. Beyond it, nothing new is taken.")},
       {"storage_bytes", Schema::Size()
                             .Above(0)
                             .Default(100 * limits::kKiB * limits::kGiB)
                             .Help("The same for checkpoints and jobs' files.")}});
}

Schema TelemetrySchema() {
  constexpr char kNothingSent[] = "has no effect: Drover reports its use to nobody";
  return Section(
      {{"otel_enabled", Switch(false, "Send a trace of each call to an OpenTelemetry collector.")},
       {"otel_endpoint",
        Text("The collector, for OTLP over plain gRPC.").Default("localhost:4317")},
       {"enabled", Schema::Boolean().Default(false).Warn(kNothingSent)},
       {"segment_master_key", Schema::String().Warn(kNothingSent).Secret()},
       {"segment_webui_key", Schema::String().Warn(kNothingSent).Secret()},
       {"cluster_id", Schema::String().Warn(kNothingSent)}});
}

Schema WebhooksSchema() {
  const Schema network = Schema::String().Check([](Json& text, const Cursor& cursor) {
    if (!Network::Parse(text)) cursor.Error("must be a network such as 10.1.0.0/16");
  });
  return Section(
      {{"base_url", Url("The master's own URL, for links in messages.")},
       {"signing_key", Text("Signs messages. Without it, each webhook has its own.").Secret()},
       {"allowed_networks", Schema::ListOf(network)
                                .Default(Json::array())
                                .Help("Private networks that webhooks may reach.")}});
}

}  // namespace drover::config
