#include "cli/client/client_file.h"

#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <utility>

#include "common/base/status.h"
#include "common/config/settings.h"

namespace drover::cli {

absl::StatusOr<ClientFile> ReadClientFile(const fs::path& path) {
  const Schema text = Schema::String().Default("");
  const Schema off = Schema::Boolean().Default(false);
  const Schema schema = Schema::Object({{"master", text},
                                        {"http", text},
                                        {"user", text},
                                        {"password", text},
                                        {"token", text},
                                        {"tls", off},
                                        {"authority", text},
                                        {"allow_plain_text", off}});
  ASSIGN_OR_RETURN(const Json file, ReadWithSchema(path, schema, /*show_warnings=*/true));
  return ClientFile{file["master"], file["http"], file["user"],      file["password"],
                    file["token"],  file["tls"],  file["authority"], file["allow_plain_text"]};
}

absl::Status WriteClientFile(const fs::path& path, const ClientFile& file) {
  const Json all = {{"master", file.master},       {"http", file.http},
                    {"user", file.user},           {"password", file.password},
                    {"token", file.token},         {"tls", file.tls},
                    {"authority", file.authority}, {"allow_plain_text", file.allow_plain_text}};
  Json non_default;
  for (const auto& [key, value] : all.items()) {
    if (value != "" && value != false) non_default[key] = value;
  }
  return ReplaceFile(path, ToYaml(non_default));
}

fs::path LoginFile() {
  for (const auto& [variable, rest] : {std::pair("DROVER_CONFIG", ""),
                                       {"XDG_CONFIG_HOME", "/drover/client.yaml"},
                                       {"HOME", "/.config/drover/client.yaml"}}) {
    if (const char* value = getenv(variable); value != nullptr && *value != 0)
      return absl::StrCat(value, rest);
  }
  return "client.yaml";
}

}  // namespace drover::cli
