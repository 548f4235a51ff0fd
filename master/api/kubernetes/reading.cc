// Gets and lists.

#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include "master/api/kubernetes/handlers.h"
#include "master/api/kubernetes/selection.h"

namespace drover::kubernetes_api {
namespace {

// Each explanation costs a turn of the core.
constexpr int kExplainedJobs = 10;
constexpr int kUsualPage = 500;
constexpr int kTablePage = 5000;

struct Listing {
  // By path, in order.
  std::vector<std::pair<std::string, ItemPtr>> items;
  std::string version;
};

// Why a job waits changes without the job changing, so these events are made for each request.
void AddWaitingEvents(Exchange& x, const Selection& selection, const Subject& subject, Items& out) {
  v1::ExplainRequest request;
  request.set_reference(absl::StrCat("job/", subject.details.job().job().id()));
  const absl::StatusOr<v1::ExplainResponse> why = x.requester.Call(request);
  if (!why.ok()) return;
  Json involved = ReferenceTo(subject);
  const std::string wanted = selection.Required("involvedObject.name");
  for (const ItemPtr& pod : PodItems({std::shared_ptr<void>(), &subject})) {
    if (pod->name == wanted)
      involved.update(
          {{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", pod->name}, {"uid", pod->uid}});
  }
  out.push_back(WaitingEvent(involved, why->explanation()));
}

absl::StatusOr<Listing> List(Exchange& x, const Selection& selection) {
  Listing listing;
  Items all;
  if (HasVersions(*x.resource)) {
    v1::ListObjectVersionsRequest request;
    *request.mutable_filter() = selection.Filter();
    ASSIGN_OR_RETURN(const v1::ObjectVersions versions, x.requester.Call(request));
    listing.version = absl::StrCat(versions.version());
    ASSIGN_OR_RETURN(const auto renderings,
                     x.cache.Get(x.requester, x.resource->source,
                                 {versions.objects().begin(), versions.objects().end()}));
    for (int explained = 0; const auto& [key, rendering] : renderings) {
      all.insert(all.end(), rendering->items.begin(), rendering->items.end());
      if (x.resource->source == Resource::kEvents &&
          rendering->subject->details.job().job().phase() == v1::PHASE_QUEUED &&
          !rendering->subject->details.job().job().has_not_before() &&
          ++explained <= kExplainedJobs)
        AddWaitingEvents(x, selection, *rendering->subject, all);
    }
    std::ranges::copy(BuiltInItems(*x.resource), std::back_inserter(all));
  } else {
    ASSIGN_OR_RETURN(all, ListUnversioned(x));
    listing.version = VersionOfAll(all);
  }
  listing.items.reserve(all.size());
  for (ItemPtr& item : all) listing.items.emplace_back(item->Path(), item);
  // Of two items with one name, the first counts: an applied object comes before a built-in one.
  const auto path = &std::pair<std::string, ItemPtr>::first;
  std::ranges::stable_sort(listing.items, {}, path);
  listing.items.erase(std::ranges::unique(listing.items, {}, path).begin(), listing.items.end());
  std::erase_if(listing.items,
                [&](const auto& entry) { return !selection.Matches(*entry.second); });
  return listing;
}

}  // namespace

std::string VersionOfAll(const Items& items) {
  std::string versions;
  for (const ItemPtr& item : items) absl::StrAppend(&versions, item->version, " ");
  return absl::StrCat(std::hash<std::string>()(versions) >> 2);
}

absl::StatusOr<ItemPtr> FindItem(Exchange& x) {
  ASSIGN_OR_RETURN(const Selection selection, Selection::Of(x));
  ASSIGN_OR_RETURN(const Listing listing, List(x, selection));
  if (listing.items.empty()) return x.NotFound();
  return listing.items[0].second;
}

absl::StatusOr<HttpResponse> Read(Exchange& x) {
  ASSIGN_OR_RETURN(const Selection selection, Selection::Of(x));
  if (!x.name.empty()) {
    ASSIGN_OR_RETURN(const ItemPtr item, FindItem(x));
    return HttpResponse{.body = selection.Format(item)};
  }
  ASSIGN_OR_RETURN(std::optional<int64_t> limit, x.Number("limit"));
  // kubectl makes only five requests a second, so its usual pages would make a long table slow.
  if (selection.as_table() && limit == kUsualPage) limit = kTablePage;
  // The token has the first page's version, from which a watch misses nothing, and the last path.
  std::string token;
  if (!absl::WebSafeBase64Unescape(x.Query("continue"), &token) ||
      (!token.empty() && !RE2::FullMatch(token, R"(\d+ [ -~]+)")))
    return Invalid("continue: is not from an earlier page");
  ASSIGN_OR_RETURN(const Listing listing, List(x, selection));
  const std::string version = token.empty() ? listing.version : token.substr(0, token.find(' '));
  Json metadata = {{"resourceVersion", version}};
  Items page;
  for (auto at = std::ranges::upper_bound(listing.items, token.substr(token.find(' ') + 1), {},
                                          &std::pair<std::string, ItemPtr>::first);
       at != listing.items.end(); ++at) {
    if (limit > 0 && std::ssize(page) == limit) {
      metadata["continue"] = absl::WebSafeBase64Escape(version + " " + page.back()->Path());
      metadata["remainingItemCount"] = listing.items.end() - at;
      break;
    }
    page.push_back(at->second);
  }
  return HttpResponse{.body = selection.FormatList(page, metadata)};
}

}  // namespace drover::kubernetes_api
