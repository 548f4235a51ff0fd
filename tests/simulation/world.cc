#include "tests/simulation/world.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/digest.h"
#include "master/core/queues/quota.h"
#include "tests/support/specs.h"

namespace drover::test {
namespace {

constexpr absl::Duration kReconnectWait = absl::Seconds(25);
constexpr char kCron[] = "cron/often";

// Every item fits on two agents of two slots, which every world has.
const std::vector<core::Submission::Item>& Workload() {
  using Jobs = core::Submission::Jobs;
  static const std::vector<core::Submission::Item> kItems = {
      Jobs{Job("roles { resources { slots: 1 } }")},
      Jobs{Job("priority: 10 roles { resources { slots: 2 cpu_millis: 5000 } }")},
      Jobs{Job("priority: 80 preemptible: true max_restarts: 2 "
               "roles { resources { slots: 1 } restart_policy: RESTART_POLICY_ON_FAILURE }"),
           4},
      Jobs{Job("roles { resources { cpu_millis: 4000 } }"), 2},
      Jobs{Job("stall_timeout { seconds: 40 } max_restarts: 1 roles { replicas: 2 resources { "
               "slots: 1 } }")},
      Jobs{Job("idle_timeout { seconds: 40 } roles { resources { slots: 1 } }"), 3},
      Jobs{Job("time_limit { seconds: 30 } requeue_at_time_limit: true warning_signal { name: "
               "'USR1' before { seconds: 25 } } roles { resources { slots: 1 } }"),
           2},
      Jobs{Job("queue: 'lab' preemptible: true time_limit { seconds: 60 } roles { resources { "
               "slots: 0.4 } }"),
           3},
      Jobs{Job("preemptible: true deadline { seconds: 200 } roles { may_span: true resources { "
               "slots: 4 } }")},
      Jobs{Job(R"(name: "gang" queue: "lab" preemptible: true max_restarts: 3
                  policies { event: EVENT_TASK_FAILED action: ACTION_RESTART_JOB }
                  roles { name: "chief" resources { slots: 2 } }
                  roles { name: "worker" replicas: 2 resources { slots: 1 } })")},
      Jobs{Job(R"(max_restarts: 3 preemptible: true
                  roles { name: "server" replicas: 2 min_replicas: 1 resources { slots: 1 }
                          policies { event: EVENT_TASK_FAILED action: ACTION_RESTART_ROLE } }
                  roles { name: "client" start_after { role: "server" } restart_policy: RESTART_POLICY_ON_FAILURE
                          policies { event: EVENT_TASK_LOST action: ACTION_RESTART_TASK } })")},
      Jobs{Job(R"(max_restarts: 3 preemptible: true
                  roles { replicas: 3 min_replicas: 2 resources { slots: 1 } restart_policy: RESTART_POLICY_ON_FAILURE
                          placement { constraints { kind: CONSTRAINT_KIND_SPREAD level: "host" } } })")},
      Jobs{Job(R"(roles { replicas: 2 resources { slots: 1 } placement {
                    constraints { kind: CONSTRAINT_KIND_TOPOLOGY level: "host" weight: 1 wait { seconds: 20 } } } })")},
      Jobs{Job(R"(labels: "app=db" preemptible: true roles { resources { slots: 1 } placement {
                    constraints { kind: CONSTRAINT_KIND_ANTI_AFFINITY level: "host"
                                  selector { requirements { key: "app" values: "db" } } } } })"),
           3},
      Experiment("max_restarts: 1\nresources: {max_slots: 3, weight: 2}\n"
                 "hyperparameters: {x: {type: double, minval: 0, maxval: 1}}\n"
                 "searcher: {name: adaptive_asha, metric: loss, time_metric: step, max_time: 4, "
                 "divisor: 2,"
                 " max_trials: 8, max_concurrent_trials: 4}"),
      Experiment("max_restarts: 0\nresources: {slots_per_trial: 2, priority: 60}\n"
                 "hyperparameters: {x: {type: categorical, vals: [1, 2, 3]}}\n"
                 "searcher: {name: grid, metric: loss}"),
  };
  return kItems;
}

// Each manifest has a few versions, which differ in scale, suspension or history limit.
const std::vector<std::vector<core::Submission::Item>>& Manifests() {
  static const auto kManifests = [] {
    std::vector<std::vector<core::Submission::Item>> all;
    for (const std::string count : {"1", "2", "4"}) {
      all.push_back(Items(Manifest("Job", "scaled",
                                   R"(minAvailable: 2, policies: [
          {event: PodFailed, action: RestartJob, timeout: 5s}, {event: PodEvicted, action: RestartTask}],
          tasks: [{name: a, replicas: 1, <c restartPolicy: OnFailure>},
                  {name: b, dependsOn: {name: [a]}, <c restartPolicy: Never>, replicas: )" +
                                       count + "}]")));
      all.push_back(Items(Manifest("PyTorchJob", "elastic",
                                   absl::StrCat(R"(
          elasticPolicy: {minReplicas: 1, maxReplicas: 5}, ttlSecondsAfterFinished: 9, backoffLimit: 3,
          pytorchReplicaSpecs: {Worker: {<pytorch>}}, suspend: )",
                                                count == "1" ? "true" : "false"))));
      all.push_back(Items(Manifest("Cron", "often",
                                   R"(schedule: '@every 20s',
          concurrencyPolicy: Replace, deadline: '2027-01-15T08:04:00Z', template: {workload: {
              apiVersion: kubeflow.org/v1, kind: TFJob, spec: {cleanPodPolicy: None,
              tfReplicaSpecs: {PS: {<tensorflow>}, Worker: {<tensorflow>}}}}}, historyLimit: )" +
                                       count)));
    }
    return all;
  }();
  return kManifests;
}

