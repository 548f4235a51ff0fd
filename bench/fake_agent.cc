#include "bench/fake_agent.h"

#include "common/net/rpc.h"

namespace drover::bench {
namespace {

// A report's sequence number, which its acknowledgement repeats.
constexpr int kStartReport = 1;
constexpr int kEndReport = 2;

}  // namespace

FakeAgent::FakeAgent(std::vector<std::shared_ptr<grpc::Channel>> masters, int number, Fleet& fleet)
    : masters_(std::move(masters)), number_(number), fleet_(fleet), queue_(fleet.queues.Take()) {
  Reconnect();
}

void FakeAgent::Reconnect() {
  const std::lock_guard lock(mutex_);
  Connect();
}

void FakeAgent::EndAttempt(int64_t attempt) {
  const std::lock_guard lock(mutex_);
  attempts_[attempt] = true;
  if (sessions_.back().welcomed) Report(attempt);
}

void FakeAgent::Connect() {
  const auto& channel = masters_[std::min(sessions_.size(), masters_.size() - 1)];
  Session& session = sessions_.emplace_back();
  AddToken(*session.context, fleet_.token);
  session.context->set_wait_for_ready(true);
  session.stream =
      v1::AgentLink::NewStub(channel)->PrepareAsyncConnect(&*session.context, queue_.get());
  session.on_started = [this, &session](bool ok) {
    const std::lock_guard lock(mutex_);
    ok ? SayHello(session) : OnRead(session, /*ok=*/false);
  };
  session.on_read = [this, &session](bool ok) {
    const std::lock_guard lock(mutex_);
    OnRead(session, ok);
  };
  session.on_written = [this, &session](bool ok) {
    const std::lock_guard lock(mutex_);
    if (!ok || session.ended) {
      session.outgoing.clear();
      return FreeIfIdle(session);
    }
    session.outgoing.pop_front();
    if (!session.outgoing.empty())
      session.stream->Write(session.outgoing.front(), &session.on_written);
  };
  session.stream->StartCall(&session.on_started);
}

void FakeAgent::SayHello(Session& session) {
  v1::AgentMessage message;
  *message.mutable_hello()->mutable_info() = GpuAgent(number_);
  message.mutable_hello()->set_cluster_id(cluster_id_);
  for (const auto& entry : attempts_) message.mutable_hello()->add_attempt_ids(entry.first);
  Send(session, std::move(message));
  session.stream->Read(&session.incoming, &session.on_read);
}

void FakeAgent::OnRead(Session& session, bool ok) {
  if (!ok) {
    session.ended = true;
    FreeIfIdle(session);
    if (!std::exchange(session.welcomed, false)) return Connect();
    ++fleet_.broken_streams;
    fleet_.break_times.Put(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
    fleet_.disconnected.Put(this);
    return;
  }
  const v1::MasterMessage& message = session.incoming;
  if (message.has_welcome()) {
    session.welcomed = true;
    cluster_id_ = message.welcome().cluster_id();
    ++fleet_.welcomes;
    fleet_.last_welcome_micros = absl::ToUnixMicros(absl::Now());
    for (const auto& [attempt, ended] : attempts_) {
      if (ended) Report(attempt);
    }
  }
  if (const int64_t attempt = message.start().attempt_id();
      message.has_start() && attempts_.emplace(attempt, false).second) {
    ++fleet_.starts;
    Report(attempt);
    fleet_.pending_exits.Put({absl::Now() + fleet_.job_length, this, attempt});
  }
  if (message.ack().sequence() == kEndReport) attempts_.erase(message.ack().attempt_id());
  session.stream->Read(&session.incoming, &session.on_read);
}

void FakeAgent::Report(int64_t attempt) {
  v1::AgentMessage message;
  v1::Report& report = *message.mutable_report();
  report.set_attempt_id(attempt);
  report.set_started(true);
  report.set_sequence(attempts_.at(attempt) ? kEndReport : kStartReport);
  if (attempts_.at(attempt)) report.mutable_exit()->set_reason(v1::EXIT_REASON_EXITED);
  Send(sessions_.back(), std::move(message));
}

void FakeAgent::FreeIfIdle(Session& session) {
  if (!session.ended || !session.outgoing.empty()) return;
  session.stream.reset();
  session.context.reset();
}

void FakeAgent::Send(Session& session, v1::AgentMessage message) {
  session.outgoing.push_back(std::move(message));
  if (session.outgoing.size() == 1)
    session.stream->Write(session.outgoing.front(), &session.on_written);
}

}  // namespace drover::bench
