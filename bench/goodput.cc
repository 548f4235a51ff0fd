// A simulated cluster around the real core. docs/internals/performance.md states its assumptions.

#include <absl/strings/str_cat.h>

#include <functional>
#include <map>
#include <random>
#include <set>

#include "bench/measures.h"
#include "common/base/time.h"
#include "master/core/core.h"
#include "master/formats/specs/job_spec.h"

namespace drover::bench {
namespace {

constexpr int kNodes = 400;
constexpr double kFailuresPerNodeDay = 6.5 / 1000;
constexpr absl::Duration kStartTime = absl::Minutes(5);
constexpr absl::Duration kCheckpointInterval = absl::Hours(1);
constexpr absl::Duration kStallTimeout = absl::Minutes(10);
// How long until a person deals with a hang or a broken node, and until a dead one is repaired.
constexpr absl::Duration kHumanDelay = absl::Hours(4);
constexpr absl::Duration kRepairTime = absl::Hours(24);
constexpr absl::Duration kPartitionTime = absl::Minutes(2);
constexpr absl::Duration kRoundTrip = absl::Milliseconds(10);

class FailingCluster {
 public:
  explicit FailingCluster(bool self_healing)
      : self_healing_(self_healing),
        core_(SettingsOf(self_healing), {.cluster_id = "bench"}, now_) {}

  nlohmann::json Run(absl::Duration length) {
    const absl::Time end = now_ + length;
    for (int node = 0; node < kNodes; ++node) Join(node);
    for (int job = 0; job < 120; ++job) Submit();
    ScheduleFault();
    while (now_ < end) {
      Flush();
      now_ = std::max(now_, std::min({events_.begin()->first, core_.NextTimer(), end}));
      core_.SetTime(now_);
      core_.FireTimers();
      while (events_.begin()->first <= now_) events_.extract(events_.begin()).mapped()();
    }
    for (const auto& [id, attempt] : attempts_) Account(attempt);
    nlohmann::json results = {
        {"faults", faults_},
        {"jobs_completed", completed_},
        {"jobs_failed", failed_},
        {"utilization", hours_["allocated"] / (kNodes * absl::ToDoubleHours(length))}};
    double useful = 1;
    for (const char* waste : {"starting", "stalled", "lost"})
      useful -= (results[waste] = hours_[waste] / hours_["allocated"]).get<double>();
    results["goodput"] = useful;
    return results;
  }

 private:
  struct Node {
    std::optional<SessionId> session;
    int boots = 0;
    bool fails_jobs = false;
    std::set<int64_t> tasks;
    // Reports that wait for the end of a partition.
    std::vector<v1::Report> unsent;
  };
  struct Job {
    int hours_left = 0;
    // Events of an earlier run are void.
    int run = 0;
    // The running tasks, and their nodes.
    std::map<int64_t, int> tasks;
    bool hangs = false;
  };

  static core::Settings SettingsOf(bool self_healing) {
    core::PoolSettings pool = {.name = "default"};
    if (!self_healing) {
      pool.reconnect_wait = absl::Seconds(25);
      pool.quarantine_limit = 0;
    }
    return {{pool}};
  }

  void After(absl::Duration delay, std::function<void()> event) {
    events_.emplace(now_ + delay, std::move(event));
  }
  void InRun(int64_t job, absl::Duration delay, const std::function<void()>& event) {
    After(delay, [=, this, run = jobs_[job].run] {
      if (jobs_[job].run == run) event();
    });
  }
  // The workload has its own generator, so that it is the same with and without self-healing.
  static int Below(std::mt19937_64& random, int bound) {
    return static_cast<int>(random() % bound);
  }

  void Submit() {
    v1::JobSpec spec = ShellJob("train");
    v1::Role& role = *spec.mutable_roles(0);
    role.mutable_resources()->set_slots(8);
    role.set_replicas(1 << Below(workload_, 7));
    role.set_one_per_agent(true);
    role.set_restart_policy(v1::RESTART_POLICY_ON_FAILURE);
    spec.set_pool("default");
    spec.set_max_restarts(5);
    spec.mutable_checkpoint_storage()->set_host_path("/storage");
    *spec.mutable_grace_period() = ToProto(absl::Seconds(30));
    if (self_healing_) *spec.mutable_stall_timeout() = ToProto(kStallTimeout);
    if (!formats::NormalizeJobSpec(spec).ok()) std::abort();
    const v1::SubmitResponse response =
        core_
            .Submit({.owner = absl::StrCat("user-", Below(workload_, 20)),
                     .items = {core::Submission::Jobs{spec}}})
            .value();
    jobs_[Reference::Parse(response.references(0))->id].hours_left = 2 + Below(workload_, 47);
  }

