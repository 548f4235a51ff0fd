#include "master/backends/providers/provisioner.h"

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdint>
#include <future>
#include <utility>
#include <vector>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/config/settings.h"
#include "common/net/route.h"
#include "master/auth/invitation.h"
#include "master/backends/providers/boot.h"

namespace drover::providers {
namespace {

constexpr int kMaxConcurrentLaunches = 16;
constexpr absl::Duration kMaxBackoff = absl::Minutes(5);

std::unique_ptr<Provider> MakeProvider(const Json& settings, const std::string& cluster_id) {
  static const std::map<std::string, decltype(&MakeEc2)> kMakers = {
      {"aws", MakeEc2}, {"gcp", MakeComputeEngine}, {"command", MakeCommands}};
  return kMakers.at(settings["type"])(settings, cluster_id);
}

template <typename Call>
auto CatchingExceptions(Call call) -> decltype(call()) try {
  return call();
} catch (const Json::exception& error) {
  return absl::UnavailableError(
      absl::StrCat("an answer or a setting has the wrong shape (error ", error.id, ")"));
}

bool IsLost(const v1::Agent& agent) { return agent.state() == v1::AGENT_STATE_LOST; }

Member MemberOf(const v1::Instance& instance, const core::PoolDemand& demand) {
  using State = Member::State;
  const std::string& name = instance.name();
  if (instance.state() == v1::INSTANCE_STATE_ENDING) return {name, State::kEnding};
  const auto joined = demand.members.find(name);
  if (joined == demand.members.end())
    return {name, State::kStarting, FromProto(instance.create_time())};
  const auto& [agent, idle_since] = joined->second;
  if (!idle_since) return {name, agent.has_closure() ? State::kDraining : State::kBusy};
  return {name,
          agent.has_closure() || IsLost(agent) || !agent.closed_slots().empty() ? State::kUnusable
                                                                                : State::kIdle,
          *idle_since};
}

std::string ReasonToEnd(const core::PoolDemand& demand, const std::string& name) {
  if (!demand.members.contains(name)) return "there were more than max_instances";
  const v1::Agent& agent = demand.members.at(name).agent;
  return agent.has_closure() ? agent.closure().reason()
         : IsLost(agent)     ? "its agent was lost"
                             : "a slot was " + agent.closed_slots().begin()->second.reason();
}

}  // namespace

Provisioner::Provisioner(const Dependencies& master, std::string pool, Json settings)
    : master_(master),
      pool_(std::move(pool)),
      settings_(std::move(settings)),
      bounds_{settings_["min_instances"], settings_["max_instances"],
              DurationOf(settings_["max_idle_agent_period"]),
              DurationOf(settings_["max_agent_starting_period"])},
      period_(DurationOf(settings_["poll_period"])),
      provider_(MakeProvider(settings_, master.cluster_id)) {}

absl::StatusOr<Provisioner::Records> Provisioner::LoadRecords() {
  ASSIGN_OR_RETURN(Records records, master_.instances.All());
  std::erase_if(records, [&](const auto& entry) { return entry.second.pool() != pool_; });
  return records;
}

absl::Status Provisioner::Step() {
  ASSIGN_OR_RETURN(const Records records, LoadRecords());
  std::vector<std::string> live;
  for (const auto& [name, instance] : records) {
    if (instance.state() != v1::INSTANCE_STATE_ENDING) live.push_back(name);
  }
  const int max_instances = bounds_.max_instances - static_cast<int>(records.size() - live.size());
  ASSIGN_OR_RETURN(
      const core::PoolDemand demand,
      master_.engine.Call<core::PoolDemand>(
          [pool = pool_, provider_state = core::ProviderState{expected_agent_, Status(records)},
           live, max_instances](core::Core& core) {
            return core.MeasureDemand(pool, provider_state, live, max_instances);
          }));
  LearnFromIdleInstances(demand);
  for (const auto& [name, member] : demand.members) {
    if (records.at(name).state() == v1::INSTANCE_STATE_RUNNING) continue;
    RETURN_IF_ERROR(Advance(name, v1::INSTANCE_STATE_RUNNING));
    failures_ = 0;
  }
  std::vector<Member> members;
  for (const auto& [name, instance] : records) members.push_back(MemberOf(instance, demand));
  RETURN_IF_ERROR(
      ApplyActions(Scale(bounds_, std::move(members), demand.wanted, absl::Now()), demand));
  return SteadyNow() < next_listing_ ? absl::OkStatus() : Reconcile(demand);
}

void Provisioner::LearnFromIdleInstances(const core::PoolDemand& demand) {
  for (const auto& [name, member] : demand.members) {
    if (member.agent.state() != v1::AGENT_STATE_CONNECTED || !member.idle_since) continue;
    expected_agent_ = member.agent.info();
    expected_agent_->clear_name();
    expected_agent_->mutable_labels()->erase("kubernetes.io/hostname");
  }
}

absl::Status Provisioner::ApplyActions(const ScalingActions& actions,
                                       const core::PoolDemand& demand) {
  for (const std::string& name : actions.overdue) {
    const std::string reason = "it did not join within " + RoughDuration(bounds_.starting_period);
    RETURN_IF_ERROR(End(name, reason));
    BackOff(absl::StrCat(name, " was ended, since ", reason));
  }
  for (const std::string& name : actions.end) RETURN_IF_ERROR(End(name, ReasonToEnd(demand, name)));
  for (const std::string& name : actions.drain) {
    v1::SetAvailabilityRequest request;
    request.set_agent(name);
    request.set_availability(v1::AVAILABILITY_DRAINING);
    request.set_reason("it is not needed");
    RETURN_IF_ERROR(master_.engine
                        .Call<v1::Agent>([request](core::Core& core) {
                          return core.SetAvailability(request, "its provider");
                        })
                        .status());
  }
  return listed_ && !launch_outcome_unknown_ && SteadyNow() >= next_launch_ ? Launch(actions.launch)
                                                                            : absl::OkStatus();
}

absl::Status Provisioner::Launch(int count) {
  std::vector<std::string> names;
  ASSIGN_OR_RETURN(const Records records, LoadRecords());
  for (const auto& [name, instance] : records) {
    if (instance.state() == v1::INSTANCE_STATE_REQUESTED && provider_->start_is_idempotent())
      names.push_back(name);
  }
  // After a failure, only one instance is launched, to see whether launches work again.
  for (; count > 0 && std::ssize(names) < (failures_ > 0 ? 1 : kMaxConcurrentLaunches); --count) {
    const std::string& name = names.emplace_back(auth::Instances::NewName(master_.cluster_id));
    RETURN_IF_ERROR(Advance(name, v1::INSTANCE_STATE_REQUESTED, [&](v1::Instance& instance) {
      instance.set_name(name);
      instance.set_pool(pool_);
      instance.set_type(shape_.value_or(MachineSpec()).name);
      instance.set_spot(!provider_->spot_cloud().empty());
      *instance.mutable_create_time() = ToProto(absl::Now());
      if (settings_.contains("price_per_hour"))
        instance.set_price_per_hour(settings_["price_per_hour"]);
    }));
  }
  std::map<std::string, std::future<absl::Status>> launches;
  for (const std::string& name : names) {
    spdlog::info("pool {}: launching {}", pool_, name);
    launches[name] = std::async(std::launch::async, [this, name] {
      return CatchingExceptions([&] { return provider_->Start(name, ScriptFor(name)); });
    });
  }
  absl::Status failure;
  for (auto& [name, launch] : launches) {
    const absl::Status started = launch.get();
    failure.Update(started);
    launch_outcome_unknown_ = launch_outcome_unknown_ || absl::IsUnavailable(started);
    if (started.ok()) RETURN_IF_ERROR(Advance(name, v1::INSTANCE_STATE_STARTING));
    const bool may_exist = absl::IsUnavailable(started) ||
                           (absl::IsResourceExhausted(started) && records.contains(name));
    if (started.ok() || may_exist) continue;
    RETURN_IF_ERROR(Advance(name, v1::INSTANCE_STATE_ENDED, [&](v1::Instance& instance) {
      instance.set_reason(MessageOf(started));
      instance.clear_price_per_hour();
    }));
  }
  if (!failure.ok()) BackOff("it could not launch an instance: " + MessageOf(failure));
  return absl::OkStatus();
}

std::string Provisioner::ScriptFor(const std::string& name) const {
  const auto config = master_.config.Get();
  std::string addresses = auth::AddressesOf(*config);
  if (std::string host;
      RE2::FullMatch(settings_.value("master_url", ""), R"(\w+://(.+?)(?::\d+)?/?)", &host))
    addresses = absl::StrCat(host, ":", config->grpc_port);
  Json file = AgentFile(settings_, shape_.value_or(MachineSpec()), provider_->spot_cloud());
  file.update({{"agent_id", name}, {"resource_pool", pool_}});
  return BootScript(
      settings_, file,
      auth::JoinCommand(addresses, master_.instances.TokenOf(name), *master_.certificates.Get()));
}

absl::Status Provisioner::Reconcile(const core::PoolDemand& demand) {
  const absl::StatusOr<std::vector<Machine>> machines =
      CatchingExceptions([&]() -> absl::StatusOr<std::vector<Machine>> {
        if (!shape_) {
          ASSIGN_OR_RETURN(const MachineSpec shape, provider_->Describe());
          expected_agent_ = ExpectedAgent(AgentFile(settings_, shape_.emplace(shape), ""), shape);
        }
        return provider_->List();
      });
  const bool recovered = !std::exchange(listed_, machines.ok());
  if (!listed_) {
    BackOff("it could not list its instances: " + MessageOf(machines.status()));
    next_listing_ = next_launch_;
    return absl::OkStatus();
  }
  if (recovered) failures_ = 0;
  launch_outcome_unknown_ = false;
  next_listing_ = SteadyNow() + period_;
  // The records are read after the list, so that every listed machine of another pool has its
  // record.
  ASSIGN_OR_RETURN(const Records records, master_.instances.All());
  std::map<std::string, const Machine*> found;
  std::string stop_error;
  for (const Machine& machine : *machines) {
    const auto record = records.find(machine.name);
    if (record != records.end()) {
      const v1::Instance& instance = record->second;
      if (instance.pool() != pool_) continue;
      const bool matches_record =
          (instance.provider_id().empty() || instance.provider_id() == machine.id) &&
          found.emplace(machine.name, &machine).second;
      if (matches_record && instance.state() != v1::INSTANCE_STATE_ENDING) continue;
    }
    spdlog::info("pool {}: ending {}", pool_, machine.id);
    if (const absl::Status stopped = CatchingExceptions([&] { return provider_->Stop(machine); });
        !stopped.ok()) {
      stop_error = absl::StrCat("it could not end ", machine.id, ": ", MessageOf(stopped));
    }
  }
  if (!stop_error.empty()) {
    BackOff(stop_error);
    next_listing_ = next_launch_;
  }
  for (const auto& [name, instance] : records) {
    const bool connected = demand.members.contains(name) &&
                           demand.members.at(name).agent.state() == v1::AGENT_STATE_CONNECTED;
    if (instance.pool() == pool_)
      RETURN_IF_ERROR(ReconcileInstance(instance, found[name], connected));
  }
  return absl::OkStatus();
}

absl::Status Provisioner::ReconcileInstance(const v1::Instance& instance, const Machine* machine,
                                            bool connected) {
  const std::string& name = instance.name();
  if (instance.state() == v1::INSTANCE_STATE_ENDING) {
    // End is repeated, in case the master stopped halfway through it.
    RETURN_IF_ERROR(End(name, ""));
    return machine != nullptr ? absl::OkStatus() : Advance(name, v1::INSTANCE_STATE_ENDED);
  }
  if (machine != nullptr && instance.provider_id().empty())
    return Advance(name, v1::INSTANCE_STATE_STARTING,
                   [&](v1::Instance& record) { record.set_provider_id(machine->id); });
  // A connected agent proves that its machine runs, whatever the list says. After a restart, agents
  // get three periods to reconnect.
  if (connected || instance.provider_id().empty() || (machine != nullptr && !machine->halted) ||
      SteadyNow() - create_time_ < 3 * period_)
    return absl::OkStatus();
  return End(name, machine != nullptr ? "its machine has stopped" : "its machine is gone");
}

absl::Status Provisioner::Advance(const std::string& name, v1::InstanceState state,
                                  const std::function<void(v1::Instance&)>& change) {
  return master_.instances.Change(name, [&](v1::Instance& instance) {
    instance.set_state(std::max(instance.state(), state));
    if (state == v1::INSTANCE_STATE_ENDED) *instance.mutable_end_time() = ToProto(absl::Now());
    if (change) change(instance);
    return absl::OkStatus();
  });
}

absl::Status Provisioner::End(const std::string& name, const std::string& reason) {
  RETURN_IF_ERROR(Advance(name, v1::INSTANCE_STATE_ENDING, [&](v1::Instance& instance) {
    if (instance.reason().empty()) instance.set_reason(reason);
  }));
  master_.disconnect_revoked();
  return master_.engine
      .Call<bool>([name, reason](core::Core& core) {
        core.ForgetAgent(name, reason.empty() ? "its instance has ended" : reason);
        return true;
      })
      .status();
}

void Provisioner::BackOff(const std::string& problem) {
  spdlog::warn("pool {}: {}", pool_, problem_ = problem);
  absl::BitGen random;
  next_launch_ = SteadyNow() + std::min(period_ * (1 << std::min(failures_++, 16)), kMaxBackoff) *
                                   absl::Uniform(random, 1.0, 1.25);
}

std::string Provisioner::Status(const Records& records) const {
  std::vector<std::string> parts;
  const int64_t starting = std::ranges::count_if(
      records, [](const auto& entry) { return entry.second.state() < v1::INSTANCE_STATE_RUNNING; });
  if (starting > 0)
    parts.push_back(absl::StrCat("the provider is starting ", Count(starting, "instance")));
  if (std::ssize(records) >= bounds_.max_instances)
    parts.push_back(absl::StrCat("the pool is at its max_instances of ", bounds_.max_instances));
  if (const absl::Duration wait = next_launch_ - SteadyNow(); failures_ > 0 && wait > -period_)
    parts.push_back(absl::StrCat(
        "the provider ",
        wait > absl::ZeroDuration() ? "waits " + RoughDuration(wait) : "is trying again",
        ", since ", problem_));
  return absl::StrJoin(parts, "; ");
}

}  // namespace drover::providers
