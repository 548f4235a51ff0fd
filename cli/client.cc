#include "cli/client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "cli/local/layout.h"

namespace drover::cli {
namespace {

constexpr absl::Duration kFirstContact = absl::Seconds(2);
constexpr absl::Duration kCallPatience = absl::Minutes(1);

std::string Variable(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Client::Client(const std::string& address, std::string token)
    : address_(address),
      token_(std::move(token)),
      channel_(Dial(address)),
      stub_(v1::Drover::NewStub(channel_)) {}

absl::StatusOr<std::unique_ptr<Client>> Client::Find(const Globals& globals) {
  std::string address = globals.master.empty() ? Variable("DROVER_MASTER") : globals.master;
  std::string token = Variable("DROVER_TOKEN");
  const std::string named = Variable("DROVER_CONFIG");
  const fs::path file = named.empty() ? local::Layout("").client_file() : fs::path(named);
  if (!named.empty() || Exists(file)) {
    ASSIGN_OR_RETURN(const local::ClientFile found, local::ReadClientFile(file));
    if (address.empty()) address = found.master;
    // The local cluster's token is for the local cluster only.
    if (token.empty() && (!named.empty() || address == found.master)) token = found.token;
  }
  if (address.empty()) {
    return absl::FailedPreconditionError(
        "there is no cluster to talk to; start one with `drover up`, or name one with "
        "DROVER_CONFIG or --master");
  }
  if (absl::StartsWith(address, "http") && absl::StrContains(address, "://")) {
    return Invalid("the master's address is HOST:PORT of its grpc_port (8081), not a URL");
  }
  if (!std::ranges::all_of(token, absl::ascii_isgraph))
    return Invalid("the token has stray characters");
  return std::make_unique<Client>(address, token);
}

absl::Status Client::Retry(bool streaming,
                           const std::function<absl::Status(grpc::ClientContext&)>& attempt) {
  const absl::Time began = absl::Now();
  for (absl::Time noted = absl::InfinitePast();; absl::SleepFor(absl::Milliseconds(100))) {
    absl::Status status =
        absl::UnavailableError("cannot reach the master at " + address_ + "; is it running?");
    if (channel_->WaitForConnected(
            absl::ToChronoTime(std::min(absl::Now() + kFirstContact, deadline_)))) {
      reached_ = true;
      grpc::ClientContext context;
      if (!token_.empty()) AddToken(context, token_);
      context.set_deadline(absl::ToChronoTime(
          streaming ? deadline_ : std::min(absl::Now() + kCallPatience, deadline_)));
      status = attempt(context);
    }
    if (absl::IsUnauthenticated(status)) {
      return absl::UnauthenticatedError(
          absl::StrCat("the master at ", address_,
                       token_.empty() ? " needs a token" : " does not accept this token",
                       "; set DROVER_TOKEN, or DROVER_CONFIG to a client.yaml"));
    }
    absl::Time give_up = deadline_;
    if (deadline_ == absl::InfiniteFuture() && !(reached_ && streaming)) {
      give_up = began + (reached_ ? kCallPatience : kFirstContact);
    }
    const absl::Time now = absl::Now();
    if (!absl::IsUnavailable(status) || now >= give_up) return status;
    if (now > began + kFirstContact && now > noted + absl::Minutes(1)) {
      std::cerr << "drover: " << status.message() << " (trying again)\n";
      noted = now;
    }
  }
}

absl::StatusOr<v1::GetJobResponse> Client::GetJob(int64_t id) {
  v1::GetJobRequest request;
  request.set_id(id);
  return Call(&Stub::GetJob, request);
}

absl::StatusOr<v1::GetExperimentResponse> Client::GetExperiment(int64_t id) {
  v1::GetExperimentRequest request;
  request.set_id(id);
  return Call(&Stub::GetExperiment, request);
}

absl::StatusOr<v1::ExplainResponse> Client::Explain(const std::string& reference) {
  v1::ExplainRequest request;
  request.set_reference(reference);
  return Call(&Stub::Explain, request);
}

}  // namespace drover::cli
