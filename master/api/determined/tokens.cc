// Access tokens.

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

// Determined's identifiers are 32-bit numbers. This is the start of Drover's, which is hexadecimal.
int64_t NumberOfToken(const v1::Token& token) {
  int64_t number = 0;
  return absl::SimpleHexAtoi(token.id().substr(0, 7), &number) ? number + 1 : 0;
}

Json TokenJson(Exchange& x, const v1::Token& token) {
  return {{"id", NumberOfToken(token)},
          {"userId", x.UserId(token.name())},
          {"description", token.description()},
          {"createdAt", TimeOf(token.create_time())},
          {"expiry", TimeOf(token.expire_time())},
          {"revoked", false},
          {"tokenType", "TOKEN_TYPE_ACCESS_TOKEN"}};
}

std::vector<v1::Token> AccessTokens(Exchange& x) {
  const v1::ListTokensResponse all = x.Call<v1::ListTokensRequest>();
  std::vector<v1::Token> tokens;
  std::ranges::copy_if(all.tokens(), std::back_inserter(tokens),
                       [](const v1::Token& token) { return token.kind() == "user"; });
  return tokens;
}

Json ListTokens(Exchange& x) {
  Json list = Json::array();
  for (const v1::Token& token : AccessTokens(x)) {
    if (x.MatchesFilter("username", token.name()) &&
        x.MatchesFilter("tokenIds", absl::StrCat(NumberOfToken(token))))
      list.push_back(TokenJson(x, token));
  }
  x.Sort(list, {{"USER_ID", "userId"},
                {"EXPIRY", "expiry"},
                {"CREATED_AT", "createdAt"},
                {"DESCRIPTION", "description"}});
  return x.Page("tokenInfo", list);
}

Json CreateToken(Exchange& x) {
  auto request = MakeMessage<v1::CreateTokenRequest>(
      {{"user", x.UserWithId(x.body.at("userId")).name()}, {"description", x.body["description"]}});
  if (const std::string text = x.BodyText("lifespan"); !text.empty()) {
    absl::Duration lifetime;
    if (!absl::ParseDuration(text, &lifetime))
      Must(Invalid("lifespan: must be a time such as 720h, since every token expires"));
    *request.mutable_lifetime() = ToProto(lifetime);
  }
  const v1::Token token = Must(x.requester.Call(request));
  return {{"token", token.secret()}, {"tokenId", NumberOfToken(token)}};
}

Json ChangeToken(Exchange& x) {
  std::vector<v1::Token> tokens = AccessTokens(x);
  std::erase_if(tokens, [&](const v1::Token& each) { return NumberOfToken(each) != x.PathId(); });
  if (tokens.empty()) ThrowNotFound("token " + x.PathParam());
  if (tokens.size() > 1)
    Must(absl::FailedPreconditionError("several tokens have this number; use drover token"));
  v1::Token& token = tokens[0];
  if (!x.body["description"].is_null())
    token =
        x.Call<v1::EditTokenRequest>({{"id", token.id()}, {"description", x.body["description"]}});
  Json json = TokenJson(x, token);
  if (x.body["setRevoked"] == true) {
    x.Call<v1::RevokeTokenRequest>({{"id", token.id()}});
    json["revoked"] = true;
  }
  return {{"tokenInfo", json}};
}

}  // namespace

Routes TokenRoutes() {
  return {{"GET", "/tokens", ListTokens},
          {"POST", "/tokens", CreateToken},
          {"PATCH", "/tokens/*", ChangeToken}};
}

}  // namespace drover::determined
