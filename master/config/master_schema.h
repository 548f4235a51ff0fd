#pragma once

#include "common/config/schema.h"

namespace drover::config {

// Every key of master.yaml, under Determined's names.
const Schema& MasterSchema();

}  // namespace drover::config
