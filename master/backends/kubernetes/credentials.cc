#include "master/backends/kubernetes/credentials.h"

#include <absl/status/status.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <utility>
#include <vector>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/config/schema.h"
#include "common/os/file.h"
#include "common/os/process.h"
#include "master/backends/kubernetes/fields.h"

namespace drover::kubernetes {
namespace {

constexpr char kAccountFolder[] = "/var/run/secrets/kubernetes.io/serviceaccount/";
// The kubelet replaces a token at least two minutes before it expires.
constexpr absl::Duration kRereadAfter = absl::Minutes(1);

absl::StatusOr<Access> ReadOwnAccount() {
  const std::string host = Variable("KUBERNETES_SERVICE_HOST");
  int port = 0;
  if (host.empty() || !absl::SimpleAtoi(Variable("KUBERNETES_SERVICE_PORT"), &port))
    return Invalid("kubeconfig_path: is required, since the master is not in a pod");
  Access access = {.server = "https://" + HostAndPort(host, port),
                   .expiry = SteadyNow() + kRereadAfter};
  ASSIGN_OR_RETURN(access.trust.ca, ReadFile(fs::path(kAccountFolder) / "ca.crt"));
  ASSIGN_OR_RETURN(access.token, ReadTrimmed(fs::path(kAccountFolder) / "token"));
  return access;
}

// Reads a kubeconfig. Errors are reported through the cursors, so that each message has its line.
class Kubeconfig {
 public:
  Kubeconfig(const Cursor& root, fs::path folder) : root_(root), folder_(std::move(folder)) {}

  Access Read() const {
    Access access = {.expiry = SteadyNow() + kRereadAfter};
    const Cursor context = Named("contexts", root_["current-context"])["context"];
    if (root_.error_count() > 0) return access;
    const Cursor cluster = Named("clusters", context["cluster"])["cluster"];
    const Cursor user = Named("users", context["user"])["user"];
    for (const Cursor& key : {cluster["proxy-url"], cluster["tls-server-name"],
                              user["auth-provider"], user["username"], user["as"]}) {
      if (key.present()) key.Error("is not supported");
    }
    if (root_.error_count() > 0) return access;
    access.server = std::string(absl::StripSuffix(Text(cluster["server"]), "/"));
    if (access.server.empty()) cluster["server"].Error("is required");
    const Cursor skip = cluster["insecure-skip-tls-verify"];
    access.trust = {.skip_verify = skip.present() && Schema::Boolean().Read(skip) == true,
                    .ca = Pem(cluster, "certificate-authority"),
                    .client_cert = Pem(user, "client-certificate"),
                    .client_key = Pem(user, "client-key")};
    access.token = user["tokenFile"].present() ? File(user["tokenFile"]) : Text(user["token"]);
    if (user["exec"].present()) {
      if (const absl::Status status = RunExecPlugin(user["exec"], access); !status.ok())
        user["exec"].Error(status.message());
    }
    return access;
  }

 private:
  static std::string Text(const Cursor& at) { return at.present() ? at.node().text : ""; }

  Cursor Named(const char* list, const Cursor& name) const {
    for (const Cursor& entry : root_[list].Children()) {
      if (Text(entry["name"]) == Text(name)) return entry;
    }
    name.Error(absl::StrCat("there is no ", Quote(Text(name)), " in ", list));
    return name;
  }

  std::string File(const Cursor& path) const {
    const absl::StatusOr<std::string> text = ReadTrimmed(folder_ / Text(path));
    if (!text.ok()) path.Error(text.status().message());
    return text.value_or("");
  }

  std::string Pem(const Cursor& parent, const std::string& key) const {
    const Cursor data = parent[key + "-data"];
    if (!data.present()) return parent[key].present() ? File(parent[key]) : "";
    std::string pem;
    if (!absl::Base64Unescape(Text(data), &pem)) data.Error("is not Base64");
    return pem;
  }

  absl::Status RunExecPlugin(const Cursor& exec, Access& access) const {
    const fs::path program = Text(exec["command"]);
    Spawn spawn = {.arguments = {"/usr/bin/env", "--",
                                 program.has_parent_path() ? folder_ / program : program}};
    for (const Cursor& word : exec["args"].Children()) spawn.arguments.push_back(Text(word));
    for (char** entry = environ; *entry != nullptr; ++entry)
      spawn.environment.insert(
          std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
    for (const Cursor& variable : exec["env"].Children())
      spawn.environment[Text(variable["name"])] = Text(variable["value"]);
    const Json request = {{"apiVersion", ToText(Text(exec["apiVersion"]))},
                          {"kind", "ExecCredential"},
                          {"spec", {{"interactive", false}}}};
    spawn.environment["KUBERNETES_EXEC_INFO"] = request.dump();
    ASSIGN_OR_RETURN(const std::string output,
                     RunToEnd("its command", spawn, "", absl::Seconds(30)));
    ASSIGN_OR_RETURN(const Json answer, ParseJson(output));
    access.token = TextAt(answer, "/status/token");
    if (const std::string pem = TextAt(answer, "/status/clientCertificateData"); !pem.empty()) {
      access.trust.client_cert = pem;
      access.trust.client_key = TextAt(answer, "/status/clientKeyData");
    }
    if (absl::Time end; absl::ParseTime(
            absl::RFC3339_full, TextAt(answer, "/status/expirationTimestamp"), &end, nullptr))
      access.expiry = SteadyNow() + (end - absl::Now()) - absl::Seconds(10);
    return absl::OkStatus();
  }

  const Cursor root_;
  const fs::path folder_;
};

}  // namespace

absl::StatusOr<Access> ReadAccess(const std::string& kubeconfig) {
  if (kubeconfig.empty()) return ReadOwnAccount();
  ASSIGN_OR_RETURN(const std::string text, ReadFile(kubeconfig));
  Diagnostics diagnostics;
  const std::vector<Node> documents = ParseYaml(text, kubeconfig, diagnostics);
  RETURN_IF_ERROR(diagnostics.status());
  if (documents.empty()) return Invalid(kubeconfig, ": is empty");
  Access access = Kubeconfig(Cursor(documents[0], diagnostics, /*lenient=*/true),
                             fs::absolute(kubeconfig).parent_path())
                      .Read();
  RETURN_IF_ERROR(diagnostics.status());
  return access;
}

std::string OwnNamespace() {
  return ReadTrimmed(fs::path(kAccountFolder) / "namespace").value_or("");
}

}  // namespace drover::kubernetes
