#include "master/api/http/gateway.h"

#include <absl/memory/memory.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>

#include <cstring>

#include "common/base/text.h"
#include "common/net/http_client.h"
#include "master/api/http/task_proxy.h"

namespace drover::api {
namespace {

std::string JsonLine(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  std::string text;
  std::ignore = google::protobuf::util::MessageToJsonString(message, &text, options);
  return text;
}

// Converts a query to JSON. "page.size=5" becomes {"page": {"size": "5"}}, and a repeated name
// becomes a list.
absl::StatusOr<std::string> QueryAsJson(const std::string& query) try {
  Json fields = Json::object();
  const auto params = ParseQuery(query);
  for (const auto& [name, value] : params) {
    static const RE2 kName(R"([a-zA-Z]\w*(\.[a-zA-Z]\w*){0,7})");
    if (!RE2::FullMatch(name, kName)) return Invalid("there is no field ", Quote(name));
    Json& field = fields[Json::json_pointer("/" + absl::StrReplaceAll(name, {{".", "/"}}))];
    params.count(name) > 1 ? field.push_back(ToText(value)) : void(field = ToText(value));
  }
  return fields.dump();
} catch (const Json::exception&) {
  return Invalid("the query gives one field as a value and as a message");
}

absl::Status ReadRequest(const HttpRequest& http_request, google::protobuf::Message& request) {
  std::string from_query;
  if (http_request.method != "POST") {
    ASSIGN_OR_RETURN(from_query, QueryAsJson(http_request.query));
  } else if (!http_request.query.empty()) {
    return Invalid("a POST has its fields in its body, and not in the query");
  }
  const std::string& text = http_request.method == "POST" ? http_request.body : from_query;
  if (text.empty()) return absl::OkStatus();
  const auto parsed = google::protobuf::util::JsonStringToMessage(text, &request);
  if (!parsed.ok()) return Invalid(std::string(parsed.message()).substr(0, 1000));
  return absl::OkStatus();
}

template <typename Response>
absl::StatusOr<HttpResponse> ToHttpResponse(const absl::StatusOr<Response>& response) {
  RETURN_IF_ERROR(response.status());
  return HttpResponse{.body = JsonLine(*response) + "\n"};
}

absl::StatusOr<HttpResponse> ToHttpResponse(telemetry::FeedOr<v1::Chunk> feed) {
  return StreamingResponse(std::move(feed), "application/octet-stream",
                           [](const v1::Chunk& chunk, std::string& out) { out += chunk.data(); });
}

template <typename Message>
absl::StatusOr<HttpResponse> ToHttpResponse(telemetry::FeedOr<Message> feed) {
  const auto line = [](const Message& message, std::string& out) {
    absl::StrAppend(&out, R"({"result":)", JsonLine(message), "}\n");
  };
  return StreamingResponse(std::move(feed), "application/x-ndjson", line, ErrorLine);
}

using Invoke = absl::StatusOr<HttpResponse> (*)(const service::Requester&, const HttpRequest&);

std::unique_ptr<google::protobuf::Message> NewMessage(const google::protobuf::Descriptor* type) {
  return absl::WrapUnique(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

absl::StatusOr<HttpResponse> InvokeUnary(const google::protobuf::MethodDescriptor& method,
                                         const service::Requester& requester,
                                         const HttpRequest& http_request) {
  const auto request = NewMessage(method.input_type());
  const auto response = NewMessage(method.output_type());
  RETURN_IF_ERROR(ReadRequest(http_request, *request));
  RETURN_IF_ERROR(requester.Invoke(*request, *response));
  return HttpResponse{.body = JsonLine(*response) + "\n"};
}

template <typename Request>
absl::StatusOr<HttpResponse> InvokeStreaming(const service::Requester& requester,
                                             const HttpRequest& http_request) {
  Request request;
  RETURN_IF_ERROR(ReadRequest(http_request, request));
  return ToHttpResponse(requester.Open(request, http_request.wake));
}

template <typename Request>
absl::StatusOr<HttpResponse> InvokeSubmitting(const service::Requester& requester,
                                              const HttpRequest& http_request) {
  auto request = std::make_shared<Request>();
  RETURN_IF_ERROR(ReadRequest(http_request, *request));
  DeferredResponse deferred(http_request);
  requester.Submit(*request, [request, deliver = deferred.deliver](
                                 const absl::StatusOr<v1::SubmitResponse>& reply) {
    const absl::StatusOr<HttpResponse> response = ToHttpResponse(reply);
    deliver(response.ok() ? *response : ErrorResponse(response.status()));
  });
  return std::move(deferred.pending);
}

absl::StatusOr<HttpResponse> InvokeUpload(const service::Requester& requester,
                                          const HttpRequest& http_request) {
  return ToHttpResponse(requester.Upload(http_request.body));
}

// A socket that carries one piece on each line, as JSON.
class JsonDuplex : public SocketDuplex {
 public:
  using SocketDuplex::SocketDuplex;

  bool Read(v1::Piece& piece) override {
    size_t end = 0;
    while ((end = unread_.find('\n')) == std::string::npos) {
      if (!SocketDuplex::Read(piece)) return false;
      unread_ += piece.data();
    }
    piece.Clear();
    const bool valid =
        google::protobuf::util::JsonStringToMessage(unread_.substr(0, end), &piece).ok();
    unread_.erase(0, end + 1);
    if (!valid) Cancel();
    return valid;
  }

  bool Write(const v1::Piece& piece) override {
    if (piece.ByteSizeLong() == 0) return true;
    v1::Piece line;
    line.set_data(JsonLine(piece) + "\n");
    line.set_done(piece.done());
    return SocketDuplex::Write(line);
  }

 private:
  std::string unread_;
};

absl::StatusOr<HttpResponse> AttachByJson(const service::TunnelService& tunnels,
                                          const HttpRequest& http_request) {
  if (http_request.method != "GET" || !http_request.IsWebSocketUpgrade())
    return Invalid("this call needs a WebSocket");
  v1::AttachRequest attach;
  RETURN_IF_ERROR(ReadRequest(http_request, attach));
  const auto tunnel = tunnels.NewTunnel(CredentialsOf(http_request), attach);
  RETURN_IF_ERROR(tunnel->Authorize());
  return HttpResponse{
      .relay =
          RelayThrough(tunnel, HttpRelay::Kind::kLines, [](Fd socket) -> std::unique_ptr<Duplex> {
            return std::make_unique<JsonDuplex>(std::move(socket));
          })};
}

}  // namespace

absl::StatusOr<HttpResponse> CallByJson(service::Router& router,
                                        const service::TunnelService& tunnels,
                                        const HttpRequest& request) {
#define DROVER_STREAMING_ENTRY(Method, Message) {#Method, InvokeStreaming<v1::Method##Request>},
#define DROVER_SUBMITTING_ENTRY(Method, Response) {#Method, InvokeSubmitting<v1::Method##Request>},
  static const std::map<std::string, Invoke> kSpecial = {
      {"UploadContext", InvokeUpload},

      DROVER_STREAMING_METHODS(DROVER_STREAMING_ENTRY)
          DROVER_SUBMITTING_METHODS(DROVER_SUBMITTING_ENTRY)};
  const std::string name = request.path.substr(strlen(kGatewayPrefix));
  if (name == "Attach") return AttachByJson(tunnels, request);
  const auto* method = v1::Done::descriptor()->file()->service(0)->FindMethodByName(name);
  if (method == nullptr)
    return absl::NotFoundError("there is no call " + Quote(name) + "; /openapi.json lists them");
  if (request.method != "POST" && (request.method != "GET" || authz::FindRule(name)->changes)) {
    HttpResponse refusal = ErrorResponse(Invalid("use POST"));
    refusal.status = 405;
    return refusal;
  }
  // A page of another site cannot send these types, and so cannot use a browser's credentials.
  const char* type = name == "UploadContext" ? "application/octet-stream" : "application/json";
  if (request.method == "POST" && !request.Header("content-type").starts_with(type))
    return Invalid("the content type must be ", type);
  const service::Requester requester(router, CredentialsOf(request));
  const auto special = kSpecial.find(name);
  return special != kSpecial.end() ? special->second(requester, request)
                                   : InvokeUnary(*method, requester, request);
}

}  // namespace drover::api
