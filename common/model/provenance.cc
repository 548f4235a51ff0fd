#include "common/model/provenance.h"

#include <re2/re2.h>

namespace drover {

std::string WithoutCredentials(std::string url) {
  // A password may hold any character that its owner forgot to escape.
  static const RE2 kUser(R"((?s)^((?:[\w+.-]+::)?[\w+.-]+://)?.*@)");
  static const RE2 kQuery(R"((?s)[?#].*)");
  const bool is_usual_ssh_user = url.starts_with("git@") && url.rfind('@') == 3;
  if (!is_usual_ssh_user) RE2::Replace(&url, kUser, "\\1");
  RE2::Replace(&url, kQuery, "");
  return url;
}

}  // namespace drover
