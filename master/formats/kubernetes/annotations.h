#pragma once

#include "master/formats/kubernetes/kinds.h"

namespace drover::formats::kubernetes {

// Reads the labels and annotations. Annotations carry the settings for which the kind has no keys
// of its own.
void ReadAnnotations(const Manifest& manifest, v1::JobSpec& spec);

}  // namespace drover::formats::kubernetes