  void Join(int number) {
    Node& node = nodes_[number];
    if (node.session) return;
    v1::Hello hello;
    *hello.mutable_info() = GpuAgent(number);
    hello.mutable_info()->set_boot_id(absl::StrCat(node.boots));
    hello.set_cluster_id("bench");
    hello.mutable_attempt_ids()->Add(node.tasks.begin(), node.tasks.end());
    for (const v1::Report& report : node.unsent) {
      if (report.has_exit()) hello.add_attempt_ids(report.attempt_id());
    }
    node_of_session_[node.session.emplace(SessionId{std::ssize(node_of_session_) + 1})] = number;
    if (!core_.Connect(*node.session, hello).ok()) std::abort();
    SendHealth(number);
    for (const v1::Report& report : std::exchange(node.unsent, {}))
      core_.Report(*node.session, report);
    for (const int64_t task : node.tasks) SendLiveness(task);
  }

  void Leave(int number) {
    core_.Disconnect(std::exchange(nodes_[number].session, std::nullopt).value());
  }

  // Without it, the master cannot tell a silent agent from a slow one.
  void SendHealth(int node) {
    v1::Health health;
    *health.mutable_time() = ToProto(now_);
    if (self_healing_ && nodes_[node].session) core_.Health(*nodes_[node].session, health);
  }

  void Send(int64_t task, v1::Report report) {
    report.set_attempt_id(task);
    Node& node = nodes_[node_of_task_.at(task)];
    node.session ? core_.Report(*node.session, report) : node.unsent.push_back(std::move(report));
  }

  void SendLiveness(int64_t task, bool inspected = false) {
    const int64_t job = job_of_task_.at(task);
    v1::Report report;
    report.set_inspected(inspected);
    report.mutable_liveness()->mutable_longest_gap()->set_seconds(10);
    if (jobs_[job].hangs)
      *report.mutable_liveness()->mutable_quiet() = ToProto(now_ - hang_times_[job]);
    Send(task, report);
  }

  void End(int64_t task, v1::ExitReason reason, int code) {
    Job& job = jobs_[job_of_task_.at(task)];
    if (nodes_[node_of_task_.at(task)].tasks.erase(task) == 0) return;
    if (job.tasks.erase(task) > 0) ++job.run;
    v1::Report report;
    report.mutable_exit()->set_reason(reason);
    report.mutable_exit()->set_code(code);
    Send(task, report);
  }

  void EndAll(int64_t job, int code) {
    for (const auto& [task, node] : std::map(jobs_[job].tasks))
      End(task, v1::EXIT_REASON_EXITED, code);
  }

  void Begin(int64_t id) {
    Job& job = jobs_[id];
    for (const auto& [task, node] : job.tasks) {
      v1::Report report;
      report.set_started(true);
      Send(task, report);
      SendLiveness(task);
      if (nodes_[node].fails_jobs)
        InRun(id, absl::Seconds(1), [this, task = task] { End(task, v1::EXIT_REASON_EXITED, 1); });
    }
    InRun(id, kCheckpointInterval, [this, id] { Checkpoint(id); });
  }

  void Checkpoint(int64_t id) {
    Job& job = jobs_[id];
    if (job.hangs) return;
    if (--job.hours_left <= 0) return EndAll(id, 0);
    v1::Report report;
    v1::ReportEntry& entry = *report.add_entries();
    entry.set_offset(++checkpoints_);
    entry.set_checkpoint(absl::StrCat("step-", checkpoints_));
    entry.set_tasks(1);
    Send(job.tasks.begin()->first, report);
    InRun(id, kCheckpointInterval, [this, id] { Checkpoint(id); });
  }

  void Hang(int64_t id) {
    jobs_[id].hangs = true;
    hang_times_[id] = now_;
    InRun(id, absl::Seconds(30), [this, id] {
      for (const auto& [task, node] : jobs_[id].tasks) SendLiveness(task);
    });
    InRun(id, kHumanDelay, [this, id] {
      v1::ControlRequest request;
      request.set_action(v1::ACTION_RESTART_JOB);
      core_.Control(JobId{id}, request, "its owner").IgnoreError();
    });
  }

  void SetAvailability(int node, v1::Availability availability) {
    v1::SetAvailabilityRequest request;
    request.set_agent(GpuAgent(node).name());
    request.set_availability(availability);
    core_.SetAvailability(request, "an operator").IgnoreError();
  }

  void InjectFault(int number, int kind) {
    Node& node = nodes_[number];
    if (!node.session || node.fails_jobs) return;
    ++faults_;
    const std::optional<int64_t> task =
        node.tasks.empty() ? std::nullopt : std::optional(*node.tasks.begin());
    const int64_t job = task ? job_of_task_.at(*task) : 0;
    if (kind == 0) {
      if (task) Hang(job);
    } else if (kind == 1) {
      Leave(number);
      After(kPartitionTime, [this, number] { Join(number); });
    } else if (kind == 2) {
      Leave(number);
      ++node.boots;
      node.tasks.clear();
      if (task && jobs_[job].tasks.erase(*task) > 0) {
        ++jobs_[job].run;
        InRun(job, absl::Seconds(10), [this, job] { EndAll(job, 1); });
      }
      After(kRepairTime, [this, number] { Join(number); });
    } else {
      node.fails_jobs = true;
      if (task) End(*task, v1::EXIT_REASON_EXITED, 1);
      After(kHumanDelay, [this, number] { SetAvailability(number, v1::AVAILABILITY_DRAINING); });
      After(kRepairTime, [this, number] {
        nodes_[number].fails_jobs = false;
        SetAvailability(number, v1::AVAILABILITY_ENABLED);
      });
    }
  }

