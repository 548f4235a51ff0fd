#include "master/config/master_config.h"

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <string>
#include <tuple>
#include <utility>

#include "common/base/status.h"
#include "master/config/master_schema.h"
#include "tests/support/catch.h"

namespace drover::config {
namespace {

struct Loaded {
  explicit Loaded(const std::string& text) {
    Diagnostics diagnostics;
    settings = MasterSchema().Read(
        Cursor(ParseYaml(text, "m.yaml", diagnostics).at(0), diagnostics, true));
    messages = MessageOf(diagnostics.status());
    if (messages.empty()) config = ToMasterConfig(settings).value();
    for (const std::string& warning : diagnostics.warnings()) messages += "\n" + warning;
  }

  Json settings;
  MasterConfig config;
  std::string messages;
};

TEST_CASE("keys and ports of Determined's files that mean something else here are accepted",
          "[master/config]") {
  const Loaded loaded(
      "{port: 8082, __internal: {preemption_timeout: 1m}, resource_pools: [{pool_name: default, "
      "max_slots: 8}]}");
  CHECK(loaded.settings["proxy_port"] == 8083);
  CHECK(loaded.settings["task_container_defaults"]["preemption_timeout"] == 60);
  CHECK_THAT(loaded.messages,
             ContainsSubstring("max_slots: has no effect") && ContainsSubstring("so that is 8083"));
  CHECK(Loaded("{port: 8081, proxy_port: 8083}").settings["grpc_port"] == 8084);
  CHECK(Loaded("{__internal: {preemption_timeout: 60}, task_container_defaults: "
               "{preemption_timeout: 5}}")
            .settings["task_container_defaults"]["preemption_timeout"] == 5);
}

TEST_CASE("a scheduler's settings are refused where they would defeat it", "[master/config]") {
  const auto messages = [](const std::string& keys) {
    return Loaded("resource_manager: {scheduler: {" + keys + "}}").messages;
  };
  CHECK_THAT(messages("type: shortest_first, share_by: job"),
             ContainsSubstring("share_by: must be user"));
  CHECK_THAT(messages("type: shortest_first, usage_half_life: 0s"),
             ContainsSubstring("at least 1h"));
  CHECK_THAT(messages("topology: [host, rack]"), ContainsSubstring("the host comes last"));
  CHECK(Loaded("resource_manager: {scheduler: {topology: [zone, leaf, kubernetes.io/hostname]}}")
            .config.core.pools.at(0)
            .scheduler.topology == std::vector<std::string>{"zone", "leaf"});
  CHECK(Loaded("resource_manager: {scheduler: {rack_label: leaf}}")
            .config.core.pools.at(0)
            .scheduler.topology == std::vector<std::string>{"block", "leaf"});
}

TEST_CASE("an empty file gives one fair-share pool", "[master/config]") {
  const MasterConfig config = Loaded("{}").config;
  REQUIRE(config.core.pools.size() == 1);
  const core::PoolSettings& pool = config.core.pools[0];
  CHECK(std::tuple(pool.name, config.compute_pool, config.aux_pool) ==
        std::tuple("default", "default", "default"));
  CHECK(pool.scheduler.policy == scheduler::Policy::kFairShare);
  CHECK(std::tuple(pool.default_priority, pool.max_aux_per_agent) == std::tuple(42, 100));
  CHECK(pool.reconnect_wait == absl::Minutes(5));
  CHECK(std::tuple(config.http_port, config.grpc_port, config.core.launch_error) ==
        std::tuple(8080, 8081, true));
}

TEST_CASE("pools inherit the scheduler and the container defaults, and old names still work",
          "[master/config]") {
  const Loaded loaded(R"(
resource_manager:
  scheduler: {type: priority, preemption: true, default_priority: 7}
  default_gpu_resource_pool: big
  default_cpu_resource_pool: small
task_container_defaults: {image: base, shm_size_bytes: 99, environment_variables: [A=1, B=1]}
resource_pools:
  - {pool_name: big, task_container_defaults: {environment_variables: [B=2], nccl_port_range: "1:2"}}
  - {pool_name: small, max_cpu_containers_per_agent: 3, scheduler: {type: round_robin, fitting_policy: worst}})");
  const MasterConfig& config = loaded.config;
  CHECK_THAT(loaded.messages,
             ContainsSubstring(
                 "default_gpu_resource_pool: deprecated; use default_compute_resource_pool") &&
                 ContainsSubstring("resource_pools[1].max_cpu_containers_per_agent: deprecated"));
  CHECK(std::pair(config.compute_pool, config.aux_pool) ==
        std::pair<std::string, std::string>("big", "small"));
  CHECK((config.core.pools.at(0).scheduler.preempts() &&
         config.core.pools.at(0).default_priority == 7));
  CHECK(config.core.pools.at(1).scheduler.fitting == scheduler::Fitting::kWorst);
  CHECK(config.core.pools.at(1).max_aux_per_agent == 3);
  const v1::Container& big = config.task_defaults.at("big").container;
  CHECK(absl::StrCat(big.image(), big.shm_bytes(), big.environment().at("A"),
                     big.environment().at("B"),
                     big.environment().at("NCCL_PORT_RANGE")) == "base99121:2");
}

TEST_CASE("settings that cannot work, or cannot safely be ignored, are errors", "[master/config]") {
  const auto [text, error] = GENERATE(table<std::string, std::string>({
      {"resource_pools: [{pool_name: a}, {pool_name: a}]",
       "resource_pools[1].pool_name: is used twice"},
      {"resource_manager: {default_aux_resource_pool: defualt}", "did you mean default?"},
      {"resource_manager: {scheduler: {type: priority, default_priority: 0}}",
       "must be at least 1"},
      {"resource_manager: {require_authentication: true}", "needs client_ca"},
      {"resource_manager: {client_ca: c}", "needs security.tls"},
      {"security: {tls: {cert: c}}", "security.tls.key: is required"},
      {"security: {authz: {type: rbca}}", "must be basic or rbac"},
      {"security: {authz: {workspace_creator_assign_role: {role_id: 1}}}", "must be 2"},
      {"security: {allow: [{host_paths: [data]}]}", "must be an absolute path"},
      {"security: {initial_user_password: short}", "8 characters"},
      {"oidc: {enabled: true}", "oidc.client_id: is required"},
      {"logging: {type: elastic}", "logging.host: is required"},
      {"webhooks: {allowed_networks: [10.0.0.0/33]}", "must be a network"},
      {"retention_policy: {schedule: often}", "retention_policy.schedule"},
      {"__internal: {proxied_servers: [{path_prefix: /a, destination: b}]}", "with a port"},
      {"checkpoint_storage: {type: azure, container: c}", "give an account_url"},
      {"resource_pools: [{pool_name: default, agent_reconnect_wait: 25}]", "a duration such as"},
      {"checkpoint_storage: {type: shared_fs}", "host_path: is required"},
      {"{port: 9000, grpc_port: 9000}", "must differ"},
  }));
  CHECK_THAT(Loaded(text).messages, ContainsSubstring(error));
}

TEST_CASE("secrets are hidden wherever they are, and quoted for libpq", "[master/config]") {
  Loaded loaded(R"(
db: {password: "it's hunter2"}
webhooks: {signing_key: hunter2, base_url: "http://shown"}
oidc: {client_secret: hunter2}
security: {initial_user_password: hunter22}
checkpoint_storage: {type: s3, bucket: b, access_key: hunter2, secret_key: hunter2}
logging: {type: elastic, host: h, security: {username: u, password: hunter2}}
scim: {auth: {password: hunter2}}
resource_pools: [{pool_name: default, task_container_defaults: {registry_auth: {password: hunter2}}}])");
  CHECK_THAT(loaded.config.database, ContainsSubstring(R"(password='it\'s hunter2')"));
  MasterSchema().Redact(loaded.settings);
  CHECK_THAT(loaded.settings.dump(), !ContainsSubstring("hunter2") && ContainsSubstring("shown"));
}

}  // namespace
}  // namespace drover::config
