#include "cli/client/client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <utility>

#include "cli/local/layout.h"
#include "common/base/time.h"
#include "common/os/process.h"

namespace drover::cli {
namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(2);
constexpr absl::Duration kSlowConnectTimeout = absl::Seconds(10);
constexpr absl::Duration kCallTimeout = absl::Minutes(1);

}  // namespace

Client::Client(const Route& route, std::string token)
    : address_(absl::StrJoin(route.addresses, ",")), token_(std::move(token)), masters_(route) {}

absl::StatusOr<std::unique_ptr<Client>> Client::Open(const ClientFile& file) {
  if (absl::StrContains(file.master, "://"))
    return Invalid("the master's address is HOST:PORT of its grpc_port (8081), not a URL");
  const Route route = {.addresses = SplitAddresses(file.master, kDefaultPort),
                       .tls = file.tls,
                       .authority = file.authority};
  if (route.addresses.empty()) {
    return absl::FailedPreconditionError(
        "there is no cluster to talk to; start one with `drover up`, or name one with "
        "`drover login`, DROVER_CONFIG or --master");
  }
  if (!std::ranges::all_of(file.token, absl::ascii_isgraph))
    return Invalid("the token has stray characters");
  return std::make_unique<Client>(route, file.token);
}

absl::StatusOr<ClientFile> Client::FindFile(const Globals& globals) {
  const bool explicit_config = !Variable("DROVER_CONFIG").empty();
  const fs::path path =
      explicit_config || Exists(LoginFile()) ? LoginFile() : local::Layout("").client_file();
  ClientFile file;
  if (explicit_config || Exists(path)) {
    ASSIGN_OR_RETURN(file, ReadClientFile(path));
  }
  const std::string address = globals.master.empty() ? Variable("DROVER_MASTER") : globals.master;
  // A client file that the user did not name is ignored for another master, so that its token goes
  // only to its own cluster.
  if (!address.empty() && address != file.master && !explicit_config) file = {};
  if (!address.empty()) file.master = address;
  file.tls =
      file.tls || (!file.allow_plain_text &&
                   !std::ranges::all_of(SplitAddresses(file.master, kDefaultPort), IsLoopback));
  if (const std::string token = Variable("DROVER_TOKEN"); !token.empty()) file.token = token;
  return file;
}

absl::StatusOr<std::unique_ptr<Client>> Client::Find(const Globals& globals) {
  ASSIGN_OR_RETURN(const ClientFile file, FindFile(globals));
  return Open(file);
}

absl::Status Client::Retry(
    bool streaming, const std::function<absl::Status(Stub&, grpc::ClientContext&)>& attempt) {
  const absl::Time start_time = SteadyNow();
  absl::Duration connect_timeout = kConnectTimeout;
  for (absl::Time last_warning_time = absl::InfinitePast();;
       absl::SleepFor(absl::Milliseconds(100))) {
    absl::Status status =
        absl::UnavailableError("cannot reach the master at " + address_ + "; is it running?");
    if (const auto channel = masters_.Connect(std::min(kConnectTimeout, deadline_ - SteadyNow()))) {
      reached_ = true;
      grpc::ClientContext context;
      if (!token_.empty()) AddToken(context, token_);
      context.set_deadline(RpcDeadline(
          std::min(streaming ? absl::InfiniteDuration() : kCallTimeout, deadline_ - SteadyNow())));
      status = attempt(*v1::Drover::NewStub(channel), context);
      if (absl::IsUnavailable(status)) masters_.TryNext();
    } else if (masters_.is_undecided() ||
               SteadyNow() > start_time + absl::Milliseconds(kConnectMillis)) {
      // If this process was stalled for that long, an apparent refusal may be its own connection
      // timeout.
      connect_timeout = kSlowConnectTimeout;
    }
    if (absl::IsUnauthenticated(status) && !logging_in_) {
      return absl::UnauthenticatedError(
          absl::StrCat("the master at ", address_,
                       token_.empty() ? " needs a token" : " does not accept this token",
                       "; run drover login, or set DROVER_TOKEN or DROVER_CONFIG"));
    }
    absl::Time give_up = deadline_;
    if (deadline_ == absl::InfiniteFuture() && !(reached_ && streaming)) {
      give_up = start_time + (reached_ ? kCallTimeout : connect_timeout);
    }
    const absl::Time now = SteadyNow();
    if (!absl::IsUnavailable(status) || now >= give_up) return status;
    if (now > start_time + kConnectTimeout && now > last_warning_time + absl::Minutes(1)) {
      std::cerr << "drover: " << status.message() << " (trying again)\n";
      last_warning_time = now;
    }
  }
}

absl::StatusOr<v1::Token> Client::Login(const v1::LoginRequest& request) {
  logging_in_ = true;
  return Call(&Stub::Login, request);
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
