#include "master/formats/experiment_schema.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <cmath>
#include <initializer_list>
#include <vector>

#include "common/base/limits.h"
#include "master/formats/container.h"
#include "master/formats/kubernetes/overrides.h"
#include "master/formats/log_policies.h"
#include "master/formats/storage.h"
#include "master/searcher/methods.h"

namespace drover::formats {
namespace {

constexpr char kOnlyForHarness[] = "has no effect: only Determined's own training loop reads it";
constexpr char kNotImplemented[] = "has no effect in this version";
constexpr char kRemoved[] = "has no effect, and Determined 0.38 ignores it too";

Schema IntegerAtLeast(double min) { return Schema::Integer().Min(min); }
Schema Strings() { return Schema::ListOf(Schema::String()); }
Schema Flag(bool default_value) { return Schema::Boolean().Default(default_value); }
Schema AnyMap() { return Schema::MapOf(Schema::Any()); }

// A whole number, or a part of one slot.
Schema SlotsSchema() {
  return Schema::Custom([](const Cursor& cursor) {
    const Json value = cursor.node().Scalar();
    return value.is_number_float() && value >= 0.001 && value < 1
               ? value
               : IntegerAtLeast(0).Max(limits::kSlots).Read(cursor);
  });
}

Schema ResourcesSchema() {
  return Schema::Object(
             {
                 {"slots_per_trial", SlotsSchema().Default(1)},
                 {"max_slots", Schema::Integer()},
                 {"priority", IntegerAtLeast(1).Max(99)},
                 {"weight",
                  Schema::Number().Default(1).Check([](Json& weight, const Cursor& cursor) {
                    if (weight > 0) return;
                    weight = 1e-6;
                    cursor.Warn("should be above 0; read as 1e-6");
                  })},
                 {"resource_pool", Schema::String().Default("")},
                 {"is_single_node", Flag(false)},
                 {"nodes", IntegerAtLeast(1).Max(limits::kTasksPerJob)},
                 {"cpus", Schema::Number().Min(0.01).Max(1e6)},
                 {"memory", Schema::Size()},
                 {"shm_size", Schema::Size().Check([](Json& /*bytes*/, const Cursor& cursor) {
                    if (absl::EndsWithIgnoreCase(cursor.node().text, "i"))
                      cursor.Error("its unit lacks a B, as in 4GiB");
                  })},
                 {"devices", DevicesSchema().Default(Json::array())},
                 {"native_parallel", Flag(false).Warn(kRemoved)},
                 {"agent_label", Schema::String().Default("").Warn(kRemoved)},
                 {"slots",
                  Schema::Integer().Warn(
                      "has no effect: it is for commands, and an experiment has slots_per_trial")},
             })
      .Check([](Json& resources, const Cursor& cursor) {
        if (resources.value("nodes", 1) > 1 && std::fmod(resources["slots_per_trial"].get<double>(),
                                                         resources["nodes"].get<double>()) != 0)
          cursor["nodes"].Error("must divide slots_per_trial evenly");
        if (resources.contains("max_slots") &&
            resources["max_slots"] < resources["slots_per_trial"]) {
          cursor["max_slots"].Error("is less than slots_per_trial, so no trial could start");
        }
      });
}

void CheckPodSpec(Json& /*value*/, const Cursor& pod) {
  const auto forbid = [](const Cursor& map, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (map[key].found()) map[key].Error("is not configurable");
    }
  };
  forbid(pod, {"name", "name_space"});
  for (const Cursor& container : pod["spec"]["containers"].Children()) {
    if (container["name"].found() &&
        container["name"].node().text != kubernetes::kMainContainerAlias)
      continue;
    forbid(container, {"image", "command", "args", "working_dir", "ports", "liveness_probe",
                       "readiness_probe", "startup_probe", "lifecycle", "termination_message_path",
                       "termination_message_policy", "image_pull_policy", "security_context"});
  }
}

Schema ExperimentEnvironmentSchema() {
  const Schema proxy_port = Schema::Object(
      {{"proxy_port", Schema::Number().Min(1).Max(65535).Required()},
       {"proxy_tcp", Schema::Boolean()},
       {"unauthenticated",
        Flag(false).Warn("has no effect: only users with a token or a link get through")},
       {"default_service_id", Schema::Boolean()}});
  return EnvironmentSchema().With({
      {"ports", Schema::MapOf(Schema::Integer()).Warn(kNotImplemented)},
      {"proxy_ports", Schema::ListOf(proxy_port)},
      {"user", Schema::Object({{"uid", IntegerAtLeast(0).Max(UINT32_MAX - 1).Required()},
                               {"gid", IntegerAtLeast(0).Max(UINT32_MAX - 1).Required()}})},
      {"pod_spec", kubernetes::PodOverrides().Check(CheckPodSpec)},
  });
}

// Sections that are checked as Determined checks them, and then only draw a warning.
std::vector<Schema::Field> IgnoredSections(bool harness) {
  const auto harness_only = [&](const Schema& key) {
    return harness ? key : key.Warn(kOnlyForHarness);
  };
  const Schema period =
      harness_only(searcher::LengthSchema(0).Default({{"batches", 0}})).Default(nullptr);
  const Schema text = Schema::String();
  const Schema flag = Schema::Boolean();
  const Schema::Field host = {"host", text.Required()};
  const Schema::Field port = {"port", Schema::Integer().Required()};
  const Schema pachyderm = Schema::Object(
      {{"pachd", Schema::Object({host, port}).Required()},
       {"proxy", Schema::Object({{"scheme", text.Required()}, host, port}).Required()},
       {"dataset", Schema::Object({{"project", text.Required()},
                                   {"repo", text.Required()},
                                   {"commit", text.Required()},
                                   {"branch", text.Required()},
                                   {"token", text.Required()}})
                       .Required()}});
  const Schema webhooks = Schema::Object(
      {{"webhook_id", Schema::ListOf(Schema::Integer())},
       {"webhook_name", Strings()},
       {"exclude", Flag(false).Warn("only keeps it from the webhooks that it names; the others of "
                                    "its workspace still hear of it")}});
  const Schema profiling =
      Schema::Object({{"enabled", flag},
                      {"begin_on_batch", IntegerAtLeast(0)},
                      {"end_after_batch", IntegerAtLeast(0)},
                      {"sync_timings", flag}})
          .Check([](Json& value, const Cursor& cursor) {
            if (value.contains("end_after_batch") &&
                value.value("begin_on_batch", Json(0)) > value["end_after_batch"]) {
              cursor["begin_on_batch"].Error("must not be above end_after_batch");
            }
          });
  const Schema optimizations =
      Schema::Object({{"aggregation_frequency", IntegerAtLeast(1)},
                      {"auto_tune_tensor_fusion", flag},
                      {"average_aggregated_gradients", flag},
                      {"average_training_metrics", flag},
                      {"gradient_compression", flag},
                      {"grad_updates_size_file", text},
                      {"mixed_precision", Schema::Enum({"O0", "O1", "O2", "O3"})},
                      {"tensor_fusion_cycle_time", IntegerAtLeast(0)},
                      {"tensor_fusion_threshold", IntegerAtLeast(0)}});
  return {
      {"checkpoint_policy", harness_only(Schema::Enum({"best", "all", "none"}).Default("best"))},
      {"min_checkpoint_period", period},
      {"min_validation_period", period},
      {"perform_initial_validation", harness_only(Flag(false))},
      {"records_per_epoch", harness_only(Schema::Integer().Default(0))},
      {"scheduling_unit", harness_only(IntegerAtLeast(1).Default(100))},
      {"optimizations", harness_only(optimizations)},
      {"debug", harness_only(Flag(false))},
      {"profiling", harness_only(profiling)},

      {"retention_policy", Schema::Object({{"log_retention_days", IntegerAtLeast(-1).Max(32767)}})},
      {"integrations",
       Schema::Object({{"pachyderm", pachyderm.Warn(kNotImplemented)}, {"webhooks", webhooks}})},
      {"slurm",
       Schema::Object(
           {{"slots_per_node", IntegerAtLeast(1)}, {"gpu_type", text}, {"sbatch_args", Strings()}})
           .Warn("has no effect: it is for Slurm")},
      {"pbs", Schema::Object({{"slots_per_node", IntegerAtLeast(1)}, {"pbsbatch_args", Strings()}})
                  .Warn("has no effect: it is for PBS")},
      {"security",
       Schema::Object({{"kerberos", Schema::Object({{"config_file", text.Required()}})}})
           .Warn(kRemoved)},
      {"data_layer", AnyMap().Warn(kRemoved)},
      {"tensorboard_storage", AnyMap()
                                  .Check([](Json& /*value*/, const Cursor& cursor) {
                                    Schema::Enum({"shared_fs", "s3", "gcs"}).Read(cursor["type"]);
                                    for (const Cursor& entry : cursor.Children()) {
                                      if (entry.node().key.starts_with("save_"))
                                        entry.Error("belongs in checkpoint_storage");
                                    }
                                  })
                                  .Warn(kRemoved)},
      {"internal", Schema::Custom([](const Cursor& cursor) {
         cursor.Error("must be null");
         return Json();
       })},
  };
}

}  // namespace

