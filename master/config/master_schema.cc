#include "master/config/master_schema.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/config/settings.h"
#include "common/limits.h"
#include "common/text.h"
#include "master/config/master_config.h"
#include "master/config/scheduling.h"
#include "master/formats/container.h"
#include "master/formats/experiment_schema.h"
#include "master/formats/storage.h"

namespace drover::config {
namespace {

constexpr char kAbsent[] = "has no effect in this version";
// For keys whose loss would weaken security or change where work runs.
constexpr char kUnsafe[] = "is not supported in this version, and it would be unsafe to ignore it";

// A key that this version knows and does not act on.
Schema Inert() { return Schema::Any().Warn(kAbsent); }

Schema Port() { return Schema::Integer().Min(0).Max(65535); }

// As in Determined, port 0 stands for the default.
Schema ListeningPort(int usual) {
  return Port().Default(usual).Check([usual](Json& port, const Cursor& /*cursor*/) {
    if (port == 0) port = usual;
  });
}

Schema DatabaseSchema() {
  const Schema text = Schema::String();
  return Schema::Object({
      {"host", text.Default("localhost").Help("PostgreSQL's host, or the folder of its socket.")},
      {"port", ListeningPort(5432).Help("PostgreSQL's port.")},
      {"name", text.Default("drover").Help("The database. Drover uses its schema \"drover\".")},
      {"user", text.Default("postgres").Help("The database user.")},
      {"password", text.Secret().Help("That user's password.")},
      {"ssl_mode",
       Schema::Enum({"disable", "allow", "prefer", "require", "verify-ca", "verify-full"})
           .Default("disable")
           .Help("libpq's sslmode.")},
      {"ssl_root_cert", text.Help("The CA file to verify the server with.")},
      {"migrations", text.Warn("has no effect: the migrations are compiled into the master")},
      {"views_and_triggers",
       text.Warn("has no effect: the migrations are compiled into the master")},
  });
}

// Only the master's own section has defaults, since a pool's section falls back on it.
Schema TaskDefaultsSchema(bool with_defaults) {
  const auto usual = [&](Json value) { return with_defaults ? std::move(value) : Json(); };
  const Schema text = Schema::String();
  const Schema port_range = text.Check([](Json& value, const Cursor& cursor) {
    static const RE2 kRange(R"((\d{1,5}):(\d{1,5}))");
    int first = 0;
    int last = 0;
    if (!RE2::FullMatch(value.get<std::string>(), kRange, &first, &last) || first > last ||
        last > 65535) {
      cursor.Error("must be a range of ports such as 50000:51000");
    }
  });
  const Schema for_kubernetes =
      Schema::Any().Warn("has no effect on agents: it is for Kubernetes").Secret();
  return formats::EnvironmentSchema().With({
      {"shm_size_bytes", Schema::Size().Above(0).Default(usual(4 * limits::kGiB))},
      {"network_mode", text.Default(usual("bridge")).Check([](Json& mode, const Cursor& cursor) {
         if (mode == "") cursor.Error("must not be empty");
       })},
      {"preemption_timeout", Schema::Integer().Min(0).Max(1e9).Default(usual(3600))},
      {"bind_mounts", formats::BindMountsSchema()},
      {"devices", formats::DevicesSchema()},
      {"work_dir", text.Check([](Json& path, const Cursor& cursor) {
         if (!path.get<std::string>().starts_with('/')) cursor.Error("must be an absolute path");
       })},
      {"startup_hook", text},
      {"dtrain_network_interface", text},
      {"nccl_port_range", port_range},
      {"gloo_port_range", port_range},
      {"log_policies", formats::LogPoliciesSchema().Warn(kAbsent)},
      {"cpu_pod_spec", for_kubernetes},
      {"gpu_pod_spec", for_kubernetes},
      {"checkpoint_gc_pod_spec", for_kubernetes},
      {"kubernetes", for_kubernetes},
      {"slurm", Inert()},
      {"pbs", Inert()},
  });
}

Schema ResourceManagerSchema() {
  const Schema agent = Schema::Object({
      {"scheduler", SchedulerSchema().Default(Json::object())},
      {"default_compute_resource_pool", Schema::String().Formerly("default_gpu_resource_pool")},
      {"default_aux_resource_pool", Schema::String().Formerly("default_cpu_resource_pool")},
      {"no_default_resource_pools", Schema::Boolean().Default(false)},
      {"require_authentication", Schema::Boolean().Default(false).Refuse(kUnsafe)},
      {"client_ca", Schema::String().Default("").Refuse(kUnsafe).Default(nullptr)},
      {"cluster_name", Inert()},
      {"name", Inert()},
      {"metadata", Inert()},
  });
  return Schema::Tagged("type", {{"agent", agent}}, "agent");
}

Schema PoolSchema() {
  return Schema::Object({
      {"pool_name", Schema::String().Required().Check([](Json& name, const Cursor& cursor) {
         if (name == "" || name.get<std::string>().size() > limits::kNameBytes) {
           cursor.Error(absl::StrCat("must have 1 to ", limits::kNameBytes, " bytes"));
         }
       })},
      {"description", Schema::String().Default("")},
      {"scheduler", SchedulerSchema()},
      {"queues", QueuesSchema()},
      {"max_aux_containers_per_agent",
       Schema::Integer().Min(0).Default(100).Formerly("max_cpu_containers_per_agent")},
      {"task_container_defaults", TaskDefaultsSchema(false)},
      {"agent_reconnect_wait", Schema::Duration().Default("25s")},
      {"agent_reattach_enabled", Schema::Boolean().Warn("deprecated; agents always reattach")},
      {"kubernetes_namespace", Inert()},
      {"provider",
       Schema::Any().Refuse("is not supported in this version; start the agents yourself")},
  });
}

Schema SecuritySchema() {
  const Schema id = Schema::Integer().Min(0).Max(0xfffffffe).Default(0);
  const Schema name = Schema::String().Warn("has no effect: tasks get their user by number");
  const Schema unsafe = Schema::String().Default("").Refuse(kUnsafe).Default(nullptr);
  return Schema::Object({
      {"default_task", Schema::Object({{"uid", id}, {"gid", id}, {"user", name}, {"group", name}})},
      {"tls", Schema::Object({{"cert", unsafe}, {"key", unsafe}})},
      {"authz", Schema::MapOf(Schema::Any())
                    .Check([](Json& authz, const Cursor& cursor) {
                      if (authz.value("type", Json("basic")) != "basic")
                        cursor["type"].Error(kUnsafe);
                    })
                    .Warn(kAbsent)},
      {"secret_key_file",
       Schema::String().Help("A file with the key that secrets are sealed with.")},
      {"ssh", Inert()},
      {"token", Inert()},
      {"initial_user_password", Inert().Secret()},
  });
}

Schema TaskNetworkSchema() {
  return Schema::Object(
      {{"range", Schema::String()
                     .Default("10.213.0.0/20")
                     .Check([](Json& range, const Cursor& cursor) {
                       if (!NetworkOf(range))
                         cursor.Error(
                             "must be an IPv4 network from /8 to /21, such as 10.213.0.0/20");
                     })
                     .Help("Addresses for pods, which nothing that they must reach may have.")},
       {"vxlan_port", Schema::Integer().Min(1).Max(65535).Help(
                          "The UDP port between agents. The default is grpc_port's number.")}});
}

// Checks the pools against each other, and writes out what each inherits.
void ResolvePools(Json& settings, const Cursor& cursor) {
  Json& manager = settings["resource_manager"];
  Json& pools = settings["resource_pools"];
  if (pools.empty()) {
    Diagnostics unused;
    const Node name = {.kind = Node::Kind::kScalar, .key = "pool_name", .text = "default"};
    const Node pool = {.kind = Node::Kind::kMap, .children = {name}};
    pools = Json::array({PoolSchema().Read(Cursor(pool, unused, true))});
  }
  std::vector<std::string> names;
  for (Json& pool : pools) {
    if (std::ranges::find(names, pool["pool_name"].get<std::string>()) != names.end()) {
      cursor["resource_pools"].Children().at(names.size())["pool_name"].Error("is used twice");
    }
    names.push_back(pool["pool_name"]);
    pool.emplace("scheduler", manager["scheduler"]);
  }
  for (const char* key : {"default_compute_resource_pool", "default_aux_resource_pool"}) {
    const Cursor at = cursor["resource_manager"][key];
    const std::string given = manager.value(key, "");
    const std::string name = given.empty() ? "default" : given;
    manager.erase(key);
    if (manager["no_default_resource_pools"]) {
      if (!given.empty()) at.Warn("has no effect with no_default_resource_pools");
    } else if (std::ranges::find(names, name) != names.end()) {
      manager[key] = name;
    } else if (given.empty()) {
      at.Warn("no pool is named default, so jobs must name their pool");
    } else {
      at.Error(absl::StrCat("there is no pool ", Quote(name), Suggestion(name, names)));
    }
  }
}

Schema BuildMasterSchema() {
  std::vector<Schema::Field> fields = {
      {"cluster_name",
       Schema::String().Default("").Help("A name for people to know the cluster by.")},
      {"bind_address",
       Schema::String()
           .Default("127.0.0.1")
           .Help(
               "The address to listen on. Traffic is not encrypted, so choose a trusted network.")},
      {"port", ListeningPort(8080).Help("The HTTP port.")},
      {"grpc_port", ListeningPort(8081).Help("The gRPC port, for clients and agents.")},
      {"launch_error",
       Schema::Boolean().Default(true).Help(
           "Refuse a job that no agent of its pool could run, instead of queueing it.")},
      {"log", LogSchema()},
      {"db", DatabaseSchema().Default(Json::object())},
      {"checkpoint_storage", formats::MasterStorageSchema()},
      {"task_container_defaults", TaskDefaultsSchema(true).Default(Json::object())},
      {"resource_manager", ResourceManagerSchema().Default(Json::object())},
      {"resource_pools", Schema::ListOf(PoolSchema()).Help("The pools, as a YAML list.")},
      {"security", SecuritySchema()},
      {"volume_root", Schema::String()
                          .Check([](Json& /*path*/, const Cursor& cursor) {
                            if (!cursor.node().text.starts_with('/'))
                              cursor.Error("must be an absolute path");
                          })
                          .Help("A folder that all agents share, for volume claims.")},
      {"task_network", TaskNetworkSchema().Default(Json::object())},
      {"__internal", Schema::Any().Refuse(kUnsafe).Secret()},
      {"additional_resource_managers",
       Schema::Any().Refuse("is not supported in this version").Secret()},
  };
  for (const char* key :
       {"cache", "det_cloud", "enable_cors", "feature_switches", "integrations", "logging",
        "notebook_timeout", "observability", "oidc", "reserved_ports", "retention_policy", "root",
        "saml", "scim", "telemetry", "tensorboard_timeout", "ui_customization", "webhooks"}) {
    fields.push_back({key, Inert()});
  }
  return Schema::Object(std::move(fields))
      .Check(ResolvePools)
      .Check([](Json& all, const Cursor& cursor) {
        if (all["port"] == all["grpc_port"]) cursor["grpc_port"].Error("must differ from port");
      });
}

}  // namespace

const Schema& MasterSchema() {
  static const Schema kSchema = BuildMasterSchema();
  return kSchema;
}

}  // namespace drover::config
