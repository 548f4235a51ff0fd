#include "master/api/determined/exchange.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>

#include <cstring>

#include "common/model/object_key.h"
#include "common/net/http_client.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

int64_t NumberOf(const std::string& text) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(text, &number)) Must(Invalid(Quote(text), " is not a number"));
  return number;
}

// Scripts around `det` look for these words, since its exit code is always 1.
std::string DeterminedMessage(const absl::Status& status) {
  std::string text = ToText(status.message());
  if (absl::IsNotFound(status)) RE2::Replace(&text, "^there is no ([^;]+)", R"(\1 not found)");
  if (absl::IsAlreadyExists(status))
    RE2::Replace(&text, "^there is (.+) already$", R"(\1 already exists)");
  return text;
}

Json SortValue(const Json& item, const std::string& key) {
  const Json value = item.value(key, Json());
  return value.is_string() ? Json(absl::AsciiStrToLower(value.get<std::string>())) : value;
}

}  // namespace

api::HttpResponse DeterminedError(const absl::Status& status) {
  api::HttpResponse response = api::ErrorResponse(status);
  response.body = Json{{"error",
                        {{"code", status.code()},
                         {"reason", absl::StatusCodeToString(status.code())},
                         {"error", DeterminedMessage(status)}}}}
                      .dump();
  return response;
}

void FillMessage(google::protobuf::Message& request, const Json& fields) {
  const auto parsed = google::protobuf::util::JsonStringToMessage(fields.dump(), &request);
  if (!parsed.ok()) Must(Invalid(std::string(parsed.message()).substr(0, 500)));
}

Exchange::Exchange(const Dependencies& master, api::HttpRequest http_request,
                   const auth::Credentials& credentials, std::vector<std::string> names)
    : master(master),
      request(std::move(http_request)),
      requester(master.router, credentials),
      path_params_(std::move(names)),
      query_(ParseQuery(request.query)) {}

api::HttpResponse Exchange::Respond(const Handler& handler) try {
  const Json result = handler(*this);
  return response ? *std::exchange(response, std::nullopt)
                  : api::HttpResponse{.body = result.dump()};
} catch (const Failure& failure) {
  return DeterminedError(failure.status);
} catch (const Json::exception& error) {
  // Strips the library's prefix "[json.exception...] ".
  const absl::string_view what = error.what();
  return DeterminedError(Invalid("in the request: ", what.substr(what.find(' ') + 1, 500)));
}

api::HttpResponse Exchange::RespondLater(Handler handler) {
  api::DeferredResponse deferred(request);
  deliver_ = std::move(deferred.deliver);
  requester.Admit([self = shared_from_this(), handler = std::move(handler)](const auto& admission) {
    if (!admission.ok()) return self->deliver_(DeterminedError(admission.status()));
    self->admission_ = *admission;
    self->RunStep(handler);
  });
  return std::move(deferred.pending);
}

void Exchange::RunStep(Handler step) {
  const std::shared_ptr<Exchange> self = shared_from_this();
  requester.RunOnAdmissionThread(admission_.account, [self, step = std::move(step)] {
    api::HttpResponse result = self->Respond(step);
    const std::optional<Submission> next = std::exchange(self->submission_, std::nullopt);
    if (!next) return self->deliver_(std::move(result));
    self->requester.Submit(*next->request, [self, submission = *next](const auto& reply) {
      self->RunStep([submission, reply](Exchange& x) { return submission.then(x, Must(reply)); });
    });
  });
}

int64_t Exchange::PathId(size_t index) const { return NumberOf(PathParam(index)); }

std::string Exchange::Query(const std::string& name) const {
  const auto found = query_.find(name);
  return found == query_.end() ? "" : found->second;
}

std::set<std::string> Exchange::QueryAll(const std::string& name) const {
  std::set<std::string> values;
  for (auto [at, end] = query_.equal_range(name); at != end; ++at) values.insert(at->second);
  return values;
}

int64_t Exchange::QueryNumber(const std::string& name) const {
  return query_.contains(name) ? NumberOf(Query(name)) : body.value(name, int64_t{0});
}

absl::Time Exchange::QueryTime(const std::string& name, absl::Time fallback) const {
  absl::Time time = fallback;
  if (!Query(name).empty() && !absl::ParseTime(absl::RFC3339_full, Query(name), &time, nullptr))
    Must(Invalid(name, ": must be a time such as 2030-01-31T12:00:00Z"));
  return time;
}

std::string Exchange::BodyText(const char* key) const {
  const Json value = body.value(key, Json());
  return value.is_null() ? "" : value.get<std::string>();
}

bool Exchange::MatchesFilter(const std::string& name, const std::string& value) const {
  return !query_.contains(name) || QueryAll(name).contains(value);
}

