#pragma once

#include "common/model/findings.h"
#include "master/store/database.h"

namespace drover::store {

// Adds to `list` whether the server is reachable, is configured to be durable, and has the same
// time as this machine.
void CheckDatabase(Database& database, Checklist& list);

}  // namespace drover::store
