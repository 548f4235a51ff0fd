#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/os/file.h"

namespace drover::cli {

// A client.yaml, from `drover up` or `drover login`.
struct ClientFile {
  // Each master's HOST:PORT, with commas.
  std::string master;
  std::string http;
  std::string user;
  std::string password;
  std::string token;
  bool tls = false;
  // PEM. Empty for the system's authorities.
  std::string authority;
  bool allow_plain_text = false;
};

absl::StatusOr<ClientFile> ReadClientFile(const fs::path& path);
absl::Status WriteClientFile(const fs::path& path, const ClientFile& file);

// The path of the client file: DROVER_CONFIG, or the default in the user's configuration folder.
fs::path LoginFile();

}  // namespace drover::cli
