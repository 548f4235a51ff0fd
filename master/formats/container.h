#pragma once

#include "common/config/schema.h"
#include "drover/v1/job.pb.h"

// The container keys that experiment files and `task_container_defaults` have in common.
namespace drover::formats {

// image, environment_variables, force_pull_image, registry_auth and the two capability lists.
Schema EnvironmentSchema();
Schema BindMountsSchema();
Schema DevicesSchema();

// Each takes a value that its schema has read without error.
void TranslateEnvironment(const Json& environment, v1::Container& container);
void TranslateBindMounts(const Json& mounts, v1::Container& container);
void TranslateDevices(const Json& devices, v1::Container& container);

// Gives `container` the images, variables and user of `defaults`, where it has none of its own.
void InheritEnvironment(const v1::Container& defaults, v1::Container& container);
// The same for mounts, devices, capabilities and the other settings that apply only to a task with
// an image.
void InheritIsolation(const v1::Container& defaults, v1::Container& container);

}  // namespace drover::formats
