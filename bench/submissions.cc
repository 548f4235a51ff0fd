#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "bench/measures.h"
#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/net/rpc.h"
#include "drover/v1/api.grpc.pb.h"

namespace drover::bench {
namespace {

constexpr int kConnections = 8;
constexpr int kClients = 256;

// A client with one call in flight at a time.
struct Submitter {
  v1::Drover::Stub* stub = nullptr;
  std::optional<grpc::ClientContext> context;
  v1::SubmitResponse response;
  grpc::Status status;
};

}  // namespace

Results MeasureSubmissions(const MasterEndpoint& master, int jobs, bool dependent) {
  std::vector<std::unique_ptr<v1::Drover::Stub>> stubs(kConnections);
  for (auto& stub : stubs)
    stub = v1::Drover::NewStub(Dial(master.route.addresses[0], master.route));
  v1::JobSpec additions;
  if (dependent) {
    grpc::ClientContext context;
    AddToken(context, master.user_token);
    v1::GetJobRequest request;
    request.set_id(1);
    v1::GetJobResponse first;
    RETURN_IF_ERROR(FromGrpc(stubs[0]->GetJob(&context, request, &first)));
    additions.set_context_digest(first.spec().context_digest());
    additions.add_after("job/1");
  }
  // Static, because an early return on failure leaves calls in flight.
  static grpc::CompletionQueue queue;
  static std::array<Submitter, kClients> clients;
  int sent = 0;
  const auto send = [&](Submitter& client) {
    if (sent == jobs) return;
    v1::SubmitJobRequest request;
    *request.mutable_spec() = ShellJob(absl::StrCat(": ", ++sent));
    request.mutable_spec()->MergeFrom(additions);
    request.set_idempotency_key(RandomHex(16));
    AddToken(client.context.emplace(), master.user_token);
    client.stub->AsyncSubmitJob(&*client.context, request, &queue)
        ->Finish(&client.response, &client.status, &client);
  };

  const absl::Time start_time = absl::Now();
  for (int i = 0; i < kClients; ++i) {
    clients.at(i).stub = stubs[i % kConnections].get();
    send(clients.at(i));
  }
  for (int done = 0; done < jobs; ++done) {
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    Submitter& client = *static_cast<Submitter*>(tag);
    RETURN_IF_ERROR(FromGrpc(client.status));
    send(client);
  }
  return nlohmann::json{{"per_second", jobs / SecondsSince(start_time)}, {"clients", kClients}};
}

}  // namespace drover::bench
