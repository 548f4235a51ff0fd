#include "master/core/jobs/pods.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/model/pod.h"
#include "common/model/probes.h"
#include "master/core/jobs/tasks.h"

namespace drover::core {

bool HasProbes(const v1::Role& role) {
  return role.has_pod() && std::ranges::any_of(ContainersOf(role), DelaysReadiness);
}

bool NeedsPort(const v1::Pod& pod) {
  return std::any_of(pod.ports().begin(), pod.ports().end(),
                     [](const v1::PublishedPort& port) { return port.host_port() == 0; });
}

bool HasPlainNetwork(const LiveJob& job) {
  const auto is_isolated = [](const v1::Role& role) {
    const v1::Container& container = role.container();
    return !role.has_pod() && HasImage(container) && container.network() != "host" &&
           container.network() != "none";
  };
  return job.record->tasks_size() > 1 && !job.spec().gang_on_host_network() &&
         std::all_of(job.spec().roles().begin(), job.spec().roles().end(), is_isolated);
}

bool HasPodEnvironment(const LiveJob& job) {
  return job.spec().roles(0).has_pod() || HasPlainNetwork(job);
}

Environment PodIdentity(const LiveJob& job, int rank) {
  const v1::Role& role = job.RoleOf(rank);
  if (HasPlainNetwork(job))
    return {{"DROVER_HOSTNAME", absl::StrCat("job-", job.record->id(), "-rank-", rank)}};
  if (!role.has_pod()) return {};
  Environment identity = {{"DROVER_JOB_NAME", job.spec().name()},
                          {"DROVER_REPLICA", absl::StrCat(job.record->tasks(rank).replica())}};
  identity.emplace("DROVER_HOSTNAME", Expand(role.pod().hostname(), identity, limits::kNameBytes));
  return identity;
}

void MarkPodsStale(State& state, const LiveJob& job) {
  if (HasPodEnvironment(job)) state.jobs.MarkPodsStale(job.id());
}

PodResolver::PodResolver(State& state, const LiveJob& job) : state_(state), job_(job) {
  common_.set_job_id(job.record->id());
  common_.set_workspace(job.spec().workspace());
  *common_.mutable_network() =
      job.spec().has_network() ? job.spec().network() : state.settings.task_network;
  if (job.record->tasks_size() > limits::kPodsPerJob && HasPlainNetwork(job)) return;
  for (int rank = 0; rank < job.record->tasks_size(); ++rank) {
    const v1::Task& task = job.record->tasks(rank);
    if (task.state() == v1::TASK_STATE_REMOVED) continue;
    const v1::Pod& pod = job.RoleOf(rank).pod();
    const Environment identity = PodIdentity(job, rank);
    const std::string& hostname = identity.at("DROVER_HOSTNAME");
    v1::Peer& peer = *common_.add_peers();
    peer.set_rank(rank);
    if (!pod.subdomain().empty())
      peer.add_names(hostname + "." + Expand(pod.subdomain(), identity, limits::kNameBytes));
    peer.add_names(hostname);
    for (const std::string& alias : pod.aliases()) {
      if (task.replica() == 0) peer.add_names(Expand(alias, identity, limits::kNameBytes));
    }
    if (!IsLive(task)) continue;
    peer.set_attempt_id(task.attempt_id());
    peer.set_host(state.attempts.at(AttemptId{task.attempt_id()}).host());
  }
}

std::map<std::string, v1::Value> PodResolver::Read(const v1::Source& source) {
  std::map<std::string, v1::Value> found;
  const LiveObject* object = state_.objects.Find(source.object());
  if (object != nullptr && bytes_ <= limits::kResolvedBytes) {
    for (const auto& [key, value] : object->record.entries().values()) {
      if (!source.key().empty() && key != source.key()) continue;
      found[key] = value;
      bytes_ += key.size() + value.data().size();
    }
  }
  if (bytes_ > limits::kResolvedBytes) {
    problem_ =
        "its config maps and secrets come to more than " + FormatBytes(limits::kResolvedBytes);
  } else if (!source.optional() &&
             (object == nullptr || (found.empty() && !source.key().empty()))) {
    problem_ = object == nullptr ? "there is no " + source.object()
                                 : source.object() + " has no key " + Quote(source.key());
  }
  return found;
}

void PodResolver::ResolveVariables(int replica, v1::Container& container) {
  google::protobuf::RepeatedPtrField<v1::Variable> unresolved;
  unresolved.Swap(container.mutable_variables());
  for (v1::Variable& variable : unresolved) {
    if (variable.has_replica_plus())
      variable.set_text(absl::StrCat(int64_t{replica} + variable.replica_plus()));
    if (!variable.has_source()) {
      *container.add_variables() = std::move(variable);
      continue;
    }
    for (auto& [key, value] : Read(variable.source())) {
      v1::Variable& resolved = *container.add_variables();
      resolved.set_name(variable.name() + (variable.source().key().empty() ? key : ""));
      *resolved.mutable_value() = std::move(value);
    }
  }
}

void PodResolver::ResolveClaim(v1::Volume& volume) {
  std::string path;
  if (volume.has_own_claim()) {
    path = absl::StrCat(state_.settings.volume_root, "/", job_.spec().workspace(), "/job-",
                        job_.record->id(), "_", volume.own_claim());
  } else if (const LiveObject* claim = state_.objects.Find(volume.claim())) {
    path = claim->record.claim().host_path();
  } else {
    problem_ = "there is no " + volume.claim();
  }
  volume.mutable_host()->set_path(path);
  volume.mutable_host()->set_type("Claim");
}

v1::Surroundings PodResolver::EnvironmentOf(const v1::Attempt& attempt,
                                            const Environment& identity) {
  problem_.clear();
  bytes_ = 0;
  v1::Surroundings pod_environment = common_;
  pod_environment.set_attempt_id(attempt.id());
  for (const v1::Volume& declared : job_.RoleOf(attempt.rank()).pod().volumes()) {
    if (!declared.has_files()) continue;
    v1::Volume& volume = *pod_environment.add_volumes();
    volume.set_name(declared.name());
    auto files = declared.files().files();
    for (const v1::Volume& common : job_.spec().pod_commons().volumes()) {
      if (common.name() == declared.name()) files.MergeFrom(common.files().files());
    }
    for (const v1::File& file : files) {
      std::map<std::string, v1::Value> values = {{"", file.value()}};
      if (file.has_source()) values = Read(file.source());
      if (file.has_text())
        values[""].set_data(Expand(file.text(), identity, limits::kEntriesBytes));
      for (auto& [key, value] : values) {
        v1::File& resolved = *volume.mutable_files()->add_files();
        resolved.set_path(file.path().empty() ? key : file.path());
        resolved.set_mode(file.mode());
        *resolved.mutable_value() = std::move(value);
      }
    }
  }
  return pod_environment;
}

void PodResolver::Resolve(const v1::Attempt& attempt, const Environment& identity,
                          v1::Start& start) {
  *start.mutable_surroundings() = EnvironmentOf(attempt, identity);
  if (common_.peers().empty())
    start.set_problem(
        absl::StrCat("a job's own network takes up to ", limits::kPodsPerJob, " tasks"));
  if (!start.has_pod()) return;
  v1::Pod& pod = *start.mutable_pod();
  pod.set_hostname(identity.at("DROVER_HOSTNAME"));
  for (v1::Container* container : ContainersOf(start)) {
    ResolveVariables(job_.record->tasks(attempt.rank()).replica(), *container);
    container->mutable_variables()->MergeFrom(job_.spec().pod_commons().variables());
  }
  for (v1::Volume& volume : *pod.mutable_volumes()) {
    if (volume.has_files()) volume.mutable_files()->Clear();
    if (volume.has_claim() || volume.has_own_claim()) ResolveClaim(volume);
  }
  for (v1::PublishedPort& port : *pod.mutable_ports()) {
    if (port.host_port() == 0) port.set_host_port(attempt.port());
  }
  for (const std::string& secret : pod.pull_secrets()) {
    v1::Source source;
    source.set_object(secret);
    source.set_optional(true);
    for (auto& [key, value] : Read(source)) {
      if (key == ".dockerconfigjson" || key == ".dockercfg") *start.add_logins() = std::move(value);
    }
  }
  start.set_problem(problem_);
}

}  // namespace drover::core
