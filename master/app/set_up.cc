#include "master/app/set_up.h"

#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <iostream>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/os/process.h"
#include "master/auth/invitation.h"
#include "master/auth/passwords.h"
#include "master/importer/importer.h"
#include "master/service/diagnostics_service.h"
#include "master/store/audit.h"
#include "master/store/doctor.h"
#include "master/store/migrate.h"

namespace drover {
namespace {

// The prefix is for `det`, which warns of a password without both cases and a digit.
std::string NewPassword() { return "Dv1" + RandomHex(12); }

// When run as root, switches to the owner of the `root` folder. New files must belong to the
// service's user, and PostgreSQL may authenticate by Unix user.
absl::Status SwitchToServiceUser(const config::MasterConfig& config) {
  struct stat info {};
  if (geteuid() != 0 || stat(config.settings.value("root", "").c_str(), &info) != 0)
    return absl::OkStatus();
  if (setgroups(0, nullptr) != 0 || setgid(info.st_gid) != 0 || setuid(info.st_uid) != 0)
    return ErrnoError("cannot change the user");
  return absl::OkStatus();
}

int Doctor(const config::MasterConfig& config) {
  v1::Findings findings;
  Checklist list("master", findings);
  store::Database database(config.database);
  store::CheckDatabase(database, list);
  const absl::StatusOr<auth::Certificates> certificates = auth::LoadCertificates(config);
  certificates.ok() ? service::CheckMasterSettings(config, *certificates, list)
                    : list.Fail("certificates", certificates.status().message(),
                                "correct the files that security.tls and client_ca name");
  return PrintFindings(findings, std::cout);
}

class SetUpCommands {
 public:
  explicit SetUpCommands(const config::MasterConfig& config)
      : config_(config),
        database_(config.database),
        directory_(database_, config.rbac),
        tokens_(database_) {}

  absl::Status Run(const std::string& flag, const std::string& name) {
    ASSIGN_OR_RETURN(const auto connection, store::Connection::Open(config_.database, "drover"));
    RETURN_IF_ERROR(store::Migrate(*connection, config_.migrations, /*may_upgrade=*/false));
    RETURN_IF_ERROR(flag == "--init"             ? Initialize()
                    : flag == "--reset-password" ? ResetPassword(name)
                                                 : PrintToken(flag == "--create-user-token", name));
    store::AuditRecord record;
    *record.entry.mutable_time() = ToProto(absl::Now());
    record.entry.set_method("drover-master " + flag);
    record.entry.set_request(name);
    record.entry.set_outcome("OK");
    return store::WriteAudit(database_, {&record});
  }

 private:
  absl::Status Initialize() {
    RETURN_IF_ERROR(auth::CreateMissingKeys(config_));
    ASSIGN_OR_RETURN(const auth::Certificates certificates, auth::LoadCertificates(config_));
    const std::string configured = config_.At("/security").value("initial_user_password", "");
    const std::string password = configured.empty() ? NewPassword() : configured;
    ASSIGN_OR_RETURN(const bool created, CreateFirstAdmin(directory_, password));
    const bool in_pod = !Variable("KUBERNETES_SERVICE_HOST").empty();
    std::cout
        << "The cluster is set up."
        << (in_pod ? ""
                   : " Start the master, as with:\n\n  sudo systemctl enable --now drover-master")
        << "\n\n";
    if (created && configured.empty())
      std::cout << "The password of admin, which is not shown again, is " << password << "\n";
    std::cout << "To log in:\n\n  drover login " << auth::AddressesOf(config_) << " --user admin"
              << (certificates.fingerprint.empty() ? "" : " --fingerprint ")
              << certificates.fingerprint << "\n";
    if (certificates.authority.key.empty() ||
        config_.pod_defaults.size() == config_.core.pools.size())
      return absl::OkStatus();
    v1::Token token;
    token.set_name("admin");
    ASSIGN_OR_RETURN(
        token, auth::Invite(config_, certificates, tokens_, token, auth::kInvitationLifetime));
    std::cout << "\nWithin an hour, run this on each node. Later, drover agent invite gives "
                 "another.\n\n  sudo "
              << token.join_command() << " && sudo systemctl enable --now drover-agent\n";
    return absl::OkStatus();
  }

