#include "master/importer/omissions.h"

#include <array>

namespace drover::importer {
namespace {

struct Omission {
  const char* subject;
  // What follows FROM in a query for them.
  const char* rows;
  const char* advice = "";
};

constexpr std::array<Omission, 9> kOmissions = {{
    {"webhooks", "webhooks", "; make them again with drover webhook"},
    {"access tokens",
     "user_sessions WHERE token_type::text = 'ACCESS_TOKEN' AND revoked_at IS NULL",
     "; make new ones with drover token create"},
    {"commands, notebooks, shells, TensorBoards and generic tasks",
     "tasks WHERE task_type::text NOT IN ('TRIAL', 'CHECKPOINT_GC')"},
    {"experiments that were being deleted", "experiments WHERE state::text = 'DELETING'"},
    {"checkpoints of no trial",
     "checkpoints_v2 WHERE state::text <> 'DELETED' AND NOT EXISTS (SELECT FROM run_checkpoints "
     "WHERE checkpoint_id = uuid)"},
    {"the profiler's metrics", "metrics WHERE partition_type = 'PROFILING'"},
    {"the archived flags of single trials", "runs WHERE archived"},
    {"the links from trials to the checkpoints that they used", "trial_source_infos"},
    {"workspaces' Kubernetes namespaces", "workspace_namespace_bindings"},
}};

}  // namespace

absl::Status ReportOmissions(Source& source, Report& report) {
  for (const Omission& omission : kOmissions) {
    ASSIGN_OR_RETURN(const store::Rows found,
                     source.Query(absl::StrCat("SELECT true FROM ", omission.rows, " LIMIT 1")));
    if (!found.empty()) report.Add(omission.subject, absl::StrCat("not brought", omission.advice));
  }
  return absl::OkStatus();
}

}  // namespace drover::importer
