#include "master/store/tokens.h"

#include "common/status.h"

namespace drover::store {

absl::Status WriteToken(Database& database, const std::string& digest, const TokenHolder& holder) {
  return database
      .Query("INSERT INTO tokens (digest, kind, name) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
             {digest, holder.kind, holder.name})
      .status();
}

absl::StatusOr<std::optional<TokenHolder>> ReadToken(Database& database,
                                                     const std::string& digest) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query("SELECT kind, name FROM tokens WHERE digest = $1", {digest}));
  if (rows.empty()) return std::nullopt;
  return TokenHolder{rows[0].Text(0), rows[0].Text(1)};
}

}  // namespace drover::store