  absl::Status ResetPassword(const std::string& name) {
    const std::string password = NewPassword();
    RETURN_IF_ERROR(directory_.Change(
        /*audit=*/nullptr, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
          ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Edit("user", name));
          entry->mutable_user()->set_remote(false);
          ASSIGN_OR_RETURN(*entry->mutable_password_hash(), auth::HashPassword(password));
          return absl::OkStatus();
        }));
    std::cout << password << '\n';
    return absl::OkStatus();
  }

  absl::Status PrintToken(bool for_user, const std::string& name) {
    RETURN_IF_ERROR(auth::CheckName("user", name));
    RETURN_IF_ERROR(directory_.Change(
        /*audit=*/nullptr, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
          if (!for_user) return absl::OkStatus();
          ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("user", name));
          if (transaction.view().All("user").empty()) entry->mutable_user()->set_admin(true);
          return absl::OkStatus();
        }));
    v1::Token token;
    token.set_kind(for_user ? "user" : "agent");
    token.set_name(name);
    ASSIGN_OR_RETURN(token, tokens_.Create(token, absl::InfiniteDuration()));
    std::cout << token.secret() << '\n';
    return absl::OkStatus();
  }

  const config::MasterConfig& config_;
  store::Database database_;
  auth::Directory directory_;
  auth::Tokens tokens_;
};

}  // namespace

std::vector<ProgramFlag> SetUpFlags() {
  return {{"--init", "",
           "Create the schema, the keys and the first admin if they are missing, and print how to "
           "join."},
          {"--doctor", "", "Check the database and the certificates."},
          {"--reset-password", "NAME", "Print a new password for this user."},
          {"--create-user-token", "NAME",
           "Print a token that does not expire. A new user is created, and the first is an admin."},
          {"--create-agent-token", "NAME", "The same for agents that have no certificate."},
          {"--import-determined", "URL",
           "Copy users and history from Determined 0.38's database at postgresql://USER@HOST/NAME. "
           "No master may be running."},
          {"--dry-run", "", "With --import-determined: only report what it would bring."}};
}

std::optional<absl::StatusOr<int>> RunSetUp(const config::MasterConfig& config,
                                            const std::map<std::string, std::string>& flags) {
  if (const auto url = flags.find("--import-determined"); url != flags.end()) {
    RETURN_IF_ERROR(SwitchToServiceUser(config));
    RETURN_IF_ERROR(importer::ImportDetermined(config, url->second, flags.contains("--dry-run")));
    return 0;
  }
  if (flags.contains("--dry-run")) return Invalid("--dry-run is only for --import-determined");
  for (const ProgramFlag& flag : SetUpFlags()) {
    if (!flags.contains(flag.name)) continue;
    RETURN_IF_ERROR(SwitchToServiceUser(config));
    if (flag.name == "--doctor") return Doctor(config);
    RETURN_IF_ERROR(SetUpCommands(config).Run(flag.name, flags.at(flag.name)));
    return 0;
  }
  return std::nullopt;
}

absl::StatusOr<bool> CreateFirstAdmin(auth::Directory& directory, const std::string& password) {
  bool first = false;
  RETURN_IF_ERROR(directory.Change(
      /*audit=*/nullptr, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        first = transaction.view().All("user").empty();
        if (!first) return absl::OkStatus();
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("user", "admin"));
        entry->mutable_user()->set_admin(true);
        ASSIGN_OR_RETURN(*entry->mutable_password_hash(), auth::HashPassword(password));
        return absl::OkStatus();
      }));
  return first;
}

}  // namespace drover
