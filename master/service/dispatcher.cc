#include "master/service/dispatcher.h"

#include <absl/strings/str_join.h>

#include "common/bucket.h"
#include "common/digest.h"
#include "common/pod.h"
#include "common/route.h"
#include "master/auth/tokens.h"

namespace drover::service {
namespace {

// The master's credential is never stored, so a new one holds for old checkpoints too.
template <typename Holder>
void LendCredential(const Current<config::MasterConfig>& current, Holder& holder) {
  const auto config = current.Get();
  if (holder.bucket().has_credential() || !config->bucket ||
      !IsSameBucket(*config->bucket, holder.bucket()))
    return;
  holder.mutable_bucket()->mutable_credential()->set_data(config->bucket->credential().data());
}

std::string UrlsOf(const config::MasterConfig& config) {
  std::vector<std::string> urls;
  const std::string hosts =
      IsLoopback(config.bind_address) ? config.bind_address : absl::StrJoin(config.addresses, ",");
  for (const std::string& address : SplitAddresses(hosts, 0)) {
    urls.push_back(absl::StrCat(config.tls.certificate.empty() ? "http://" : "https://",
                                address.substr(0, address.rfind(':')), ":", config.http_port));
  }
  return absl::StrJoin(urls, " ");
}

}  // namespace

void Dispatcher::Send(SessionId session, v1::MasterMessage message) const {
  if (!vault.Unseal(message)) return;
  if (message.has_start()) {
    v1::Start& start = *message.mutable_start();
    const std::string token = auth::TaskToken(signing_key, AttemptId{start.attempt_id()});
    for (v1::Container* container : ContainersOf(start)) {
      auto& environment = *container->mutable_environment();
      environment["DROVER_TASK_TOKEN"] = token;
      environment["DROVER_MASTER_URLS"] = UrlsOf(*config.Get());
      if (const auto own = certificates.Get(); !own->fingerprint.empty())
        environment["DROVER_MASTER_CA"] = own->authority.certificate;
    }
    if (start.checkpoint_storage().has_bucket())
      LendCredential(config, *start.mutable_checkpoint_storage());
    if (start.resume_from().has_bucket()) LendCredential(config, *start.mutable_resume_from());
  }
  agents.Send(session, std::move(message));
}

absl::Status Dispatcher::AskStorage(SessionId session, const v1::CheckpointLocation& checkpoint,
                                    bool remove, const ByteSink& sink) const {
  const std::string id = RandomHex(16);
  v1::MasterMessage message;
  message.mutable_storage()->set_id(id);
  message.mutable_storage()->set_remove(remove);
  *message.mutable_storage()->mutable_checkpoint() = checkpoint;
  if (!vault.Unseal(message))
    return absl::FailedPreconditionError(
        "its credential was sealed with another security.secret_key_file");
  LendCredential(config, *message.mutable_storage()->mutable_checkpoint());
  return agents.Ask(session, id, std::move(message), absl::Minutes(5), sink);
}

}  // namespace drover::service
