#pragma once

#include <absl/time/clock.h>

#include <atomic>
#include <functional>
#include <iostream>
#include <memory>
#include <string>

#include "cli/client/client_file.h"
#include "cli/output/globals.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/net/rpc.h"
#include "drover/v1/api.grpc.pb.h"

namespace drover::cli {

// The master's API, with retries. If the master has never been reached, a call fails within
// seconds. Once it has been reached, an outage is taken for a restart: unary calls wait a minute
// for it, and streams wait forever. Thread-safe.
class Client {
 public:
  using Stub = v1::Drover::Stub;
  static constexpr int kDefaultPort = 8081;

  Client(const Route& route, std::string token);
  static absl::StatusOr<std::unique_ptr<Client>> Open(const ClientFile& file);
  // These two find the cluster as `drover --help` describes.
  static absl::StatusOr<ClientFile> FindFile(const Globals& globals);
  static absl::StatusOr<std::unique_ptr<Client>> Find(const Globals& globals);

  // Sets one deadline for all later calls. Until then, they keep waiting for an unreachable master.
  void SetTimeout(absl::Duration timeout) { deadline_ = SteadyNow() + timeout; }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    Response response;
    RETURN_IF_ERROR(Retry(/*streaming=*/false, [&](Stub& stub, grpc::ClientContext& context) {
      return FromGrpc((stub.*method)(&context, request, &response));
    }));
    return response;
  }

  // Calls a list method until it has no more pages.
  template <typename Request, typename Response, typename Callback>
  absl::Status ForEachPage(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                        Response*),
                           Request request, Callback callback) {
    request.mutable_page()->set_size(1000);
    do {
      ASSIGN_OR_RETURN(const Response response, Call(method, request));
      callback(response);
      request.mutable_page()->set_token(response.next_page_token());
    } while (!request.page().token().empty());
    return absl::OkStatus();
  }

  // Reads a stream to its end, and reopens it if it breaks. `callback` may change `request` to say
  // where to resume.
  template <typename Request, typename Message, typename Callback>
  absl::Status Read(std::unique_ptr<grpc::ClientReader<Message>> (Stub::*method)(
                        grpc::ClientContext*, const Request&),
                    const Request& request, Callback callback) {
    return Retry(/*streaming=*/true, [&](Stub& stub, grpc::ClientContext& context) {
      const auto reader = (stub.*method)(&context, request);
      for (Message message; reader->Read(&message);) callback(message);
      return FromGrpc(reader->Finish());
    });
  }

  // Runs `attempt` until it returns something other than UNAVAILABLE, or the timeout has passed.
  absl::Status Retry(bool streaming,
                     const std::function<absl::Status(Stub&, grpc::ClientContext&)>& attempt);

  absl::StatusOr<v1::Token> Login(const v1::LoginRequest& request);
  absl::StatusOr<v1::GetJobResponse> GetJob(int64_t id);
  absl::StatusOr<v1::GetExperimentResponse> GetExperiment(int64_t id);
  absl::StatusOr<v1::ExplainResponse> Explain(const std::string& reference);

 private:
  std::string address_;
  std::string token_;
  Masters masters_;
  absl::Time deadline_ = absl::InfiniteFuture();
  std::atomic<bool> reached_ = false;
  bool logging_in_ = false;
};

// Prints each warning on standard error.
template <typename Warnings>
void PrintWarnings(const Warnings& warnings) {
  for (const std::string& warning : warnings) std::cerr << warning << '\n';
}

}  // namespace drover::cli
