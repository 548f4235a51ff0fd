#pragma once

#include <string>

#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/pod.h"

// Labels and annotations. Each of Volcano's and Kueue's has its effect, or draws a warning.
namespace drover::formats::kubernetes {

// Reads a job's labels and annotations. Annotations carry the settings for which the kind has no
// keys of its own.
void ReadAnnotations(const Manifest& manifest, v1::JobSpec& spec);

// Reads those of the template of the spec's last role, except for Kueue's topology.
void ReadPodMetadata(const Json& metadata, const Cursor& at, const PodNames& names,
                     v1::JobSpec& spec);

// Warns at `at` of schedulers' keys on a runtime's JobSet or on a JobSet's Job, unless the job has
// them too.
void WarnOfTemplateKeys(const Json& metadata, const Cursor& at, const v1::JobSpec& spec);

// These two apply a key of the kind's own, at `at`, and warn if the job's metadata disagrees. The
// key decides on the queue, and Kueue's label on the priority.
void SetQueue(const std::string& name, const Cursor& at, v1::JobSpec& spec);
void SetPriorityClass(const std::string& name, const Cursor& at, v1::JobSpec& spec);

}  // namespace drover::formats::kubernetes
