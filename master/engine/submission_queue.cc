#include "master/engine/submission_queue.h"

#include <set>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/dependency.h"
#include "master/store/contexts.h"
#include "master/store/history.h"

namespace drover::engine {
namespace {

// What a batch of submissions refers to in the database.
class Prerequisites {
 public:
  // Collects what the submission refers to. Its contexts stay pinned for as long as the result
  // lives.
  std::vector<std::shared_ptr<void>> Add(core::Submission& submission, store::ContextPins& pins) {
    if (!submission.idempotency_key.empty())
      keys_.emplace_back(submission.owner, submission.idempotency_key);
    std::vector<std::shared_ptr<void>> pinned;
    for (const v1::JobSpec* spec : SpecsOf(submission)) {
      if (const std::string& digest = spec->context_digest(); !digest.empty()) {
        pinned.push_back(pins.Pin(digest));
        digests_.insert(digest);
      }
      for (const std::string& text : spec->after()) {
        const Dependency dependency = Dependency::Parse(text).value();
        dependency.is_array ? arrays_.push_back(dependency.target.id)
                            : void(references_.insert(dependency.target));
      }
    }
    return pinned;
  }

  absl::Status Read(store::Database& database) {
    ASSIGN_OR_RETURN(receipts_, store::ReadReceipts(database, keys_));
    ASSIGN_OR_RETURN(uploaders_, store::ReadUploaders(database, digests_));
    ASSIGN_OR_RETURN(phases_, store::ReadPhases(database, references_));
    ASSIGN_OR_RETURN(array_outcomes_, store::ReadArrayOutcomes(database, arrays_));
    return absl::OkStatus();
  }

  // Returns null unless a submission with this key was committed before.
  const v1::SubmitResponse* ReceiptOf(const core::NamePair& key) const {
    const auto found = receipts_.find(key);
    return found == receipts_.end() ? nullptr : &found->second;
  }

  // Checks that what the submission refers to exists, and fills in the phases of its finished
  // dependencies.
  absl::Status Resolve(core::Submission& submission) const {
    for (const v1::JobSpec* spec : SpecsOf(submission)) {
      if (!spec->context_digest().empty())
        RETURN_IF_ERROR(CheckContext(submission, spec->context_digest()));
      for (const std::string& text : spec->after()) {
        const Dependency dependency = Dependency::Parse(text).value();
        const Reference reference = dependency.target;
        if (dependency.is_array) {
          const auto outcome = array_outcomes_.find(JobId{reference.id});
          if (outcome == array_outcomes_.end())
            return absl::NotFoundError("there is no " + dependency.TargetName());
          submission.arrays[outcome->first] = outcome->second;
          continue;
        }
        const auto found = phases_.find(reference);
        if (found == phases_.end())
          return absl::NotFoundError("there is no " + reference.ToString());
        if (IsFinished(found->second)) submission.finished[reference] = found->second;
      }
    }
    return absl::OkStatus();
  }

 private:
  static std::vector<const v1::JobSpec*> SpecsOf(core::Submission& submission) {
    std::vector<const v1::JobSpec*> specs;
    for (core::Submission::Item& item : submission.items) {
      if (const v1::JobSpec* spec = core::Submission::SpecOf(item)) specs.push_back(spec);
    }
    return specs;
  }

  // A job can read its context, so its owner must have uploaded that context.
  absl::Status CheckContext(const core::Submission& submission, const std::string& digest) const {
    const auto found = uploaders_.find(digest);
    if (found != uploaders_.end() &&
        (submission.any_context || found->second.contains(submission.owner)))
      return absl::OkStatus();
    return absl::NotFoundError(
        submission.any_context ? "no context was uploaded as " + Quote(digest)
                               : submission.owner + " has uploaded no context as " + Quote(digest));
  }

  std::vector<core::NamePair> keys_;
  std::set<std::string> digests_;
  std::set<Reference> references_;
  std::vector<int64_t> arrays_;
  store::Receipts receipts_;
  store::Uploaders uploaders_;
  std::map<Reference, v1::Phase> phases_;
  std::map<JobId, core::ArrayOutcome> array_outcomes_;
};

}  // namespace

struct SubmissionQueue::PendingSubmission {
  core::NamePair key() const { return {submission.owner, submission.idempotency_key}; }

