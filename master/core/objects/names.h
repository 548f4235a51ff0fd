#pragma once

#include "master/core/objects/objects.h"

// The names of jobs from manifests. Each such job holds its name until the name expires or is
// deleted, so that applying the manifest again finds the job instead of creating another.
namespace drover::core {

// Returns the key of the object that stands for the job's name.
std::string KeyOf(const v1::JobSpec& spec);

struct NameHolder {
  JobId job;
  // Whether the spec changes that job.
  bool revised;
};
// Returns the job that holds the spec's name, if any. Returns ALREADY_EXISTS if the spec differs
// from that job's in a way that cannot be applied to it.
absl::StatusOr<std::optional<NameHolder>> FindNameHolder(State& state, const v1::JobSpec& spec);
// Rescales, pauses or resumes the job to match `spec`, which FindNameHolder must have accepted.
void Revise(State& state, LiveJob& job, const v1::JobSpec& spec, const std::string& user);

// Creates the object that reserves the job's name.
void ReserveName(State& state, const LiveJob& job);
// Starts the expiry timer of the job's name, and tells the job's cron if it has one.
void NamedJobFinished(State& state, const LiveJob& job);
// Deletes the name, and cancels its job if that is still live.
void FreeName(State& state, LiveObject& name, const std::string& reason);
// Calls FreeName for the firing's job, if that still holds its name.
void FreeNameOf(State& state, const v1::Firing& firing, const std::string& reason);

}  // namespace drover::core
