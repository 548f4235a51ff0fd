#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/model/reference.h"
#include "master/core/types.h"

namespace drover::core {

struct State;

// Makes every decision of the master. It has no clock, lock, socket or SQL: the same events give
// the same effects. Not thread-safe.
//
// The caller sets the time, applies any number of events, calls Settle, and takes the effects.
// Nothing that the core returned may be shown to anyone until those effects are committed.
// Work that has finished is no longer here, and asking for it gives NOT_FOUND.
class Core {
 public:
  Core(const Settings& settings, Snapshot snapshot, absl::Time now);
  ~Core();

  void SetTime(absl::Time now);
  // The clock has been set by so much. Time limits and waits keep their true length.
  void JumpClock(absl::Duration jump);

  // Takes other settings. Agents keep their sessions.
  void Reconfigure(const Settings& settings);

  // Events from users.
  absl::StatusOr<v1::SubmitResponse> Submit(Submission submission);
  absl::StatusOr<v1::Phase> Control(Reference target, const v1::ControlRequest& request,
                                    const std::string& user);
  absl::Status PauseCron(const std::string& key, bool paused);
  void PauseCronsOf(const std::string& user);
  absl::StatusOr<v1::SubmitResponse> Reopen(Reopening reopening);
  absl::StatusOr<v1::Job> AddTrial(const v1::AddTrialRequest& request);
  absl::Status Track(const v1::TrackRequest& request);
  absl::Status GiveUp(JobId id, const std::string& reason);
  absl::Status DeleteObject(const std::string& key, const std::string& user);
  absl::StatusOr<v1::UpdateResponse> Update(Reference target, std::optional<int> priority,
                                            std::optional<double> weight,
                                            std::optional<int64_t> max_slots = std::nullopt);
  absl::StatusOr<v1::UpdateResponse> Move(Reference target, const v1::MoveRequest& request);
  absl::StatusOr<v1::Queue> SetQueue(const v1::SetQueueRequest& request);
  // Frees the name of a finished job from a manifest, if it still has it.
  void FreeName(const v1::JobSpec& spec, JobId id);
  // Has the store delete those of these specs that nothing uses.
  void DropSpecs(const std::vector<std::string>& digests);
  absl::Status DeleteQueue(const v1::DeleteQueueRequest& request);
  absl::StatusOr<v1::Agent> SetAvailability(const v1::SetAvailabilityRequest& request,
                                            const std::string& user);

  // Has the entry committed together with the events so far.
  void Audit(v1::AuditEntry entry);
  // By user. A cron fires only within its owner's limits, and a user who is missing here has none.
  void SetUserLimits(UserLimits limits);

  // Events from agents. A newer session of an agent replaces the older, whose events are ignored.
  absl::Status Connect(SessionId session, const v1::Hello& hello);
  void Disconnect(SessionId session);
  void Report(SessionId session, const v1::Report& report);
  // For one of Effects::late_reports. `past` is what is committed, if there is such an attempt.
  // Returns false if that is out of date, and must be read again.
  bool ReportLate(const LateReport& late, const std::optional<StoredAttempt>& past);
  void Health(SessionId session, const v1::Health& health);

  // Events from providers. See nodes/provisioning.h.
  absl::StatusOr<PoolDemand> MeasureDemand(const std::string& pool, ProviderState supply,
                                           const std::vector<std::string>& instances, int most);
  // What the first waiting jobs ask for, within their quotas.
  std::vector<scheduler::Demand> Backlog(const std::string& pool, size_t most);
  // The most slots that one of the pool's agents has.
  int LargestAgent(const std::string& pool) const;
  void ForgetAgent(const std::string& name, const std::string& cause);

  // Events from the clock.
  absl::Time NextTimer() const;
  void FireTimers();
  // For when the master could not serve for a while: absent agents get their whole wait again.
  void RestartReconnectWaits();

  // Carries the events since the last call through lifecycles, searchers and schedulers.
  void Settle();
  Effects TakeEffects();

  // Questions, which change nothing.
  absl::StatusOr<v1::ExplainResponse> Explain(Reference target);
  // The line of the request's pool, and then those of `queued` that are not in it. `sees` takes a
  // workspace.
  absl::StatusOr<v1::ListWaitingResponse> Waiting(const v1::ListWaitingRequest& request,
                                                  const std::vector<JobId>& queued,
                                                  const KeyFilter& sees);
  // Up to `limit` agents whose names come after `after`, of one pool or, if it is empty, of all.
  // With `sees`, they have their holders.
  std::vector<v1::Agent> Agents(const std::string& pool, const std::string& after, int limit,
                                const KeyFilter& sees = nullptr) const;
  AgentCounts CountAgents(const std::string& pool) const;
  std::map<std::string, std::string> PoolsOfAgents() const;
  absl::StatusOr<v1::Object> Object(const std::string& key);
  // In the same way, of one kind or of all.
  std::vector<v1::Object> Objects(const std::string& kind, const std::string& after, int limit,
                                  const Scope& scope = {}) const;
  bool HasObjectsIn(const std::string& workspace) const;
  std::vector<v1::Pool> Pools() const;
  std::vector<v1::Queue> Queues(const std::string& pool) const;
  // A connected agent to reach shared storage through: `preferred`, else one of its pool, else any.
  std::optional<SessionId> SessionNear(const std::string& preferred) const;
  std::optional<SessionId> SessionOf(const std::string& agent) const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace drover::core
