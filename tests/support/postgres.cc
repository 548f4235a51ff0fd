#include "tests/support/postgres.h"

#include <spdlog/spdlog.h>

#include <csignal>
#include <stdexcept>

#include "cli/local/postgres.h"
#include "master/store/database.h"
#include "tests/support/scratch.h"

namespace drover::test {
namespace {

void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

class SharedServer {
 public:
  SharedServer() {
    spdlog::set_level(spdlog::level::warn);  // Hides the log line of each migration.
    ThrowIfError(cli::local::EnsurePostgres(data_));
  }
  SharedServer(const SharedServer&) = delete;
  SharedServer& operator=(const SharedServer&) = delete;
  ~SharedServer() { cli::local::PostgresDaemon(data_).Stop(SIGQUIT); }

  std::string CreateDatabase() {
    const std::string name = absl::StrCat("test", ++count_);
    const auto connection = store::Connection::Open(OptionsFor("postgres"), "test");
    ThrowIfError(connection.status());
    ThrowIfError((*connection)->Run("CREATE DATABASE " + name));
    return OptionsFor(name);
  }

 private:
  std::string OptionsFor(const std::string& name) const {
    return absl::StrCat("host='", data_.native(), "' port=5432 user=drover dbname=", name);
  }

  Scratch folder_;
  const fs::path data_ = folder_ / "postgres";
  int count_ = 0;
};

}  // namespace

std::string NewDatabase() {
  static SharedServer server;
  return server.CreateDatabase();
}

}  // namespace drover::test
