#pragma once

#include "master/core/state.h"

// Config maps, secrets, claims, priority classes and runtimes, and what all objects have in common.
namespace drover::core {

using Warnings = google::protobuf::RepeatedPtrField<std::string>;

// Returns the record that results from applying `applied`, or nothing if the object would not
// change.
absl::StatusOr<std::optional<v1::Object>> NextRecord(State& state, v1::Object applied,
                                                     const std::string& owner, Warnings& warnings);
// Stores an object whose record has changed, resets its timer, and updates the pods that use it.
void ObjectChanged(State& state, LiveObject& object);
// Sets the timer of a new, changed or restored object.
void ScheduleObject(State& state, LiveObject& object);
// Fires the crons that are due, and frees the names that have expired.
void FireObjectTimers(State& state);

// Fails if there is no such object, or if a live job uses it.
absl::Status CheckDeletable(State& state, const std::string& key, bool even_if_used);
// Deleting a cron or a job's name also cancels its jobs.
absl::Status DeleteObject(State& state, const std::string& key, const std::string& user,
                          bool even_if_used = false);

// Checks that what the spec refers to exists, and gives it the priority of its class.
absl::Status ResolveObjects(State& state, v1::JobSpec& spec, Warnings& warnings);

// Returns the object's record, with some of the jobs that use it.
absl::StatusOr<v1::Object> DescribeObject(State& state, const std::string& key);
// Returns up to `limit` objects whose keys sort after `after`, without their large fields.
std::vector<v1::Object> ListObjects(const State& state, const std::string& kind,
                                    const std::string& after, int limit, const Scope& scope);

}  // namespace drover::core
