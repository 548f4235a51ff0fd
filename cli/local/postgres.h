#pragma once

#include <string>

#include "cli/local/daemon.h"

// A private PostgreSQL server. It listens only on a socket inside its data folder, which nobody
// else can enter, and so it needs no password.
namespace drover::cli::local {

Daemon PostgresDaemon(const fs::path& data);

// Creates the data folder if there is none, starts the server unless it runs, and waits until it
// takes connections.
absl::Status EnsurePostgres(const fs::path& data);

// The `host` for a client whose working folder is the parent of `data`.
std::string SocketFolder(const fs::path& data);

}  // namespace drover::cli::local
