#include "tests/simulation/model_agent.h"

#include <absl/strings/str_cat.h>

#include "tests/support/specs.h"

namespace drover::test {

v1::Hello ModelAgent::SayHello() {
  welcomed_ = false;
  last_started_ = 0;
  v1::Hello hello;
  *hello.mutable_info() = info_;
  hello.set_cluster_id(kClusterId);
  for (auto& [id, attempt] : attempts_) {
    hello.add_attempt_ids(id);
    attempt.sent.reset();
  }
  return hello;
}

void ModelAgent::Receive(const v1::MasterMessage& message) {
  if (message.has_welcome()) welcomed_ = true;
  if (message.has_ack()) Acknowledge(message.ack());
  if (const int64_t id = message.start().attempt_id();
      message.has_start() && !attempts_.contains(id) &&
      (id > last_started_ || !guards_against_repeats_)) {
    last_started_ = id;
    checker_->TaskStarted(name(), message.start());
    attempts_[id];
  }
  if (const auto asked = attempts_.find(message.confirm().attempt_id()); asked != attempts_.end())
    asked->second.to_confirm = true;
  if (const auto stopped = attempts_.find(message.stop().attempt_id());
      stopped != attempts_.end()) {
    checker_->TaskAskedToStop(stopped->first);
    stopped->second.stopping = true;
  }
}

void ModelAgent::Acknowledge(const v1::Ack& ack) {
  const auto found = attempts_.find(ack.attempt_id());
  if (found == attempts_.end()) return;
  Attempt& attempt = found->second;
  if (!attempt.sent || attempt.sent->sequence() != ack.sequence()) return;
  attempt.start_reported = true;
  attempt.entries_acknowledged += attempt.sent->entries_size();
  if (attempt.sent->has_exit()) {
    checker_->AttemptForgotten(found->first, std::ssize(attempt.entries));
    attempts_.erase(found);
  } else {
    attempt.sent.reset();
  }
}

std::vector<v1::Report> ModelAgent::Reports() {
  std::vector<v1::Report> reports;
  for (auto& [id, attempt] : attempts_) {
    const bool has_update = !attempt.start_reported || attempt.exit || attempt.to_confirm ||
                            attempt.entries_acknowledged < attempt.entries.size();
    if (!welcomed_ || attempt.sent || !has_update) continue;
    v1::Report& report = reports.emplace_back();
    report.set_attempt_id(id);
    report.set_sequence(++last_sequence_);
    report.set_started(!attempt.start_reported);
    report.set_confirmed(std::exchange(attempt.to_confirm, false));
    for (size_t i = attempt.entries_acknowledged; i < attempt.entries.size(); ++i)
      *report.add_entries() = attempt.entries[i];
    if (attempt.exit) *report.mutable_exit() = *attempt.exit;
    attempt.sent = report;
  }
  return reports;
}

void ModelAgent::Work(Dice& dice) {
  if (attempts_.empty()) return;
  auto& [id, attempt] = dice.Pick(attempts_);
  if (attempt.exit) return;
  if (attempt.stopping && dice.OneIn(2)) {
    End(id, v1::EXIT_REASON_STOPPED, dice.OneIn(2) ? 0 : 143);
  } else if (dice.OneIn(4)) {
    End(id, v1::EXIT_REASON_EXITED, dice.OneIn(5) ? 1 : 0);
  } else {
    v1::ReportEntry& entry = attempt.entries.emplace_back();
    entry.set_offset(std::ssize(attempt.entries));
    entry.set_step(entry.offset());
    entry.set_checkpoint(absl::StrCat("step-", entry.step()));
    (*entry.mutable_validation())["loss"] = dice.Below(100);
  }
}

void ModelAgent::Reboot(Dice& dice) {
  info_.set_boot_id(info_.boot_id() + "+");
  for (const auto& [id, attempt] : attempts_) {
    if (!attempt.exit) End(id, v1::EXIT_REASON_LOST, 125);
  }
  std::erase_if(attempts_, [&](const auto& /*attempt*/) { return dice.OneIn(2); });
}

void ModelAgent::End(int64_t id, v1::ExitReason reason, int code) {
  checker_->TaskEnded(id, attempts_.at(id).exit.emplace(Exit(reason, code)));
}

}  // namespace drover::test
