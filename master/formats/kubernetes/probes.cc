#include "master/formats/kubernetes/probes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <string>

#include "master/formats/kubernetes/pod.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

// What both a probe and a hook can do.
Schema HandlerSchema() {
  const Schema header = Schema::Object(
      {{"name", Schema::String().Required()}, {"value", Schema::String().Default("")}});
  const Schema command = Strings().Required().Check([](Json& words, const Cursor& cursor) {
    if (words.empty()) cursor.Error("must not be empty");
  });
  return Schema::Object(
      {{"exec", Schema::Object({{"command", command}})},
       {"httpGet", Schema::Object({{"port", Schema::String().Required()},
                                   {"host", Schema::String()},
                                   {"path", Schema::String().Default("/")},
                                   {"scheme", Schema::Enum({"HTTP", "HTTPS"}).Default("HTTP")},
                                   {"httpHeaders", Schema::ListOf(header)}})}});
}

Schema ProbeSchema() {
  return HandlerSchema()
      .With({{"tcpSocket",
              Schema::Object({{"port", Schema::String().Required()}, {"host", Schema::String()}})},
             {"grpc", Unsupported()},
             {"initialDelaySeconds", BoundedInteger().Default(0)},
             {"periodSeconds", BoundedInteger().Default(10)},
             {"timeoutSeconds", BoundedInteger().Default(1)}})
      .Check(OneOf({"exec", "tcpSocket", "httpGet"}));
}

v1::Probe HandlerOf(const Json& handler, const Json& container_spec, const Cursor& at) {
  v1::Probe probe;
  if (handler.contains("sleep")) probe.set_sleep_seconds(handler["sleep"]["seconds"]);
  for (const std::string word : At(At(handler, "exec"), "command")) probe.add_command(word);
  const Json& target = At(handler, handler.contains("httpGet") ? "httpGet" : "tcpSocket");
  if (target.empty()) return probe;
  int port = NamedPort(container_spec, target["port"]).value_or(0);
  if (port == 0 &&
      (!absl::SimpleAtoi(target["port"].get<std::string>(), &port) || port < 1 || port > 65535))
    at.Error("its port is neither a number nor among the container's ports");
  probe.set_port(port);
  probe.set_host(target.value("host", ""));
  probe.set_scheme(absl::AsciiStrToLower(target.value("scheme", "")));
  probe.set_path(target.value("path", ""));
  for (const Json& header : At(target, "httpHeaders"))
    probe.add_headers(header.value("name", "") + ": " + header.value("value", ""));
  return probe;
}

v1::Probe ProbeOf(const char* key, const Json& container_spec, const Cursor& at) {
  const Json& settings = container_spec[key];
  v1::Probe probe = HandlerOf(settings, container_spec, at[key]);
  probe.set_initial_delay_seconds(settings["initialDelaySeconds"]);
  // To Kubernetes, zero is the default.
  probe.set_period_seconds(settings["periodSeconds"] == 0 ? 10
                                                          : settings["periodSeconds"].get<int>());
  probe.set_timeout_seconds(settings["timeoutSeconds"]);
  probe.set_successes(settings["successThreshold"]);
  probe.set_failures(settings.value("failureThreshold", 0));
  if (settings.contains("terminationGracePeriodSeconds"))
    probe.set_grace_seconds(settings["terminationGracePeriodSeconds"]);
  return probe;
}

}  // namespace

Schema ReadinessProbe() {
  return ProbeSchema().With(
      {{"successThreshold", BoundedInteger().Default(1)},
       {"failureThreshold", Ignored("a task that has been ready stays so", 3)},
       {"terminationGracePeriodSeconds", Ignored()}});
}

Schema HealthProbe() {
  return ProbeSchema().With({{"successThreshold", BoundedInteger(0, 1).Default(1)},
                             {"failureThreshold", BoundedInteger().Default(3)},
                             {"terminationGracePeriodSeconds", BoundedInteger(1)}});
}

Schema LifecycleHooks() {
  const Schema hook =
      HandlerSchema()
          .With({{"sleep", Schema::Object({{"seconds", BoundedInteger().Required()}})},
                 {"tcpSocket", Unsupported()}})
          .Check(OneOf({"exec", "httpGet", "sleep"}));
  return Schema::Object(
      {{"postStart", hook}, {"preStop", hook}, {"stopSignal", Unsupported("SIGTERM")}});
}

void TranslateProbesAndHooks(const Json& container_spec, const Cursor& at,
                             v1::Container& container) {
  if (container_spec.contains("readinessProbe"))
    *container.mutable_readiness() = ProbeOf("readinessProbe", container_spec, at);
  if (container_spec.contains("startupProbe"))
    *container.mutable_startup() = ProbeOf("startupProbe", container_spec, at);
  if (container_spec.contains("livenessProbe"))
    *container.mutable_liveness() = ProbeOf("livenessProbe", container_spec, at);
  const Json& hooks = At(container_spec, "lifecycle");
  if (hooks.contains("postStart"))
    *container.mutable_post_start() =
        HandlerOf(hooks["postStart"], container_spec, at["lifecycle"]["postStart"]);
  if (hooks.contains("preStop"))
    *container.mutable_pre_stop() =
        HandlerOf(hooks["preStop"], container_spec, at["lifecycle"]["preStop"]);
}

}  // namespace drover::formats::kubernetes
