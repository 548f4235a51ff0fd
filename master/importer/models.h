#pragma once

#include "master/importer/names.h"
#include "master/store/import_writer.h"

namespace drover::importer {

// Neither replaces one of the same name that Drover has. Models need their checkpoints to be there.
absl::Status ImportModels(Source& source, const Names& names, store::ImportWriter& writer,
                          Report& report);
absl::Status ImportTemplates(Source& source, const Names& names, store::ImportWriter& writer,
                             Report& report);

}  // namespace drover::importer
