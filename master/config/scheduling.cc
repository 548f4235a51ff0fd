#include "master/config/scheduling.h"

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/model/placement.h"
#include "master/core/queues/quota.h"

namespace drover::config {
namespace {

constexpr char kRackLabel[] = "rack";

// A map by resource, or a bare number of slots.
Schema AmountsSchema() {
  return Schema::Custom([](const Cursor& cursor) -> Json {
    const Schema number = Schema::Number().Min(0);
    if (cursor.node().kind != Node::Kind::kMap) return {{"slots", number.Read(cursor)}};
    Json amounts = Json::object();
    for (const Cursor& entry : cursor.Children()) {
      amounts[entry.node().key] =
          (entry.node().key == "memory" ? Schema::Size() : number).Read(entry);
    }
    return amounts;
  });
}

v1::Queue QueueOf(const Json& section) {
  v1::Queue queue = core::NewQueue("", section.value("name", "unnamed"));
  queue.set_configured(true);
  queue.set_parent(section.value("parent", ""));
  queue.set_weight(section.value("weight", 1.0));
  queue.set_reclaimable(section.value("reclaimable", true));
  for (const auto& [key, amounts] : {std::pair("guarantee", queue.mutable_guarantee()),
                                     {"deserved", queue.mutable_deserved()},
                                     {"cap", queue.mutable_cap()}}) {
    if (!section.contains(key)) continue;
    for (const auto& entry : section[key].items())
      (*amounts->mutable_of())[entry.key()] = entry.value();
  }
  return queue;
}

void CheckQuota(Json& section, const Cursor& cursor) {
  const absl::Status valid = core::CheckQueue(QueueOf(section));
  if (valid.ok()) return;
  const std::string message = MessageOf(valid);
  const size_t colon = message.find(": ");
  cursor[message.substr(0, colon)].Error(message.substr(colon + 2));
}

void CheckTree(Json& queues, const Cursor& cursor) {
  if (queues.size() > limits::kQueuesPerPool)
    return cursor.Error(absl::StrCat("the limit is ", limits::kQueuesPerPool));
  std::map<std::string, int> depths;
  const std::vector<Cursor> entries = cursor.Children();
  for (size_t i = 0; i < queues.size(); ++i) {
    const std::string parent = queues[i].value("parent", "");
    const auto above = depths.find(parent);
    if (!parent.empty() && above == depths.end())
      entries[i]["parent"].Error("no queue " + Quote(parent) + " is listed before this one");
    const int depth = above == depths.end() ? 1 : above->second + 1;
    if (depth > limits::kQueueDepth)
      entries[i]["parent"].Error(
          absl::StrCat("queues may be ", limits::kQueueDepth, " deep at most"));
    if (!depths.emplace(queues[i]["name"], depth).second) entries[i]["name"].Error("is used twice");
  }
}

const scheduler::PolicyRules& RulesOf(const Json& section) {
  return *std::ranges::find(scheduler::kPolicies, section["type"].get<std::string>(),
                            &scheduler::PolicyRules::name);
}

void CheckTopology(Json& levels, const Cursor& cursor) {
  if (levels.size() > limits::kTopologyLevels)
    return cursor.Error(absl::StrCat("the limit is ", limits::kTopologyLevels, " levels"));
  std::set<std::string> seen;
  for (const Cursor& level : cursor.Children()) {
    const std::string& label = level.node().text;
    if (!IsLabelKey(label)) level.Error(Quote(label) + " is not a label's key");
    if (!seen.insert(label).second) level.Error("is there twice");
  }
  // Every topology ends with the host.
  if (!levels.empty() && IsHostLevel(levels.back())) levels.erase(levels.size() - 1);
  if (std::ranges::any_of(levels, [](const Json& level) { return IsHostLevel(level); }))
    cursor.Error("must go from the widest level to the narrowest, so the host comes last");
}

void CheckScheduler(Json& scheduler, const Cursor& cursor) {
  if (scheduler.contains("topology") && scheduler["rack_label"] != kRackLabel)
    cursor["rack_label"].Warn("has no effect beside topology");
  if (RulesOf(scheduler).by_cost && scheduler["share_by"] != "user")
    cursor["share_by"].Error("must be user, since shortest_first learns from each user's jobs");
  if (RulesOf(scheduler).by_cost &&
      DurationOf(scheduler.value("usage_half_life", "1h")) < absl::Hours(1))
    cursor["usage_half_life"].Error(
        "must be at least 1h under shortest_first, or splitting a job would pay");
  if (scheduler["share_by"] == "user" && RulesOf(scheduler).by_users_share) return;
  constexpr char kNoEffect[] = "has no effect unless share_by is user, and none under round_robin";
  if (scheduler.erase("usage_half_life") > 0) cursor["usage_half_life"].Warn(kNoEffect);
  for (const Cursor& user :
       cursor["users"].present() ? cursor["users"].Children() : std::vector<Cursor>()) {
    if (user["weight"].present()) user["weight"].Warn(kNoEffect);
  }
}

}  // namespace

Schema SchedulerSchema() {
  const Schema user = Schema::Object({{"cap", AmountsSchema()}});
  const Schema common = Schema::Object({
      {"fitting_policy",
       Schema::Enum({scheduler::kFittingNames.begin(), scheduler::kFittingNames.end()})
           .Default("best")
           .Help("best, worst or packed.")},
      {"allow_heterogeneous_fits",
       Schema::Boolean().Default(false).Help("Let a job span agents of unequal sizes.")},
      {"share_by", Schema::Enum({"job", "user"})
                       .Default("user")
                       .Help("With job, each job or experiment has a share, and not each user.")},
      {"usage_half_life",
       Schema::Duration().Help(
           "Past usage counts, and halves in this time (default: 24h). With 0s it does not.")},
      {"min_run_time", Schema::Duration().Default("0s").Help(
                           "No job is preempted or moved until it has run this long.")},
      {"defragment", Schema::Boolean().Default(true).Help(
                         "Move preemptible jobs to join free slots for a larger job.")},
      {"per_user", user.Check(CheckQuota).Help("A cap for every user.")},
      {"users", Schema::MapOf(user.With({{"weight", Schema::Number().Above(0)}}).Check(CheckQuota))
                    .Help("The cap and weight of single users.")},
      {"max_reservations",
       Schema::Integer()
           .Min(0)
           .Max(1000)
           .Default(scheduler::Options().reservations)
           .Help("How many waiting jobs may reserve room.")},
      {"rack_label",
       Schema::String().Default(kRackLabel).Help("The label of a rack, in the default topology.")},
      {"topology", Schema::ListOf(Schema::String())
                       .Check(CheckTopology)
                       .Help("The agents' labels for the network's levels, the widest first "
                             "(default: block, rack).")},
      {"topology_wait",
       Schema::Duration().Default("5m").Help("How long a job waits for a preferred topology.")},
  });
  const Schema for_priority = Schema::Any().Warn("has no effect unless type is priority").Help("");
  const Schema preemption =
      Schema::Boolean().Default(false).Help("With type priority: preempt less urgent jobs.");
  const Schema priority = Schema::Integer().Min(1).Max(99).Default(42).Help(
      "With type priority: from 1 (most urgent) to 99.");
  std::vector<Schema::Field> types;
  types.reserve(scheduler::kPolicies.size());
  for (const scheduler::PolicyRules& rules : scheduler::kPolicies) {
    types.push_back(
        {rules.name,
         common.With(
             {{"preemption",
               rules.preempts == scheduler::Preempts::kIfEnabled ? preemption : for_priority},
              {"default_priority", rules.by_priority ? priority : for_priority}})});
  }
  return Schema::Tagged("type", types, scheduler::kPolicies.front().name).Check(CheckScheduler);
}

Schema QueuesSchema() {
  return Schema::ListOf(Schema::Object({
                                           {"name", Schema::String().Required()},
                                           {"parent", Schema::String()},
                                           {"weight", Schema::Number().Above(0).Default(1)},
                                           {"guarantee", AmountsSchema()},
                                           {"deserved", AmountsSchema()},
                                           {"cap", AmountsSchema()},
                                           {"reclaimable", Schema::Boolean().Default(true)},
                                       })
                            .Check(CheckQuota))
      .Check(CheckTree);
}

scheduler::Options SchedulerOptionsOf(const Json& section) {
  scheduler::Options options = {
      .policy = static_cast<scheduler::Policy>(&RulesOf(section) - scheduler::kPolicies.data()),
      .fitting = static_cast<scheduler::Fitting>(
          std::ranges::find(scheduler::kFittingNames,
                            section["fitting_policy"].get<std::string>()) -
          scheduler::kFittingNames.begin()),
      .priority_preemption = RulesOf(section).preempts == scheduler::Preempts::kIfEnabled &&
                             section["preemption"].get<bool>(),
      .heterogeneous_fits = section["allow_heterogeneous_fits"],
      .share_by_user = section["share_by"] == "user",
      .usage_half_life = DurationOf(section.value("usage_half_life", "24h")),
      .min_run_time = DurationOf(section["min_run_time"]),
      .defragment = section["defragment"],
      .any_user = core::QuotaOf(QueueOf(section.value("per_user", Json::object()))),
      .reservations = section["max_reservations"],
      .topology =
          section.value("topology", std::vector<std::string>{"block", section["rack_label"]}),
      .topology_wait = DurationOf(section["topology_wait"])};
  if (!section.contains("topology") && section["rack_label"] == "block")
    options.topology.pop_back();
  const Json users = section.value("users", Json::object());
  for (const auto& user : users.items()) {
    scheduler::Quota& quota = options.users[user.key()] = core::QuotaOf(QueueOf(user.value()));
    if (!user.value().contains("cap")) quota.cap = options.any_user.cap;
  }
  return options;
}

core::PoolSettings PoolOf(const Json& pool) {
  core::PoolSettings settings = {.name = pool["pool_name"],
                                 .description = pool["description"],
                                 .scheduler = SchedulerOptionsOf(pool["scheduler"]),
                                 .max_aux_per_agent = pool["max_aux_containers_per_agent"],
                                 .reconnect_wait = DurationOf(pool["agent_reconnect_wait"]),
                                 .quarantine_limit = pool["quarantine_limit"]};
  if (pool["scheduler"]["type"] == "priority")
    settings.default_priority = pool["scheduler"]["default_priority"];
  if (pool.contains("provider")) {
    settings.provider = pool["provider"]["type"];
    settings.max_instances = pool["provider"]["max_instances"];
  }
  for (const Json& queue : pool.value("queues", Json::array()))
    settings.queues.emplace_back(QueueOf(queue)).set_pool(settings.name);
  return settings;
}

}  // namespace drover::config