static Schema BuildExperimentSchema(bool harness) {
  return Schema::Object(
             {
                 {"name", Schema::String().Default("")},
                 {"description", Schema::String().Default("")},
                 {"labels", Strings().Default(Json::array())},
                 {"workspace", Schema::String().Default("")},
                 {"project", Schema::String().Default("")},
                 {"entrypoint", Schema::Either(Node::Kind::kList, Strings(), Schema::String())
                                    .Required()
                                    .Check([](Json& value, const Cursor& cursor) {
                                      if (value.empty() || value == "")
                                        cursor.Error("must not be empty");
                                    })},
                 {"data", AnyMap()},
                 {"hyperparameters",
                  Schema::Custom([](const Cursor& /*cursor*/) { return Json(); })},
                 {"searcher", searcher::SearcherSchema().Required()},
                 {"resources", ResourcesSchema().Default(Json::object())},
                 {"environment", ExperimentEnvironmentSchema().Default(Json::object())},
                 {"bind_mounts", BindMountsSchema().Default(Json::array())},
                 {"checkpoint_storage", ExperimentStorageSchema()},
                 {"max_restarts", IntegerAtLeast(0).Default(5)},
                 {"requeue", Schema::Boolean()},
                 {"metrics", Schema::Object({{"from_event_files", Schema::Boolean()},
                                             {"from_output", Schema::Boolean()},
                                             {"pattern", Schema::String()}})},
                 {"log_policies", LogPoliciesSchema()},
                 {"preemption_timeout", Schema::Integer()},
                 {"reproducibility",
                  Schema::Object({{"experiment_seed", IntegerAtLeast(0)}}).Default(Json::object())},
             })
      .With(IgnoredSections(harness));
}

const Schema& ExperimentSchema(bool harness) {
  static const Schema kPlain = BuildExperimentSchema(false);
  static const Schema kWithHarness = BuildExperimentSchema(true);
  return harness ? kWithHarness : kPlain;
}

}  // namespace drover::formats