bool Exchange::MatchesSubstring(const std::string& name, const std::string& text) const {
  return absl::AsciiStrToLower(text).find(absl::AsciiStrToLower(Query(name))) != std::string::npos;
}

void Exchange::RejectIfPresent(std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    const Json value = body.value(name, Json());
    if (query_.contains(name) || (!value.empty() && value != false && value != ""))
      ThrowUnimplemented(absl::StrCat(name, " in ", request.method, " ", request.path));
  }
}

void Exchange::Sort(Json& items, const std::map<std::string, std::string>& keys) const {
  if (const std::string by = Query("sortBy"); !by.empty() && by != "SORT_BY_UNSPECIFIED") {
    const auto key = keys.find(by.substr(std::min(by.size(), strlen("SORT_BY_"))));
    if (key == keys.end()) ThrowUnimplemented("sorting by " + by);
    std::stable_sort(items.begin(), items.end(), [&](const Json& a, const Json& b) {
      return SortValue(a, key->second) < SortValue(b, key->second);
    });
  }
  if (Query("orderBy") == "ORDER_BY_DESC") std::reverse(items.begin(), items.end());
}

Json Exchange::Page(const char* key, const Json& items) const {
  const auto total = static_cast<int64_t>(items.size());
  const int64_t offset = QueryNumber("offset");
  const int64_t limit = QueryNumber("limit");
  const int64_t start = std::clamp<int64_t>(offset < 0 ? total + offset : offset, 0, total);
  // -2 asks only for the total.
  const int64_t end = limit == -2 ? start
                      : limit > 0 ? start + std::min(limit, total - start)
                                  : total;
  Json page = Json::array();
  for (int64_t i = start; i < end; ++i) page.push_back(items[i]);
  return {{key, page},
          {"pagination",
           {{"offset", offset},
            {"limit", limit},
            {"startIndex", start},
            {"endIndex", end},
            {"total", total}}}};
}

const std::map<std::string, v1::User>& Exchange::users() {
  if (users_) return *users_;
  const v1::ListUsersResponse all = Call<v1::ListUsersRequest>();
  users_.emplace();
  for (const v1::User& user : all.users()) (*users_)[user.name()] = user;
  return *users_;
}

const std::vector<v1::Workspace>& Exchange::workspaces() {
  if (workspaces_) return *workspaces_;
  const v1::ListWorkspacesResponse all = Call<v1::ListWorkspacesRequest>();
  for (v1::Workspace& workspace :
       workspaces_.emplace(all.workspaces().begin(), all.workspaces().end())) {
    if (workspace.name() != kDefaultWorkspace) continue;
    // This identifier is free, since the directory gives it to the first user.
    workspace.set_id(kUncategorizedId);
    workspace.add_projects();
    std::rotate(workspace.mutable_projects()->begin(), workspace.mutable_projects()->end() - 1,
                workspace.mutable_projects()->end());
    v1::Project& project = *workspace.mutable_projects(0);
    project.set_id(kUncategorizedId);
    project.set_name(kUncategorized);
  }
  std::ranges::sort(*workspaces_, {}, &v1::Workspace::id);
  return *workspaces_;
}

void Exchange::ForgetDirectory() {
  users_.reset();
  workspaces_.reset();
}

int64_t Exchange::UserId(const std::string& name) {
  return users().contains(name) ? users().at(name).id() : 0;
}

const v1::User& Exchange::UserWithId(int64_t id) {
  for (const auto& [name, user] : users()) {
    if (user.id() == id) return user;
  }
  ThrowNotFound(absl::StrCat("user ", id));
}

const v1::Workspace& Exchange::WorkspaceWithId(int64_t id) {
  const auto found = std::ranges::find(workspaces(), id, &v1::Workspace::id);
  if (found == workspaces().end()) ThrowNotFound(absl::StrCat("workspace ", id));
  return *found;
}

int64_t Exchange::WorkspaceId(const std::string& name) {
  const auto found = std::ranges::find(workspaces(), name, &v1::Workspace::name);
  return found == workspaces().end() ? 0 : found->id();
}

std::vector<v1::Note> Exchange::Notes(const std::string& about, const std::string& prefix) const {
  return CallAllPages<v1::ListNotesRequest>({{"about", about}, {"key_prefix", prefix}},
                                            DROVER_ITEMS(notes));
}

Json Exchange::ReadNote(const std::string& about, const std::string& key) const {
  for (const v1::Note& note : Notes(about, key)) {
    if (note.key() == key) return Json::parse(note.json());
  }
  return nullptr;
}

void Exchange::WriteNote(const std::string& about, const std::string& key,
                         const Json& value) const {
  Call<v1::SetNoteRequest>({{"about", about}, {"key", key}, {"json", value.dump()}});
}

}  // namespace drover::determined
