#pragma once

#include "common/config/schema.h"
#include "drover/v1/container.pb.h"

// A container's probes and lifecycle hooks.
namespace drover::formats::kubernetes {

Schema ReadinessProbe();
// For livenessProbe and startupProbe.
Schema HealthProbe();
Schema LifecycleHooks();

void TranslateProbesAndHooks(const Json& container_spec, const Cursor& at,
                             v1::Container& container);

}  // namespace drover::formats::kubernetes