template <typename Message>
void Duplicate(std::deque<Message>& queue, const Message& message, Dice& dice,
               Statistics& statistics) {
  if (!dice.OneIn(12)) return;
  queue.insert(queue.begin() + dice.Below(queue.size() + 1), message);
  ++statistics.duplicates;
}

}  // namespace

World::World(uint64_t seed, Bug bug, Statistics& statistics)
    : dice_(seed), bug_(bug), statistics_(statistics) {
  const scheduler::Options options = {.policy = static_cast<scheduler::Policy>(seed % 4),
                                      .fitting = static_cast<scheduler::Fitting>(dice_.Below(3)),
                                      .priority_preemption = !dice_.OneIn(3),
                                      .heterogeneous_fits = dice_.OneIn(2),
                                      .share_by_user = dice_.OneIn(2) || seed % 4 == 3,
                                      .min_run_time = absl::Seconds(dice_.OneIn(4) ? 20 : 0)};
  v1::Queue lab = core::NewQueue("default", "lab");
  (*lab.mutable_deserved()->mutable_of())["slots"] = 2;
  (*lab.mutable_cap()->mutable_of())["slots"] = 4;
  settings_ = {{{.name = "default",
                 .scheduler = options,
                 .max_aux_per_agent = 2,
                 .reconnect_wait = kReconnectWait,
                 .queues = {lab}}},
               false};
  for (int i = 0, count = 2 + dice_.Below(3); i < count; ++i) {
    agents_.emplace_back(Agent(absl::StrCat("node-", i), i < 2 ? 2 : dice_.Below(4)), checker_,
                         bug != Bug::kRepeatedStart);
  }
  sessions_.resize(agents_.size());
  away_until_.resize(agents_.size());
  StartMaster();
}

