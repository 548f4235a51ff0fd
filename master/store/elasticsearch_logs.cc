// A LogStore in Elasticsearch or OpenSearch, with one document for each piece of output.

#include <absl/strings/escaping.h>

#include <atomic>
#include <map>

#include "common/base/text.h"
#include "common/base/time.h"
#include "common/net/http_client.h"
#include "master/store/logs.h"

namespace drover::store {
namespace {

using nlohmann::json;

constexpr char kMappings[] = R"({"mappings": {"properties": {
  "@timestamp": {"type": "date"}, "job_id": {"type": "long"}, "attempt_id": {"type": "long"},
  "agent": {"type": "keyword"}, "end_offset": {"type": "long"}, "unix_micros": {"type": "long"},
  "log": {"type": "text"}, "bytes": {"type": "binary"}}}})";

class ElasticLogs : public LogStore {
 public:
  ElasticLogs(Database& database, const json& settings, const std::string& cluster_id)
      : database_(database) {
    const json& security = settings["security"];
    const json& tls = security["tls"];
    const std::string host = settings["host"];
    base_call_.url =
        absl::StrCat(tls["enabled"] ? "https://" : "http://",
                     HostAndPort(tls.value("certificate_name", host), settings["port"]),
                     "/drover-logs-", cluster_id.substr(0, 8));
    if (security.contains("username"))
      base_call_.login = security.value("username", "") + ":" + security.value("password", "");
    base_call_.trust = {tls.value("certificate", ""), tls["skip_verify"],
                        tls.contains("certificate_name") ? host : ""};
  }

  absl::StatusOr<std::vector<JobId>> Write(const AgentReports& reports) override {
    std::vector<int64_t> ids;
    for (const AgentReport* agent_report : reports)
      ids.push_back(agent_report->report.attempt_id());
    ASSIGN_OR_RETURN(const Rows rows,
                     database_.Query("SELECT id, agent, job_id FROM attempts WHERE id = ANY($1)",
                                     {NumbersParam(ids)}));
    std::map<std::pair<int64_t, std::string>, JobId> job_of_attempt;
    for (const Row& row : rows)
      job_of_attempt[{row.Integer(0), row.Text(1)}] = JobId{row.Integer(2)};
    std::vector<JobId> jobs;
    std::string lines;
    for (const AgentReport* agent_report : reports) {
      const auto job =
          job_of_attempt.find({agent_report->report.attempt_id(), agent_report->agent});
      if (job == job_of_attempt.end()) continue;
      jobs.push_back(job->second);
      lines += BulkLines(*agent_report, job->second);
    }
    if (lines.empty()) return jobs;
    ASSIGN_OR_RETURN(const json response, Post("/_bulk?filter_path=errors,items.*.error", lines));
    if (response.value("errors", true))
      return absl::UnavailableError("Elasticsearch: " + response.dump().substr(0, 500));
    return jobs;
  }

  absl::Status Drop(Database& /*database*/, const std::vector<int64_t>& attempts) override {
    RETURN_IF_ERROR(Post("/_refresh", "").status());
    return Post("/_delete_by_query?conflicts=proceed",
                json{{"query", {{"terms", {{"attempt_id", attempts}}}}}}.dump())
        .status();
  }

  absl::StatusOr<int64_t> End(AttemptId attempt) override {
    const json query = {{"size", 1},
                        {"sort", {{"end_offset", "desc"}}},
                        {"query", {{"term", {{"attempt_id", Raw(attempt)}}}}}};
    ASSIGN_OR_RETURN(const json response, Search(attempt, query));
    return response.value("/hits/hits/0/_source/end_offset"_json_pointer, int64_t{0});
  }

 private:
  static std::string BulkLines(const AgentReport& agent_report, JobId job) {
    const v1::Report& report = agent_report.report;
    const int64_t end = report.log_offset() + std::ssize(report.log());
    json document = {{"@timestamp", absl::ToUnixMillis(FromProto(report.time()))},
                     {"unix_micros", absl::ToUnixMicros(FromProto(report.time()))},
                     {"job_id", Raw(job)},
                     {"attempt_id", report.attempt_id()},
                     {"agent", agent_report.agent},
                     {"end_offset", end},
                     {"log", ToText(report.log())}};
    if (document["log"] != report.log()) document["bytes"] = absl::Base64Escape(report.log());
    // The identifier includes both offsets, so a shorter piece never replaces a longer one. The
    // routing puts all of an attempt's pieces into one shard, so that they become visible in order.
    const json action = {
        {"index",
         {{"_id", absl::StrCat(report.attempt_id(), "-", report.log_offset(), "-", end)},
          {"routing", absl::StrCat(report.attempt_id())}}}};
    return absl::StrCat(action.dump(), "\n", document.dump(), "\n");
  }

  absl::StatusOr<std::vector<Piece>> ReadPieces(AttemptId attempt, int64_t offset) override {
    const json filters = {
        {{"term", {{"attempt_id", Raw(attempt)}}}},
        {{"range", {{"end_offset", {{"gt", offset}, {"lte", offset + kWindowBytes}}}}}}};
    const json query = {{"size", kMaxPieces},
                        {"sort", {"end_offset"}},
                        {"query", {{"bool", {{"filter", filters}}}}}};
    ASSIGN_OR_RETURN(json response, Search(attempt, query));
    std::vector<Piece> pieces;
    for (json& hit : response["hits"]["hits"]) {
      const json& source = hit["_source"];
      Piece& piece = pieces.emplace_back(Piece{source.value("end_offset", int64_t{0}),
                                               source.value("unix_micros", int64_t{0}),
                                               source.value("log", "")});
      if (source.contains("bytes")) absl::Base64Unescape(source.value("bytes", ""), &piece.data);
    }
    return pieces;
  }

  absl::StatusOr<json> Search(AttemptId attempt, const json& query) {
    RETURN_IF_ERROR(Post("/_refresh", "").status());
    return Post(absl::StrCat("/_search?allow_partial_search_results=false&routing=", Raw(attempt)),
                query.dump());
  }

  absl::StatusOr<json> Post(const std::string& path, const std::string& body) {
    HttpCall call = base_call_;
    call.headers = {"Content-Type: application/json"};
    if (!has_index_) {
      call.method = "PUT";
      call.body = kMappings;
      const absl::Status created = FetchBody(call).status();
      has_index_ = created.ok() || MessageOf(created).find("resource_already_exists_exception") !=
                                       std::string::npos;
      if (!has_index_) return absl::UnavailableError("Elasticsearch: " + MessageOf(created));
    }
    call.method = "POST";
    call.url += path;
    call.body = body;
    const absl::StatusOr<std::string> text = FetchBody(call);
    if (absl::IsNotFound(text.status())) has_index_ = false;
    if (!text.ok()) return absl::UnavailableError("Elasticsearch: " + MessageOf(text.status()));
    json response = json::parse(*text, nullptr, false);
    if (!response.is_object())
      return absl::UnavailableError("Elasticsearch: its answer is not JSON");
    return response;
  }

  Database& database_;
  HttpCall base_call_;
  std::atomic<bool> has_index_ = false;
};

}  // namespace

std::unique_ptr<LogStore> MakeElasticLogs(Database& database, const json& settings,
                                          const std::string& cluster_id) {
  return std::make_unique<ElasticLogs>(database, settings, cluster_id);
}

}  // namespace drover::store