  core::Submission submission;
  int64_t number = 0;
  absl::StatusOr<v1::SubmitResponse> response = v1::SubmitResponse();
  std::vector<std::shared_ptr<void>> pins;
};

SubmissionQueue::SubmissionQueue(store::Database& database, Engine& engine,
                                 store::ContextPins& pins)
    : database_(database),
      engine_(engine),
      pins_(pins),
      thread_([this] {
        while (const auto batch = arrivals_.Take()) Process(*batch);
      }),
      expiry_thread_([this](const std::stop_token& stop) { ExpireWaiters(stop); }) {}

SubmissionQueue::~SubmissionQueue() { arrivals_.Close(); }

void SubmissionQueue::Submit(core::Submission submission, absl::Status admitted, Reply reply) {
  absl::Status refusal = engine_.CheckServing();
  std::unique_lock lock(mutex_);
  if (refusal.ok() && pending_count_ >= limits::kSubmissions.all)
    refusal = absl::UnavailableError("too many submissions are under way; try again shortly");
  if (refusal.ok() && !submission.idempotency_key.empty() &&
      !keys_.emplace(submission.owner, submission.idempotency_key).second) {
    refusal = absl::UnavailableError("a submission with this key is under way; try again shortly");
  }
  if (!refusal.ok()) {
    lock.unlock();
    return reply(refusal);
  }
  ++pending_count_;
  const int64_t number = ++last_number_;
  waiters_[number] = {std::chrono::steady_clock::now() + Engine::kCallTimeout, std::move(reply)};
  lock.unlock();

  auto pending =
      std::make_shared<PendingSubmission>(PendingSubmission{std::move(submission), number});
  if (!admitted.ok()) pending->response = std::move(admitted);
  arrivals_.Put(std::move(pending));
}

void SubmissionQueue::Process(const std::deque<std::shared_ptr<PendingSubmission>>& batch) {
  Prerequisites prerequisites;
  for (const auto& pending : batch) pending->pins = prerequisites.Add(pending->submission, pins_);
  const absl::Status read = prerequisites.Read(database_);
  for (const auto& pending : batch) {
    if (!read.ok()) {
      pending->response = read;
    } else if (const v1::SubmitResponse* receipt = prerequisites.ReceiptOf(pending->key())) {
      pending->response = *receipt;
    } else if (pending->response.ok()) {
      absl::Status status = prerequisites.Resolve(pending->submission);
      if (status.ok()) status = SubmitToCore(pending);
      if (status.ok()) continue;
      pending->response = status;
    }
    Finish(*pending);
  }
}

absl::Status SubmissionQueue::SubmitToCore(const std::shared_ptr<PendingSubmission>& pending) {
  return engine_.TryPost(
      [pending](core::Core& core) { pending->response = core.Submit(pending->submission); },
      [this, pending](const absl::Status& outcome) {
        if (!outcome.ok()) pending->response = outcome;
        if (!absl::IsAborted(pending->response.status())) return Finish(*pending);
        // A dependency finished after it was looked up. Its end is committed by now, so look again.
        pending->response = v1::SubmitResponse();
        arrivals_.Put(pending);
      });
}

void SubmissionQueue::Finish(PendingSubmission& pending) {
  pending.pins.clear();
  std::unique_lock lock(mutex_);
  --pending_count_;
  keys_.erase(pending.key());
  const auto waiter = waiters_.extract(pending.number);
  lock.unlock();
  if (waiter) waiter.mapped().reply(std::move(pending.response));
}

void SubmissionQueue::ExpireWaiters(const std::stop_token& stop) {
  while (SleepUnlessStopped(stop, absl::Milliseconds(500))) {
    std::unique_lock lock(mutex_);
    while (!waiters_.empty() &&
           waiters_.begin()->second.deadline < std::chrono::steady_clock::now()) {
      const auto waiter = waiters_.extract(waiters_.begin());
      lock.unlock();
      waiter.mapped().reply(Engine::TimeoutError());
      lock.lock();
    }
  }
}

}  // namespace drover::engine
