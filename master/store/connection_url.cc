#include "master/store/connection_url.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <libpq-fe.h>

#include "common/base/owned.h"
#include "common/base/status.h"

namespace drover::store {

absl::StatusOr<std::string> OptionsOfUrl(const std::string& url) {
  // libpq's own message would quote the URL.
  const absl::Status malformed = Invalid(
      "the URL must look like postgresql://USER:PASSWORD@HOST:PORT/NAME, with @, / and % in the "
      "password written as %40, %2F and %25; or leave the password out, and set PGPASSWORD");
  const auto parsed = Own(PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!parsed || !url.starts_with("postgres")) return malformed;
  std::string options;
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr) continue;
    // After an unescaped @ or /, part of the password is taken for one of these, which errors show.
    const std::string key = option->keyword;
    if ((key == "host" || key == "port" || key == "dbname") && absl::StrContains(option->val, '@'))
      return malformed;
    absl::StrAppend(&options, " ", key, "='",
                    absl::StrReplaceAll(option->val, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
  }
  return options;
}

}  // namespace drover::store
