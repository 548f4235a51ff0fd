#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/config/schema.h"
#include "common/os/file.h"

// A program's settings: its file, then DROVER_* or DET_* variables, then flags. The key
// `db.ssl_mode` is also the variable DROVER_DB_SSL_MODE and the flag --db-ssl-mode.
namespace drover {

// A flag that is not a setting. `value` names its argument, and is empty for a switch.
struct ProgramFlag {
  std::string name;
  std::string value;
  std::string help;
};

struct Program {
  std::string name;
  std::string summary;
  // The settings file that is read if it exists, unless --config-file or DROVER_CONFIG_FILE names
  // another.
  std::string default_file;
  std::vector<ProgramFlag> flags;
};

struct Invocation {
  // Set if the program should exit now with this code. Any output or error has already been
  // printed.
  std::optional<int> exit_code;
  Json settings;
  // The flags that were given. A switch has an empty value.
  std::map<std::string, std::string> flags;
};

// Reads the file, the variables and the flags, and handles --help, --version and --check. Warnings
// and errors go to standard error.
Invocation ReadSettings(const Program& program, const Schema& schema, int argc, char** argv);

// Reads the file and the variables, and applies an Invocation's flags over them, as a reload needs.
absl::StatusOr<Json> ReadLayers(const Program& program, const Schema& schema,
                                const std::map<std::string, std::string>& flags);

// Returns the single document of a settings file. An empty file is an empty map.
absl::StatusOr<Node> ReadSettingsFile(const std::string& path, Diagnostics& diagnostics);

// Reads a settings file through `schema`, which checks it and fills in the defaults. With
// `show_warnings`, warnings go to standard error.
absl::StatusOr<Json> ReadWithSchema(const fs::path& path, const Schema& schema, bool show_warnings);

// The `log` section, which all programs share.
Schema LogSchema();

// The value of a Schema::Duration key.
absl::Duration DurationOf(const Json& value);

}  // namespace drover
