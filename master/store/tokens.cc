#include "master/store/tokens.h"

#include <algorithm>

#include "common/base/time.h"

namespace drover::store {

absl::Time ExpiryOf(const v1::Token& token) {
  return token.has_expire_time() ? FromProto(token.expire_time()) : absl::InfiniteFuture();
}

absl::Status WriteToken(Database& database, const std::string& digest, const v1::Token& token) {
  return database
      .Query(R"(
      WITH expired AS (DELETE FROM tokens WHERE name = $4 AND expire_micros < $7)
      INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING)",
             {digest, token.id(), token.kind(), token.name(), absl::ToUnixMicros(ExpiryOf(token)),
              BytesParam(token.SerializeAsString()), absl::ToUnixMicros(absl::Now())})
      .status();
}

absl::StatusOr<std::vector<v1::Token>> ReadToken(Database& database, const std::string& digest) {
  return ParseRecords<v1::Token>(
      database.Query("SELECT record FROM tokens WHERE digest = $1", {digest}));
}

absl::StatusOr<std::vector<v1::Token>> ListTokens(Database& database, const std::string& name) {
  ASSIGN_OR_RETURN(
      std::vector<v1::Token> tokens,
      ParseRecords<v1::Token>(database.Query(
          name.empty() ? "SELECT record FROM tokens WHERE name >= $1 AND expire_micros > $2"
                       : "SELECT record FROM tokens WHERE name = $1 AND expire_micros > $2",
          {name, absl::ToUnixMicros(absl::Now())})));
  std::ranges::sort(tokens, {},
                    [](const v1::Token& token) { return FromProto(token.create_time()); });
  return tokens;
}

absl::Status UpdateToken(Database& database, const v1::Token& token) {
  return database
      .Query("UPDATE tokens SET record = $2 WHERE id = $1",
             {token.id(), BytesParam(token.SerializeAsString())})
      .status();
}

absl::Status DeleteTokens(Database& database, const std::vector<std::string>& ids) {
  return database.Query("DELETE FROM tokens WHERE id = ANY($1)", {TextsParam(ids)}).status();
}

}  // namespace drover::store
