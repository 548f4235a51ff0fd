#include "master/api/grpc/tracer.h"

#include <absl/strings/escaping.h>
#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "common/net/rpc.h"
#include "otlp/trace.grpc.pb.h"

namespace drover::api {
namespace {

namespace otlp = opentelemetry::proto::collector::trace::v1;

constexpr size_t kMaxUnsentSpans = 10'000;

template <typename Holder>
void AddAttribute(Holder& holder, const char* key, const std::string& value) {
  otlp::Attribute& attribute = *holder.add_attributes();
  attribute.set_key(key);
  attribute.mutable_value()->set_text(value);
}

struct Exporter {
  ~Exporter() { spans.Close(); }

  void Run(const std::string& endpoint, const std::string& cluster_id) {
    const auto stub = otlp::TraceService::NewStub(Dial(endpoint));
    for (bool failing = false; std::optional<std::deque<otlp::Span>> taken = spans.Take();
         absl::SleepFor(absl::Seconds(1))) {
      otlp::Traces traces;
      otlp::Traces::Source& source = *traces.add_sources();
      AddAttribute(*source.mutable_resource(), "service.name", "drover-master");
      AddAttribute(*source.mutable_resource(), "service.namespace", cluster_id);
      source.add_scopes()->mutable_spans()->Add(taken->begin(), taken->end());
      grpc::ClientContext context;
      context.set_deadline(RpcDeadline(absl::Seconds(5)));
      otlp::Receipt receipt;
      const grpc::Status sent = stub->Export(&context, traces, &receipt);
      if (!std::exchange(failing, !sent.ok()) && failing)
        spdlog::warn("telemetry.otel_endpoint: {}", sent.error_message());
    }
  }

  BlockingQueue<otlp::Span> spans;
  std::jthread thread;
};

}  // namespace

authz::Tracer MakeTracer(const std::string& endpoint, const std::string& cluster_id) {
  auto exporter = std::make_shared<Exporter>();
  exporter->thread = std::jthread([=, &self = *exporter] { self.Run(endpoint, cluster_id); });
  return [exporter](const std::string& method, const std::string& user, absl::Time began,
                    const absl::Status& outcome) {
    otlp::Span span;
    span.set_trace_id(FromHex(RandomHex(16)));
    span.set_span_id(FromHex(RandomHex(8)));
    span.set_name(method);
    span.set_kind(2);
    span.set_start_nanos(absl::ToUnixNanos(began));
    span.set_end_nanos(absl::ToUnixNanos(absl::Now()));
    AddAttribute(span, "enduser.id", user);
    AddAttribute(span, "drover.outcome", absl::StatusCodeToString(outcome.code()));
    if (!outcome.ok()) span.mutable_outcome()->set_code(2);
    exporter->spans.Put(std::move(span), kMaxUnsentSpans);
  };
}

}  // namespace drover::api