  void ScheduleFault() {
    const double uniform = (Below(faults_random_, 1'000'000) + 1) / 1e6;
    After(absl::Hours(-24 * std::log(uniform) / (kFailuresPerNodeDay * kNodes)), [this] {
      const int node = Below(faults_random_, kNodes);
      InjectFault(node, Below(faults_random_, 4));
      ScheduleFault();
    });
  }

  void Receive(int node, const v1::MasterMessage& message) {
    if (const int64_t task = message.start().attempt_id(); message.has_start()) {
      const int64_t id = job_of_task_[task] = message.start().job_id();
      nodes_[node_of_task_[task] = node].tasks.insert(task);
      Job& job = jobs_[id];
      // Tasks that the master has given up may still be among them.
      std::erase_if(job.tasks, [&](const auto& entry) { return !attempts_.contains(entry.first); });
      job.tasks[task] = node;
      job.hangs = false;
      ++job.run;
      InRun(id, kStartTime, [this, id] { Begin(id); });
    }
    if (const int64_t task = message.stop().attempt_id(); node_of_task_.contains(task))
      After(absl::Seconds(2), [this, task] { End(task, v1::EXIT_REASON_STOPPED, 143); });
    if (const int64_t task = message.inspect().attempt_id(); task != 0)
      After(kRoundTrip, [this, task] { SendLiveness(task, /*inspected=*/true); });
    if (const int64_t task = message.confirm().attempt_id(); task != 0) {
      After(kRoundTrip, [this, node] { SendHealth(node); });
      After(absl::Seconds(1), [this, node, task] {
        v1::Report report;
        report.set_confirmed(true);
        if (nodes_[node].tasks.contains(task)) Send(task, report);
      });
    }
  }

  void Account(const v1::Attempt& attempt) {
    const absl::Time begin = FromProto(attempt.create_time());
    const absl::Time end = attempt.has_end_time() ? FromProto(attempt.end_time()) : now_;
    hours_["allocated"] += absl::ToDoubleHours(end - begin);
    hours_["starting"] += absl::ToDoubleHours(
        (attempt.has_start_time() ? FromProto(attempt.start_time()) : end) - begin);
    hours_["stalled"] += absl::ToDoubleHours(FromProto(attempt.waste().stalled()));
    hours_["lost"] += absl::ToDoubleHours(FromProto(attempt.waste().lost()));
  }

  void Flush() {
    core_.Settle();
    const core::Effects effects = core_.TakeEffects();
    for (const auto& [id, attempt] : effects.changes.attempts) {
      attempts_[Raw(id)] = attempt;
      if (!attempt.has_exit()) continue;
      Account(attempt);
      attempts_.erase(Raw(id));
    }
    for (const auto& [session, message] : effects.commands) {
      if (const int node = node_of_session_.at(session); nodes_[node].session == session)
        Receive(node, message);
    }
    for (const core::LateReport& late : effects.late_reports)
      After(kRoundTrip, [this, late] { core_.ReportLate(late, std::nullopt); });
    for (const auto& [id, job] : effects.changes.jobs) {
      if (!IsFinished(job.phase())) continue;
      ++(job.phase() == v1::PHASE_COMPLETED ? completed_ : failed_);
      After(kRoundTrip, [this] { Submit(); });
    }
  }

  const bool self_healing_;
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  core::Core core_;
  // NOLINTBEGIN(cert-msc32-c,cert-msc51-cpp): every run is to be the same.
  std::mt19937_64 workload_{1};
  std::mt19937_64 faults_random_{2};
  // NOLINTEND(cert-msc32-c,cert-msc51-cpp)
  std::multimap<absl::Time, std::function<void()>> events_;
  std::vector<Node> nodes_ = std::vector<Node>(kNodes);
  std::map<int64_t, Job> jobs_;
  std::map<int64_t, absl::Time> hang_times_;
  std::map<int64_t, v1::Attempt> attempts_;
  std::map<SessionId, int> node_of_session_;
  std::map<int64_t, int> node_of_task_;
  std::map<int64_t, int64_t> job_of_task_;
  // In node-hours.
  std::map<std::string, double> hours_;
  int64_t checkpoints_ = 0;
  int faults_ = 0;
  int completed_ = 0;
  int failed_ = 0;
};

}  // namespace

Results MeasureGoodput(int days, bool self_healing) {
  return FailingCluster(self_healing).Run(absl::Hours(24) * days);
}

}  // namespace drover::bench
