#include "master/config/master_schema.h"

#include <string>
#include <utility>
#include <vector>

#include "common/base/limits.h"
#include "common/config/settings.h"
#include "common/net/route.h"
#include "common/os/file.h"
#include "master/config/master_config.h"
#include "master/config/sections.h"
#include "master/formats/storage.h"

namespace drover::config {
namespace {

constexpr int kSparePort = 8083;

// As in Determined, port 0 stands for the default.
Schema ListeningPort(int default_value) {
  return Port().Default(default_value).Check([default_value](Json& port, const Cursor& /*cursor*/) {
    if (port == 0) port = default_value;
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
      {"migrations", text.Help("A file:// folder whose NNNN_*.sql files replace the built-in "
                               "migrations of those numbers.")
                         .Check([](Json& url, const Cursor& cursor) {
                           if (!url.get<std::string>().starts_with("file://"))
                             cursor.Error("must begin with file://");
                         })},
      {"views_and_triggers", Ignored()},
  });
}

Schema TaskNetworkSchema() {
  return Schema::Object(
      {{"range", Schema::String()
                     .Default("10.213.0.0/20")
                     .Check([](Json& range, const Cursor& cursor) {
                       if (!ParseTaskNetwork(range))
                         cursor.Error(
                             "must be an IPv4 network from /8 to /21, such as 10.213.0.0/20");
                     })
                     .Help("Addresses for pods, which nothing that they must reach may have.")},
       {"vxlan_port", Schema::Integer().Min(1).Max(65535).Help(
                          "The UDP port between agents. The default is grpc_port's number.")}});
}

Schema Folder(const char* help) {
  return Text(help).Check([](Json& /*path*/, const Cursor& cursor) {
    if (!cursor.node().text.starts_with('/')) cursor.Error("must be an absolute path");
  });
}

void ResolveFiles(Json& settings, const Cursor& /*cursor*/) {
  for (const char* key : {"/security/tls/cert", "/security/tls/key", "/security/secret_key_file",
                          "/resource_manager/client_ca", "/resource_manager/client_ca_key"}) {
    const Json::json_pointer at(key);
    if (const std::string path = settings.value(at, ""); !path.empty())
      settings[at] = fs::absolute(fs::path(settings.value("root", "")) / path);
  }
}

void InheritPreemptionTimeout(Json& settings, const Cursor& cursor) {
  if (const Json::json_pointer old_key("/__internal/preemption_timeout");
      settings.contains(old_key) &&
      !cursor["task_container_defaults"]["preemption_timeout"].present())
    settings["task_container_defaults"]["preemption_timeout"] = settings[old_key];
}

// With SCIM, Determined's logins create no users and change no groups. Doing so here would admit
// people whom that cluster kept out.
void KeepLoginsFromProvisioning(Json& settings, const Cursor& cursor) {
  const Json scim = settings.value("scim", Json());
  Json& oidc = settings["oidc"];
  if (!scim.contains("enabled") || scim["enabled"] != true || oidc["auto_provision_users"] != true)
    return;
  oidc["auto_provision_users"] = false;
  cursor["oidc"]["auto_provision_users"].Warn("has no effect while scim is enabled");
  if (oidc.erase("groups_attribute_name") > 0)
    cursor["oidc"]["groups_attribute_name"].Warn("has no effect while scim is enabled");
}

void CheckListeners(Json& settings, const Cursor& cursor) {
  const bool tls = !settings["security"]["tls"].value("cert", "").empty();
  if (settings.value("port", 0) == 0) settings["port"] = tls ? 8443 : 8080;
  // Determined has only `port`, so its files may give that a number that is a default here.
  for (const auto& [key, other] :
       {std::pair("grpc_port", "proxy_port"), {"proxy_port", "grpc_port"}}) {
    if (cursor[key].present() || settings[key] != settings["port"]) continue;
    settings[key] = settings[other] == kSparePort ? kSparePort + 1 : kSparePort;
    cursor["port"].Warn(
        absl::StrCat("is the default of ", key, ", so that is ", settings[key].dump()));
  }
  if (settings["port"] == settings["grpc_port"]) cursor["grpc_port"].Error("must differ from port");
  if (settings["proxy_port"] == settings["port"] || settings["proxy_port"] == settings["grpc_port"])
    cursor["proxy_port"].Error("must differ from port and grpc_port");
  if (!tls && !IsLoopback(settings["bind_address"]) && !settings["security"]["allow_plain_text"])
    cursor["bind_address"].Error(
        "is beyond loopback, so it needs security.tls or security.allow_plain_text");
  const Json& manager = settings["resource_manager"];
  const bool has_authority = !manager.value("client_ca", "").empty();
  for (const char* key : {"require_authentication", "client_ca_key"}) {
    if (manager.value(key, Json(false)) != false && !has_authority)
      cursor["resource_manager"][key].Error("needs client_ca");
  }
  if (has_authority && !tls) cursor["resource_manager"]["client_ca"].Error("needs security.tls");
}

Schema BuildMasterSchema() {
  const Schema words = Schema::ListOf(Schema::String()).Default(Json::array());
  const Schema idle_seconds = Schema::Integer().Min(0).Max(1e9);
  std::vector<Schema::Field> fields = {
      {"cluster_name", Text("A name for people to know the cluster by.").Default("")},
      {"root", Text("The folder that relative paths of keys and certificates begin in.")},
      {"bind_address", Text("The address to listen on.").Default("127.0.0.1")},
      {"addresses",
       words.Help("Where agents and users reach each master. The default is the host's name.")},
      {"port", Port().Help("The HTTP port. The default is 8080, or 8443 with TLS.")},
      {"grpc_port", ListeningPort(8081).Help("The gRPC port, for clients and agents.")},
      {"grpc_memory_limit",
       Schema::Size()
           .Min(512 * limits::kMiB)
           .Default(limits::kGrpcBytes)
           .Help("For the buffers of that port. Incomplete requests may take a quarter.")},
      {"proxy_port",
       ListeningPort(8082).Help("The port for tasks' own pages, such as JupyterLab.")},
      {"proxy_url", Url("Where browsers reach that port, if not at the master's host.")},
      {"enable_cors", Switch(false, "Let pages of any origin call the HTTP routes with a token.")},
      {"feature_switches", words.Help("Words that are passed on to clients.")},
      {"log", LogSchema()},
      {"db", DatabaseSchema().Default(Json::object())},
      {"cache", Section({{"cache_dir", Folder("Where to keep recent contexts, so that a large gang "
                                              "reads its own from the database once.")}})},
      {"security", SecuritySchema()},
      {"oidc", OidcSchema()},
      {"launch_error",
       Switch(true, "Refuse a job that no agent of its pool could run, instead of queueing it.")},
      {"reserved_ports", Schema::ListOf(Port())
                             .Default(Json::array())
                             .Help("Ports that the master never gives to a task.")},
      {"resource_manager", ResourceManagerSchema().Default(Json::object())},
      {"resource_pools",
       Schema::ListOf(PoolSchema()).Help("The pools. The default is one, named default.")},
      {"task_container_defaults", TaskDefaultsSchema(true).Default(Json::object())},
      {"task_network", TaskNetworkSchema().Default(Json::object())},
      {"checkpoint_storage", formats::MasterStorageSchema()},
      {"volume_root", Folder("A folder that all agents share, for volume claims.")},
      {"logging", LoggingSchema()},
      {"retention_policy", RetentionSchema()},
      {"user_limits", UserLimitsSchema()},
      {"observability", Section({{"enable_prometheus", Switch(true, "Serve /metrics.")}})},
      {"telemetry", TelemetrySchema()},
      {"webhooks", WebhooksSchema()},
      {"__internal", InternalSchema()},
      {"notebook_timeout",
       idle_seconds.Default(0).Help("Seconds that a notebook may be idle. 0 is for ever.")},
      {"tensorboard_timeout", idle_seconds.Default(300).Help("The same for a TensorBoard.")},
      {"config_file", Schema::String().Warn("has no effect in the file itself")},
      {"additional_resource_managers", AdditionalManagersSchema()},
      {"saml", Schema::Any().Warn("has no effect: nobody can log in through SAML; use oidc")},
      {"scim",
       Schema::Any().Warn("has no effect: users are created and disabled with drover user")},
      {"scheduler", Schema::Any().Refuse("has moved to resource_manager.scheduler, where fit is "
                                         "fitting_policy")},
      {"provisioner", Schema::Any().Refuse("has moved to the provider of one of resource_pools, "
                                           "where provider is type")},
  };
  for (const char* key : {"det_cloud", "integrations", "ui_customization"})
    fields.push_back({key, Ignored()});
  return Schema::Object(std::move(fields))
      .Check(InheritPreemptionTimeout)
      .Check(KeepLoginsFromProvisioning)
      .Check(ResolvePools)
      .Check(ResolveFiles)
      .Check(CheckListeners);
}

}  // namespace

const Schema& MasterSchema() {
  static const Schema kSchema = BuildMasterSchema();
  return kSchema;
}

}  // namespace drover::config
