#include "agent/attempts/agent.h"

#include <absl/algorithm/container.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "agent/attempts/tunnel.h"
#include "agent/storage/checkpoints.h"
#include "agent/storage/file_requests.h"
#include "agent/storage/job_files.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/signals.h"
#include "common/os/supervisor_protocol.h"
#include "common/os/systemd.h"

namespace drover::agent {
namespace {

constexpr absl::Duration kOutputBatchDelay = absl::Milliseconds(20);
constexpr absl::Duration kKillRetryInterval = absl::Seconds(2);
// A confirmation waits this long, so that a task that has just died reports its exit instead.
constexpr absl::Duration kConfirmDelay = absl::Seconds(1);
// The slots of a task that has failed are released this much later. Its exit usually arrives first,
// so that the master knows of the failure before it gives the node more work.
constexpr absl::Duration kFailedReleaseDelay = absl::Seconds(1);
// A GPU with less utilization than this is not in use.
constexpr double kBusyUtilization = 0.02;
}  // namespace

Agent::Agent(Node& node, Link& link)
    : node_(node),
      link_(link),
      cluster_id_(node.ReadClusterId()),
      node_monitor_(
          node, link,
          {.post = [this](std::function<void()> work) { Post(std::move(work)); },
           .send =
               [this](v1::AgentMessage message) {
                 if (welcomed_) link_.Send(std::move(message));
               },
           .readings = [this](v1::Readings readings) { SendReadings(std::move(readings)); },
           .tick = [this] { FenceReplacedTasks(); }}),
      watcher_([this](AttemptId id) { Post([this, id] { Reconcile(id); }); }) {}

absl::Status Agent::Recover(bool to_stop) {
  ASSIGN_OR_RETURN(std::vector<std::unique_ptr<AttemptFolder>> folders, node_.LoadAttempts());
  if (!folders.empty()) spdlog::info("taking over {} attempts", folders.size());
  for (std::unique_ptr<AttemptFolder>& folder : folders) {
    if (to_stop) folder->Terminate();
    Adopt(std::move(folder));
  }
  return absl::OkStatus();
}

void Agent::Run() {
  node_monitor_.Start();
  systemd::NotifyReady("running");

  const auto hello = [this] {
    std::promise<v1::Hello> hello_promise;
    std::future<v1::Hello> result = hello_promise.get_future();
    Post([this, address = node_.Address(),
          promise = std::make_shared<std::promise<v1::Hello>>(std::move(hello_promise))] {
      promise->set_value(BeginSession(address));
    });
    return result.get();
  };
  const auto receive = [this](v1::MasterMessage message) {
    Post([this, message = std::move(message)] { Receive(message); });
  };
  link_.Start({hello, receive});
  while (true) ProcessEvents();
}

void Agent::StopTasks(absl::Duration grace) {
  for (const auto& entry : attempts_) Stop(entry.first, grace);
  while (std::ranges::any_of(attempts_, [](const auto& entry) { return !entry.second->exit; }))
    ProcessEvents();
}

void Agent::ProcessEvents() {
  const absl::Duration timeout =
      timers_.empty() ? absl::InfiniteDuration() : timers_.begin()->first - SteadyNow();
  if (const auto work = inbox_.Take(timeout)) {
    for (const std::function<void()>& callback : *work) callback();
  }
  for (const absl::Time now = SteadyNow(); !timers_.empty() && timers_.begin()->first <= now;) {
    Reconcile(timers_.extract(timers_.begin()).value().second);
  }
}

void Agent::SendReadings(v1::Readings readings) {
  std::map<std::string, v1::Reading*> by_uuid;
  for (v1::Reading& gpu : *readings.mutable_gpus()) by_uuid[gpu.uuid()] = &gpu;
  for (const auto& [id, attempt] : attempts_) {
    if (attempt->exit || attempt->released) continue;
    std::optional<bool> busy;
    for (const v1::Device& gpu : attempt->task->gpus) {
      if (!by_uuid.contains(gpu.uuid())) continue;
      v1::Reading& reading = *by_uuid[gpu.uuid()];
      const int64_t job = attempt->task->start().job_id();
      if (!absl::c_linear_search(reading.job_ids(), job)) reading.add_job_ids(job);
      if (reading.has_utilization())
        busy = busy.value_or(false) || reading.utilization() >= kBusyUtilization;
    }
    attempt->monitor->SetGpusBusy(busy);
  }
  if (!welcomed_ || readings.gpus().empty()) return;
  v1::AgentMessage message;
  *message.mutable_readings() = std::move(readings);
  link_.Send(std::move(message));
}

v1::Hello Agent::BeginSession(const std::string& address) {
  welcomed_ = false;
  last_started_attempt_ = 0;
  v1::Hello hello;
  *hello.mutable_info() = node_monitor_.Info();
  hello.mutable_info()->set_address(address);
  hello.set_cluster_id(cluster_id_);
  for (const auto& [id, attempt] : attempts_) {
    hello.add_attempt_ids(Raw(id));
    attempt->pending_report.reset();
    attempt->end_reported = false;
    attempt->release_reported = false;
    attempt->reported_liveness.reset();
    attempt->liveness_changed = false;
    attempt->waiting_changed = !attempt->waiting_for.empty();
  }
  return hello;
}

void Agent::Receive(const v1::MasterMessage& message) {
  if (message.has_welcome()) OnWelcome(message.welcome());
  if (!welcomed_) return;
  if (message.has_start()) OnStart(message.start());
  if (message.has_surroundings()) OnPodEnvironment(message.surroundings());
  if (message.has_ack()) OnAck(message.ack());
  if (message.has_confirm()) OnConfirm(message.confirm());
  if (message.has_gather()) OnGather(message.gather());
  if (message.has_inspect()) OnInspect(message.inspect());
  if (message.has_notice()) OnNotice(message.notice());
  if (message.has_check_up()) node_monitor_.OnCheckUp(message.check_up());
  if (message.has_append()) OnAppend(message.append());
  if (message.has_open_tunnel()) OnOpenTunnel(message.open_tunnel());
  if (message.has_storage()) OnStorageRequest(message.storage());
  if (const AttemptId id{message.stop().attempt_id()}; attempts_.contains(id)) {
    if (message.stop().discard()) attempts_.at(id)->discarded = true;
    const absl::Duration grace = FromProto(message.stop().grace());
    message.stop().given_up() ? StopGivenUp(id, grace) : Stop(id, grace);
  }
}

void Agent::OnWelcome(const v1::Welcome& welcome) {
  if (welcome.cluster_id() != cluster_id_) {
    // Attempts must not be recorded under the wrong cluster.
    if (const absl::Status written = node_.WriteClusterId(welcome.cluster_id()); !written.ok()) {
      spdlog::error("{}", MessageOf(written));
      return link_.Reconnect();
    }
    cluster_id_ = welcome.cluster_id();
  }
  spdlog::info("joined pool {} as {}, with {} slots", node_.info().pool(), node_.info().name(),
               node_.info().devices_size());
  node_monitor_.SetSharedStorage(welcome.shared_storage());
  welcomed_ = true;
  node_monitor_.SendHealth();
  for (const auto& entry : attempts_) Reconcile(entry.first);
}

void Agent::OnStart(const v1::Start& start) {
  const AttemptId id{start.attempt_id()};
  if (start.attempt_id() <= last_started_attempt_ || attempts_.contains(id)) return;
  last_started_attempt_ = start.attempt_id();
  absl::StatusOr<std::unique_ptr<AttemptFolder>> folder = node_.CreateAttempt(start);
  if (folder.ok()) return Adopt(*std::move(folder));
  spdlog::error("attempt {}: {}", start.attempt_id(), MessageOf(folder.status()));
  (attempts_[id] = std::make_shared<Attempt>())->exit =
      node_.ClassifyStartFailure(MakeExit(v1::EXIT_REASON_START_FAILED, folder.status().message()));
  node_monitor_.CheckNodeProblem();
  Reconcile(id);
}

void Agent::OnPodEnvironment(const v1::Surroundings& pod_environment) {
  const auto found = attempts_.find(AttemptId{pod_environment.attempt_id()});
  if (found == attempts_.end() || found->second->exit) return;
  if (const absl::Status written = found->second->folder->WritePodEnvironment(pod_environment);
      !written.ok())
    spdlog::error("attempt {}: {}", pod_environment.attempt_id(), MessageOf(written));
  refresh_pool_.Run(
      [this, shared_attempt = found->second] { node_.Refresh(*shared_attempt->task); });
}

void Agent::OnConfirm(const v1::Confirm& confirm) {
  const AttemptId id{confirm.attempt_id()};
  if (confirm.at_once()) {
    if (!attempts_.contains(id)) return;
    // If the task ended while this process was frozen, the attempt's thread may not have posted the
    // end yet.
    Attempt& attempt = *attempts_.at(id);
    attempt.confirm_time =
        SteadyNow() +
        (attempt.folder && attempt.folder->SupervisorExit() ? kConfirmDelay : absl::ZeroDuration());
    return Reconcile(id);
  }
  node_monitor_.SendHealth();
  confirm_pool_.Run([this, id] {
    node_monitor_.CheckHealth();
    Post([this, id] {
      if (attempts_.contains(id)) attempts_.at(id)->confirm_time = SteadyNow() + kConfirmDelay;
      Reconcile(id);
    });
  });
}

void Agent::OnGather(const v1::Gather& gather) {
  const auto found = attempts_.find(AttemptId{gather.attempt_id()});
  // An attempt that has ended reports all of its shards anyway.
  if (found != attempts_.end() && found->second->folder && !found->second->end_time)
    found->second->folder->ReportShard(gather.name());
}

void Agent::OnInspect(const v1::Inspect& request) {
  const AttemptId id{request.attempt_id()};
  const auto found = attempts_.find(id);
  std::shared_ptr<Attempt> attempt;
  if (found != attempts_.end() && found->second->started && !found->second->end_time)
    attempt = found->second;
  std::thread([this, id, request, attempt] {
    const v1::Inspection inspection = attempt ? attempt->monitor->Inspect() : v1::Inspection();
    if (!request.id().empty())
      return link_.AnswerStorage(request.id(), [&](const ByteSink& sink) {
        return attempt ? sink(inspection.SerializeAsString()) : Invalid("it is not running");
      });
    if (!attempt) return;
    attempt->folder->LogToTask(absl::StripSuffix(inspection.text(), "\n"));
    Post([this, id, attempt, liveness = inspection.liveness()] {
      attempt->liveness = liveness;
      attempt->inspected = attempt->liveness_changed = true;
      Reconcile(id);
    });
  }).detach();
}

void Agent::OnNotice(const v1::Notice& notice) {
  const auto found = attempts_.find(AttemptId{notice.attempt_id()});
  if (found == attempts_.end() || !found->second->folder || found->second->end_time) return;
  const AttemptFolder& folder = *found->second->folder;
  folder.LogToTask(notice.text());
  if (const auto signal = WarningSignals().find(notice.signal()); signal != WarningSignals().end())
    folder.SendControl(static_cast<char>(supervisor::kSignalBase + signal->second));
}

void Agent::OnAck(const v1::Ack& ack) {
  const auto found = attempts_.find(AttemptId{ack.attempt_id()});
  if (found == attempts_.end()) return;
  Attempt& attempt = *found->second;
  if (!attempt.pending_report || attempt.pending_report->sequence != ack.sequence()) return;
  const Attempt::PendingReport pending_report = *attempt.pending_report;
  attempt.pending_report.reset();
  if (pending_report.has_exit) return Forget(found->first, ack);
  attempt.start_reported = attempt.start_reported || pending_report.started;
  attempt.ready_reported = attempt.ready_reported || pending_report.ready;
  if (attempt.spool && pending_report.from_spool) attempt.spool->Acknowledge();
  if (pending_report.has_more) attempt.batch_until = absl::InfinitePast();
  Reconcile(found->first);
}

void Agent::OnStorageRequest(const v1::StorageRequest& request) {
  storage_pool_.Run([this, request] {
    link_.AnswerStorage(request.id(), [&](const ByteSink& sink) {
      return AnswerStorageRequest(request, node_.config().state_dir, sink);
    });
  });
}

void Agent::OnAppend(const v1::Append& append) {
  const auto found = attempts_.find(AttemptId{append.attempt_id()});
  std::shared_ptr<const AttemptFolder> folder;
  if (found != attempts_.end()) folder = found->second->folder;
  // The files are on shared storage, which may hang. A task waits for each answer, so its lines
  // stay in order.
  std::thread([this, append, folder] {
    link_.AnswerStorage(append.id(), [&](const ByteSink& /*sink*/) {
      if (!folder) return absl::FailedPreconditionError("the task has ended");
      RETURN_IF_ERROR(CheckFiles(folder->start(), append.request().expected_files()));
      return WriteAll(folder->report().get(), append.request().line() + "\n");
    });
  }).detach();
}

// Each tunnel gets a thread. The master limits the number of tunnels.
void Agent::OnOpenTunnel(const v1::OpenTunnel& request) {
  const auto found = attempts_.find(AttemptId{request.attempt_id()});
  std::shared_ptr<const AttemptFolder> folder;
  if (found != attempts_.end() && !found->second->exit) folder = found->second->folder;
  std::thread([this, request, folder]() mutable {
    link_.Tunnel(request.id(),
                 [&](Duplex& master) { ServeTunnel(std::move(folder), request.to(), master); });
  }).detach();
}

void Agent::Adopt(std::unique_ptr<AttemptFolder> folder) {
  const AttemptId id{folder->start().attempt_id()};
  Attempt& attempt = *(attempts_[id] = std::make_shared<Attempt>());
  attempt.folder = std::move(folder);
  attempt.collector.emplace(*attempt.folder, [this, id] { Post([this, id] { Reconcile(id); }); });
  attempt.spool.emplace(*attempt.folder, node_.config().daily_metrics, &*attempt.collector);
  attempt.started = attempt.folder->SupervisorPid().has_value();
  if (attempt.started)
    attempt.start_time = attempt.folder->SupervisorExit() ? attempt.folder->ArrivalTime()
                                                          : attempt.folder->StatusTime();
  for (const Fd* file : {&attempt.folder->log(), &attempt.folder->report()}) {
    if (const absl::Status watched = watcher_.Watch(*file, id); !watched.ok()) {
      spdlog::error("attempt {} will report only at its end: {}", Raw(id), MessageOf(watched));
    }
  }
  // The callbacks may refer to `attempt`: it is forgotten only after its exit, which is the last
  // thing that its thread posts.
  const auto flag_setter = [this, id](bool& flag) {
    return [this, id, &flag] {
      Post([this, id, &flag] {
        flag = true;
        Reconcile(id);
      });
    };
  };
  const auto waiting = [this, id, &attempt](const std::string& what) {
    Post([this, id, &attempt, what] {
      attempt.waiting_for = ToText(what.substr(0, 1000));
      attempt.waiting_changed = true;
      Reconcile(id);
    });
  };
  // A very short task sends its start and its exit in one report.
  const auto started = [this, id, &attempt] {
    Post([this, id, &attempt, now = absl::Now()] {
      if (!std::exchange(attempt.started, true)) attempt.start_time = now;
      attempt.batch_until = SteadyNow() + kOutputBatchDelay;
      Reconcile(id);
    });
  };
  // The exit usually follows the end at once, so wait briefly and send both in one report.
  const auto ended = [this, id, &attempt](absl::Time time) {
    Post([this, id, &attempt, time] {
      attempt.end_time = time;
      attempt.batch_until = SteadyNow() + kOutputBatchDelay;
      Reconcile(id);
    });
  };
  const auto released = [this, id, &attempt](bool failed) {
    // A fault of a GPU must reach the master before another task can get that GPU.
    if (failed && !attempt.task->gpus.empty()) node_monitor_.CheckHealth(attempt.task->gpus);
    Post([this, id, &attempt, failed] {
      // In Kubernetes, the pod holds the resources.
      attempt.released = !node_.config().in_pod;
      attempt.batch_until = SteadyNow() + (failed ? kFailedReleaseDelay : kOutputBatchDelay);
      Reconcile(id);
    });
  };
  const Task& task = attempt.task.emplace(
      node_.TaskOf(*attempt.folder, attempt.stopping,
                   {waiting, started, flag_setter(attempt.ready), ended, released}));
  attempt.monitor.emplace(*attempt.folder, [this, &task] { return node_.Supervisors(task); });
  attempt.sample_time = SteadyNow() + attempt.monitor->period();
  attempt.thread = std::jthread([this, id, &attempt, &task] {
    const Node::Outcome outcome = node_.RunToExit(task, *attempt.collector, node_monitor_.checks());
    Post([this, id, &attempt, outcome] {
      attempt.exit = outcome.exit;
      attempt.remains = outcome.remains;
      if (outcome.exit.reason() == v1::EXIT_REASON_LOST) node_monitor_.CheckNodeProblem();
      Reconcile(id);
    });
  });
}

void Agent::Stop(AttemptId id, absl::Duration grace) {
  Attempt& attempt = *attempts_.at(id);
  if (!attempt.exit && !attempt.stopping.exchange(true)) attempt.folder->Terminate();
  attempt.kill_time = std::min(attempt.kill_time, SteadyNow() + grace);
  Reconcile(id);
}

void Agent::StopGivenUp(AttemptId id, absl::Duration grace) {
  const std::shared_ptr<Attempt> attempt = attempts_.at(id);
  attempt->given_up = true;
  if (attempt->exit || !HasOutputInPlace(attempt->task->start())) return Stop(id, grace);
  // A task saves when it gets SIGTERM, so the fence comes first. If storage hangs, the task is
  // still killed in time.
  attempt->kill_time = std::min(attempt->kill_time, SteadyNow() + grace);
  timers_.insert({attempt->kill_time, id});
  fence_pool_.Run([this, id, grace, attempt] {
    node_.FenceIfReplaced(*attempt->task);
    Post([this, id, grace] {
      if (attempts_.contains(id)) Stop(id, grace);
    });
  });
}

void Agent::FenceReplacedTasks() {
  if (fence_pending_) return;
  std::vector<std::shared_ptr<Attempt>> suspects;
  const bool connected = link_.connected();
  for (const auto& [id, attempt] : attempts_) {
    if (!attempt->exit && !attempt->end_time && (attempt->given_up || !connected))
      suspects.push_back(attempt);
  }
  if (suspects.empty()) return;
  fence_pending_ = true;
  fence_pool_.Run([this, suspects] {
    for (const auto& attempt : suspects) node_.FenceIfReplaced(*attempt->task);
    Post([this] { fence_pending_ = false; });
  });
}

void Agent::Reconcile(AttemptId id) {
  const auto found = attempts_.find(id);
  if (found == attempts_.end()) return;
  Attempt& attempt = *found->second;
  const absl::Time now = SteadyNow();
  const bool running = !attempt.exit && !attempt.end_time;
  if (running && attempt.kill_time <= now) {
    attempt.kill_time = now + kKillRetryInterval;
    kill_pool_.Run([this, shared_attempt = found->second] {
      if (shared_attempt->task) node_.Kill(*shared_attempt->task);
    });
  }
  if (running && attempt.stopping) timers_.insert({attempt.kill_time, id});
  if (running && attempt.started) Sample(id, attempt);
  if (attempt.confirm_time <= now) {
    attempt.confirm_time = absl::InfiniteFuture();
    attempt.confirmed = true;
  } else if (attempt.confirm_time != absl::InfiniteFuture()) {
    timers_.insert({attempt.confirm_time, id});
  }

  if (!welcomed_ || attempt.pending_report || (attempt.discarded && !attempt.exit)) return;
  if (!attempt.exit && now < attempt.batch_until) {
    timers_.insert({attempt.batch_until, id});
  } else {
    Report(id, attempt);
  }
}

void Agent::Sample(AttemptId id, Attempt& attempt) {
  if (attempt.sample_time == absl::InfiniteFuture()) return;
  if (attempt.sample_time > SteadyNow()) return void(timers_.insert({attempt.sample_time, id}));
  attempt.sample_time = absl::InfiniteFuture();
  sample_pool_.Run([this, id, shared_attempt = attempts_.at(id)] {
    Post([this, id, shared_attempt, liveness = shared_attempt->monitor->Sample()] {
      Attempt& sampled = *shared_attempt;
      sampled.sample_time = SteadyNow() + sampled.monitor->period();
      sampled.liveness = liveness;
      if (!sampled.reported_liveness ||
          sampled.monitor->IsNews(liveness, *sampled.reported_liveness))
        sampled.liveness_changed = true;
      if (welcomed_ && sampled.monitor->TakeActivity()) {
        v1::AgentMessage message;
        message.mutable_active_jobs()->add_job_ids(sampled.folder->start().job_id());
        link_.Send(std::move(message));
      }
      Reconcile(id);
    });
  });
}

void Agent::Report(AttemptId id, Attempt& attempt) {
  v1::AgentMessage message;
  v1::Report& report = *message.mutable_report();
  // A report with output waits for the log store, and the start of a running task must not.
  const bool start_alone = attempt.started && !attempt.start_reported && !attempt.exit;
  const bool fully_read = !attempt.spool || attempt.discarded ||
                          (!start_alone && attempt.spool->Read(attempt.exit.has_value(), report));
  const bool awaits_upload = attempt.spool && !start_alone && attempt.spool->awaits_upload();
  if (const std::function<void()> upload = awaits_upload ? attempt.spool->TakeUpload() : nullptr) {
    const auto run = [this, id, upload, shared_attempt = attempts_.at(id)] {
      upload();
      Post([this, id] { Reconcile(id); });
    };
    // Each attempt has one at a time, so threads that hang on a mount are bounded.
    attempt.folder->start().checkpoint_storage().has_bucket() ? upload_pool_.Run(run)
                                                              : std::thread(run).detach();
  }
  const bool has_data = !report.log().empty() || !report.entries().empty();
  report.set_started(attempt.started && !attempt.start_reported);
  if (report.started() && !attempt.folder->start().container().image().empty())
    report.set_image_digest(attempt.folder->ReadImageDigest());
  report.set_ready(attempt.ready && !attempt.ready_reported);
  if (attempt.exit && fully_read) {
    *report.mutable_exit() = *attempt.exit;
    *report.mutable_remains() = attempt.remains;
  }
  const absl::Time now = absl::Now();
  if (attempt.end_time && (!std::exchange(attempt.end_reported, true) || report.has_exit()))
    *report.mutable_since_end() = ToProto(now - *attempt.end_time);
  if (report.started() || (attempt.started && report.has_since_end()))
    *report.mutable_since_start() = ToProto(now - attempt.start_time);
  report.set_confirmed(std::exchange(attempt.confirmed, false) && !attempt.exit &&
                       !attempt.end_time);
  if (std::exchange(attempt.waiting_changed, false)) report.set_waiting_for(attempt.waiting_for);
  if (std::exchange(attempt.liveness_changed, false) && !attempt.end_time) {
    *report.mutable_liveness() = attempt.reported_liveness.emplace(attempt.liveness.value());
    report.set_inspected(std::exchange(attempt.inspected, false));
  }
  report.set_released(attempt.released && !report.has_exit() &&
                      !std::exchange(attempt.release_reported, true));
  if (!has_data && !report.has_liveness() && !report.released() && !report.started() &&
      !report.ready() && !report.has_exit() && !report.confirmed() && !report.has_waiting_for() &&
      !report.has_since_end()) {
    // What was read, if anything, was blank or malformed.
    if (attempt.spool) attempt.spool->Acknowledge();
    if (!fully_read && !awaits_upload) Post([this, id] { Reconcile(id); });
    return;
  }
  report.set_attempt_id(Raw(id));
  report.set_sequence(++last_sequence_);
  *report.mutable_time() = ToProto(now);
  attempt.pending_report = {report.sequence(), report.started(), report.ready(),
                            report.has_exit(), !fully_read,      /*from_spool=*/!start_alone};
  if (has_data) attempt.batch_until = SteadyNow() + kOutputBatchDelay;
  link_.Send(std::move(message));
}

void Agent::Forget(AttemptId id, const v1::Ack& ack) {
  const std::shared_ptr<Attempt> attempt = std::move(attempts_.extract(id).mapped());
  if (attempt->stopping) timers_.erase({attempt->kill_time, id});
  if (!attempt->folder) return;
  const auto remove_empty_folders = [start = attempt->folder->start(), ack] {
    if (ack.ends_run() && start.shares_checkpoint_folder()) RemoveEmptyCheckpointFolder(start);
    if (ack.ends_job()) RemoveEmptyOutputFolder(start);
  };
  const std::optional<fs::path> folder_to_remove = node_.Forget(*attempt->folder, attempt->remains);
  if (node_.config().in_pod) {
    remove_empty_folders();
    std::_Exit(0);
  }
  // The removal keeps only the path. On a slow disk, open descriptors would pile up and slow down
  // every start.
  shared_cleanup_pool_.Run(remove_empty_folders);
  cleanup_pool_.Run([folder_to_remove] {
    if (const absl::Status removed =
            folder_to_remove ? RemoveTree(*folder_to_remove) : absl::OkStatus();
        !removed.ok())
      spdlog::warn("in {}: {}", folder_to_remove->native(), MessageOf(removed));
  });
}

}  // namespace drover::agent