std::string World::Run(int steps) {
  for (int step = 0; step < steps; ++step) Step(/*faults=*/true);
  for (int step = 0; step < 200'000 && !AllDone(); ++step) Step(/*faults=*/false);
  checker_.CheckEnd();

  std::string history;
  for (const auto& [id, attempt] : store_.all.attempts) {
    ++statistics_.attempts;
    statistics_.preemptions += absl::StartsWith(attempt.stop_reason(), "preempted") ? 1 : 0;
    statistics_.lost_with_agent += attempt.exit().reason() == v1::EXIT_REASON_AGENT_LOST ? 1 : 0;
    statistics_.early_releases += attempt.released() ? 1 : 0;
    statistics_.warning_signals += attempt.has_signal_time() ? 1 : 0;
    history += attempt.SerializeAsString();
  }
  for (const auto& [id, job] : store_.all.jobs) {
    statistics_.stopped_early += job.trial().stopped_early() ? 1 : 0;
    history += job.SerializeAsString();
  }
  return Sha256(history);
}

bool World::AllDone() const {
  const auto finished = [](const auto& entry) { return IsFinished(entry.second.phase()); };
  const auto is_due = [](const auto& entry) { return entry.second.cron_status().has_next_time(); };
  return core_ && !batch_ && replies_.empty() && checker_.nothing_runs() &&
         std::ranges::none_of(store_.all.objects, is_due) &&
         std::ranges::all_of(store_.all.jobs, finished) &&
         std::ranges::all_of(store_.all.experiments, finished);
}

void World::Step(bool faults) {
  const int roll = dice_.Below(100);
  if (roll < 40) {
    TransferMessages(faults);
  } else if (roll < 55) {
    dice_.Pick(agents_).Work(dice_);
  } else if (roll < 62) {
    Connect(dice_.Below(agents_.size()));
  } else if (roll < 67) {
    AdvanceTime(absl::Milliseconds(dice_.Below(faults && dice_.OneIn(10) ? 30'000 : 1000)));
  } else if (!core_) {
    if (dice_.OneIn(10)) StartMaster();
  } else if (roll < 96) {
    Commit();
  } else if (roll < 97 && faults) {
    dice_.OneIn(3) ? ApplyManifest() : Submit();
  } else if (roll < 98 && faults) {
    dice_.OneIn(3) ? SetAvailability(dice_.Below(agents_.size()), v1::Availability(dice_.Below(3)))
                   : ControlRandomWork();
  } else if (faults) {
    InjectFault();
  } else {
    for (size_t agent = 0; agent < agents_.size(); ++agent) {
      agents_[agent].SetCheckFails(false);
      SetAvailability(agent, v1::AVAILABILITY_ENABLED);
    }
    core_->PauseCron(kCron, false).IgnoreError();
    for (const auto& [id, experiment] : store_.all.experiments)
      core_->Control(id, test::ControlRequestOf(v1::ACTION_RESUME), "user").IgnoreError();
    for (const auto& [id, job] : store_.all.jobs)
      core_->Control(id, test::ControlRequestOf(v1::ACTION_RESUME), "user").IgnoreError();
  }
  // As in production, several events may share one settling.
  if (core_ && !dice_.OneIn(3)) CheckCore();
}

void World::CheckCore() {
  core_->Settle();
  if (store_.all.jobs.empty()) return;
  const JobId id = dice_.Pick(store_.all.jobs).first;
  const std::string why = core_->Explain(id).value_or(v1::ExplainResponse()).explanation();
  if (absl::EndsWith(why, ": ") || absl::StrContains(why, "about to be scheduled"))
    throw Violation("a waiting job can say why (" + why + ")");
}

void World::StartMaster() {
  core::Snapshot snapshot = store_.Read();
  if (bug_ == Bug::kSnapshotWithoutAttempts) {
    snapshot.records.attempts.clear();
    absl::erase_if(snapshot.jobs,
                   [](const auto& job) { return job.second->phase() != v1::PHASE_QUEUED; });
  }
  core_ = std::make_unique<core::Core>(settings_, std::move(snapshot), now_);
  for (const ModelAgent& agent : agents_) checker_.AgentHeard(agent.name(), now_);
}

// Runs the next of the three stages of a commit, so that a crash can come between any two.
void World::Commit() {
  if (!batch_) {
    core_->Settle();
    batch_ = {core_->TakeEffects(), std::exchange(replies_, {})};
    checker_.CheckLosses(batch_->effects.changes, kReconnectWait);
    core_->Settle();
    const core::Effects more = core_->TakeEffects();
    Checker::Require(more.changes.empty() && more.commands.empty(),
                     "without an event there is no work", 0);
    if (bug_ == Bug::kReplyBeforeCommit)
      std::ranges::for_each(batch_->replies, [](const auto& reply) { reply(); });
    if (bug_ == Bug::kCommandBeforeCommit) SendCommands(*batch_);
  } else if (!batch_->committed) {
    checker_.CheckChanges(batch_->effects.changes);
    store_.Commit(batch_->effects.changes);
    for (const v1::Alert& alert : batch_->effects.changes.alerts)
      ++(alert.type() == "JOB_STALLED" ? statistics_.stalls
         : alert.type() == "JOB_IDLE"  ? statistics_.idle_warnings
                                       : statistics_.quarantines);
    if (!batch_->effects.changes.empty()) checker_.CheckStore();
    batch_->committed = true;
  } else {
    SendCommands(*batch_);
    for (const std::function<void()>& reply : batch_->replies) reply();
    for (core::LateReport& late : batch_->effects.late_reports)
      late_reports_.push_back(std::move(late));
    batch_.reset();
    std::erase_if(late_reports_, [&](const core::LateReport& late) {
      return core_->ReportLate(late, store_.ReadStoredAttempt(AttemptId{late.report.attempt_id()}));
    });
  }
}

void World::SendCommands(Batch& batch) {
  for (core::Command& command : std::exchange(batch.effects.commands, {})) {
    const auto connection = connections_.find(command.session);
    if (connection != connections_.end())
      connection->second.to_agent.push_back(std::move(command.message));
  }
}

void World::Connect(size_t agent) {
  if (sessions_[agent] && connections_.contains(*sessions_[agent]) &&
      !connections_.at(*sessions_[agent]).broken)
    return;
  sessions_[agent].reset();
  if (!core_ || now_ < away_until_[agent]) return;
  Connection& connection =
      connections_[sessions_[agent].emplace(SessionId{++last_session_})] = {agent};
  *connection.to_master.emplace_back().mutable_hello() = agents_[agent].SayHello();
}

void World::TransferMessages(bool faults) {
  if (core_ && !delayed_.empty() && dice_.OneIn(8)) {
    std::swap(dice_.Pick(delayed_), delayed_.back());
    Deliver(delayed_.back().first, delayed_.back().second);
    delayed_.pop_back();
  }
  if (connections_.empty()) return;
  auto& [session, connection] = dice_.Pick(connections_);
  if (connection.broken) {
    if (!dice_.OneIn(3)) return;
    if (known_sessions_.erase(session) > 0) core_->Disconnect(session);
    connections_.erase(SessionId{session});
  } else if (dice_.OneIn(2)) {
    ModelAgent& agent = agents_[connection.agent];
    for (int count = 1 + dice_.Below(4); count > 0 && !connection.to_agent.empty(); --count) {
      const v1::MasterMessage message = connection.to_agent.front();
      connection.to_agent.pop_front();
      // A repeat can also come much later, when the agent has long forgotten the attempt.
      if (faults && message.has_start() && dice_.OneIn(4)) connection.repeats.push_back(message);
      if (faults) Duplicate(connection.to_agent, message, dice_, statistics_);
      agent.Receive(message);
    }
    if (!connection.repeats.empty() && dice_.OneIn(10))
      agent.Receive(dice_.Pick(connection.repeats));
    if (std::optional<v1::Health> health = agent.TakeHealth(now_))
      *connection.to_master.emplace_back().mutable_health() = *std::move(health);
    for (v1::Report& report : agent.Reports())
      *connection.to_master.emplace_back().mutable_report() = std::move(report);
  } else if (!connection.to_master.empty()) {
    const v1::AgentMessage message = connection.to_master.front();
    connection.to_master.pop_front();
    if (faults && message.has_report())
      Duplicate(connection.to_master, message, dice_, statistics_);
    if (faults && message.has_report() && dice_.OneIn(8)) {
      delayed_.emplace_back(session, message);
      ++statistics_.delays;
    } else {
      Deliver(session, message);
    }
  }
}

void World::Deliver(SessionId session, const v1::AgentMessage& message) {
  if (message.has_report()) return core_->Report(session, message.report());
  if (message.has_health()) return core_->Health(session, message.health());
  Checker::Require(core_->Connect(session, message.hello()).ok(), "an agent can always come back",
                   Raw(session));
  known_sessions_.insert(session);
  checker_.AgentHeard(message.hello().info().name(), now_);
}

void World::InjectFault() {
  const size_t agent = dice_.Below(agents_.size());
  const int kind = dice_.Below(14);
  if (kind >= 12) return agents_[agent].SetCheckFails(dice_.OneIn(2));
  if (kind == 11) {
    // As the engine does when it sees its clock jump.
    ++statistics_.clock_jumps;
    const absl::Duration jump = absl::Seconds(dice_.Below(600) - 400);
    if (jump < absl::ZeroDuration()) checker_.ClockGoesBack(now_);
    now_ += jump;
    core_->JumpClock(jump);
    core_->RestartReconnectWaits();
    for (const ModelAgent& model : agents_) checker_.AgentHeard(model.name(), now_);
    return;
  }
  if (kind == 10) {
    scheduler::Options& options = settings_.pools[0].scheduler;
    options.policy = static_cast<scheduler::Policy>(dice_.Below(4));
    options.share_by_user = options.share_by_user || options.rules().by_cost;
    return core_->Reconfigure(settings_);
  }
  if (kind < 2) {
    ++statistics_.master_crashes;
    core_.reset();
    late_reports_.clear();
    batch_.reset();
    replies_.clear();
    known_sessions_.clear();
    delayed_.clear();
    connections_.clear();
    return;
  }
  if (sessions_[agent] && connections_.contains(*sessions_[agent]))
    connections_.at(*sessions_[agent]).broken = true;
  if (kind < 6) {
    ++statistics_.broken_connections;
    return;
  }
  // Sometimes for longer than the master waits.
  away_until_[agent] = now_ + absl::Seconds(dice_.Below(dice_.OneIn(3) ? 90 : 5));
  if (kind < 9) {
    ++statistics_.agent_crashes;
  } else {
    ++statistics_.reboots;
    agents_[agent].Reboot(dice_);
  }
}

void World::Submit() {
  core::Submission submission = {.owner = dice_.OneIn(2) ? "ann" : "bob",
                                 .items = {dice_.Pick(Workload())}};
  auto* jobs = std::get_if<core::Submission::Jobs>(&submission.items.front());
  if (jobs != nullptr && !store_.all.jobs.empty() && dice_.OneIn(4)) {
    const JobId earlier = dice_.Pick(store_.all.jobs).first;
    if (core_->Explain(earlier).ok()) jobs->spec.add_after(Reference(earlier).ToString());
  }
  const absl::StatusOr<v1::SubmitResponse> submitted = core_->Submit(submission);
  if (absl::IsAborted(submitted.status())) return;  // The dependency has finished but lingers.
  const v1::SubmitResponse& response = submitted.value();
  replies_.emplace_back([this, response] { checker_.Acknowledged(response); });
}

void World::ApplyManifest() {
  const absl::StatusOr<v1::SubmitResponse> response =
      core_->Submit({.owner = "ann", .items = dice_.Pick(Manifests())});
  if (response.ok()) {
    replies_.emplace_back([this, response] { checker_.Acknowledged(*response); });
  } else if (!store_.all.objects.empty()) {
    core_->DeleteObject(dice_.Pick(store_.all.objects).first, "ann").IgnoreError();
  }
}

void World::ControlRandomWork() {
  if (store_.all.jobs.empty()) return;
  const auto& [id, job] = dice_.Pick(store_.all.jobs);
  const Reference target =
      job.has_trial() && dice_.OneIn(2) ? Reference(ExperimentId{job.trial().experiment_id()}) : id;
  const int kind = dice_.Below(9);
  if (dice_.OneIn(6)) {
    statistics_.cron_pauses += core_->PauseCron(kCron, dice_.OneIn(3)).ok() ? 1 : 0;
  } else if (kind == 0 &&
             core_->Control(target, test::ControlRequestOf(v1::ACTION_CANCEL), "user").ok()) {
    replies_.emplace_back([this, target] { checker_.Canceled(target); });
  } else if (kind == 1) {
    core_->Update(target, 1 + dice_.Below(99), 1 + dice_.Below(3)).IgnoreError();
  } else if (kind == 2) {
    core_->SetTimeLimit(target, absl::Seconds(60 * dice_.Below(4)), dice_.OneIn(2)).IgnoreError();
  } else if (kind == 8) {
    core_->Control(target, test::ControlRequestOf(v1::ACTION_RESTART_JOB), "user").IgnoreError();
  } else if (kind == 7) {
    v1::MoveRequest request;
    request.set_queue(dice_.OneIn(2) ? "lab" : "default");
    request.set_front(dice_.OneIn(2));
    core_->Move(target, request).IgnoreError();
  } else {
    core_
        ->Control(target, test::ControlRequestOf(kind < 4 ? v1::ACTION_PAUSE : v1::ACTION_RESUME),
                  "user")
        .IgnoreError();
  }
}

void World::SetAvailability(size_t agent, v1::Availability availability) {
  v1::SetAvailabilityRequest request;
  request.set_agent(agents_[agent].name());
  request.set_availability(availability);
  if (dice_.OneIn(2)) request.add_slots(dice_.Below(3));
  if (availability == v1::AVAILABILITY_DRAINING && request.slots().empty() && dice_.OneIn(2))
    *request.mutable_deadline() = ToProto(now_ + absl::Seconds(1 + dice_.Below(200)));
  core_->SetAvailability(request, "user").IgnoreError();
}

void World::AdvanceTime(absl::Duration time) {
  now_ += time;
  if (!core_) return;
  for (const SessionId session : known_sessions_) {
    if (const Connection& connection = connections_.at(session); !connection.broken) {
      checker_.AgentHeard(agents_[connection.agent].name(), now_);
    }
  }
  core_->SetTime(now_);
  core_->FireTimers();
}

}  // namespace drover::test
