#include <grpcpp/grpcpp.h>

#include <deque>

#include "drover/v1/api.grpc.pb.h"
#include "master/api/grpc/adapters.h"
#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::api {
namespace {

// The users' service of a TestMaster on a loopback port.
class ServedMaster : public test::TestMaster {
 public:
  ServedMaster() {
    int port = 0;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                  .RegisterService(service_.get())
                  .BuildAndStart();
    stub = v1::Drover::NewStub(
        grpc::CreateChannel(absl::StrCat("127.0.0.1:", port), grpc::InsecureChannelCredentials()));
  }

  grpc::ClientContext* As(const std::string& user) {
    grpc::ClientContext& context = contexts_.emplace_back();
    if (!user.empty()) context.AddMetadata("authorization", "Bearer " + TokenOf(user));
    return &context;
  }

 private:
  Connections connections_{limits::kMiB};
  const std::unique_ptr<grpc::Service> service_ =
      MakeUserApi(components().router, components().tunnel_service, connections_);
  std::unique_ptr<grpc::Server> server_;
  std::deque<grpc::ClientContext> contexts_;

 public:
  std::unique_ptr<v1::Drover::Stub> stub;
};

TEST_CASE("gRPC gives each refusal its status", "[master/api/grpc]") {
  ServedMaster master;
  master.AddUser("ann");
  v1::Settings settings;
  CHECK(master.stub->GetSettings(master.As(""), {}, &settings).error_code() ==
        grpc::UNAUTHENTICATED);
  CHECK(master.stub->GetSettings(master.As("ann"), {}, &settings).error_code() ==
        grpc::PERMISSION_DENIED);
  v1::SubmitResponse response;
  v1::ApplyRequest request;
  request.set_content("{kind: Nothing, apiVersion: v1}");
  CHECK(master.stub->Apply(master.As("ann"), request, &response).error_code() ==
        grpc::INVALID_ARGUMENT);
  CHECK(master.stub->Launch(master.As(""), {}, &response).error_code() == grpc::UNAUTHENTICATED);
}

TEST_CASE("an upload, a submission and a watch go through gRPC", "[master/api/grpc]") {
  ServedMaster master;
  v1::UploadContextResponse uploaded;
  const auto writer = master.stub->UploadContext(master.As("admin"), &uploaded);
  v1::Chunk half;
  half.set_data(std::string(512, '\0'));
  REQUIRE((writer->Write(half) && writer->Write(half) && writer->WritesDone() &&
           writer->Finish().ok()));

  v1::SubmitJobRequest request;
  request.mutable_spec()->set_context_digest(uploaded.digest());
  request.mutable_spec()->add_roles()->mutable_container()->add_command("true");
  v1::SubmitResponse submitted;
  REQUIRE(master.stub->SubmitJob(master.As("admin"), request, &submitted).ok());

  v1::WatchRequest watch;
  *watch.mutable_references() = submitted.references();
  const auto reader = master.stub->Watch(master.As("admin"), watch);
  v1::WatchResponse event;
  REQUIRE(reader->Read(&event));
  CHECK(event.jobs(0).phase() == v1::PHASE_QUEUED);
  master.Must("admin", "Control", {{"reference", "job/1"}, {"action", "ACTION_CANCEL"}});
  REQUIRE(reader->Read(&event));
  CHECK(event.jobs(0).phase() == v1::PHASE_CANCELED);
  CHECK_FALSE(reader->Read(&event));
  CHECK(reader->Finish().ok());
}

}  // namespace
}  // namespace drover::api
