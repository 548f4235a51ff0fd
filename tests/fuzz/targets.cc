#include "tests/fuzz/targets.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <stdexcept>

#include "agent/config/agent_config.h"
#include "agent/health/processes.h"
#include "agent/metrics/output_parser.h"
#include "agent/metrics/report_line.h"
#include "agent/runtime/users.h"
#include "agent/storage/glob.h"
#include "agent/storage/object_listing.h"
#include "cli/client/context.h"
#include "cli/commands/sweep_params.h"
#include "cli/simulator/trace.h"
#include "common/base/cron_schedule.h"
#include "common/base/duration.h"
#include "common/base/json.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/model/dependency.h"
#include "common/model/hparams.h"
#include "common/model/object_key.h"
#include "common/model/placement.h"
#include "common/model/pod.h"
#include "common/model/reference.h"
#include "common/net/route.h"
#include "common/os/archive.h"
#include "master/api/determined/run_filter.h"
#include "master/api/kubernetes/wire/patch.h"
#include "master/api/kubernetes/wire/protobuf_body.h"
#include "master/api/kubernetes/wire/selector.h"
#include "master/api/kubernetes/wire/spdy.h"
#include "master/auth/endpoint_tokens.h"
#include "master/config/master_config.h"
#include "master/config/master_schema.h"
#include "master/formats/documents.h"
#include "master/formats/specs/job_spec.h"
#include "master/searcher/methods.h"
#include "master/store/connection_url.h"
#include "master/store/metric_chunk.h"
#include "tests/support/event_records.h"

namespace drover::test {
namespace {

void Require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

// A message with a string that is not UTF-8 could be stored, and never read back.
template <typename Message>
void RequireStorable(const Message& message) {
  Require(Message().ParseFromString(message.SerializeAsString()), "a record can be read back");
}

void Use(const formats::ExperimentDraft& draft) {
  RequireStorable(draft.spec);
  const searcher::SearchPlan plan = searcher::PlanSearch(draft.spec);
  Require(plan.concurrency > 0 && !plan.brackets.empty(), "a search has trials");
  for (const searcher::Bracket& bracket : plan.brackets)
    Require(bracket.trials > 0, "a bracket has trials");
  Require(Json::parse(searcher::HparamsOf(draft.spec, 1)).is_object(), "a trial has its values");
}

template <typename Message>
void Use(const Message& message) {
  RequireStorable(message);
}

void FuzzDocuments(absl::string_view bytes) {
  Diagnostics diagnostics;
  const auto documents = formats::ReadDocuments(bytes, "file", diagnostics);
  for (const std::string& warning : diagnostics.warnings())
    Require(IsText(warning), "a warning is text");
  if (!diagnostics.status().ok()) return;
  for (const formats::Document& document : documents)
    std::visit([](const auto& content) { Use(content); }, document.content);
}

void FuzzSpec(absl::string_view bytes) {
  v1::JobSpec spec;
  if (!spec.ParseFromString(std::string(bytes)) || !formats::NormalizeJobSpec(spec).ok()) return;
  Require(formats::NormalizeJobSpec(spec).ok(), "a spec that was accepted is accepted again");
  SourcesOf(spec);
}

std::optional<Json> ReadWith(const Schema& schema, absl::string_view bytes) {
  Diagnostics diagnostics;
  const std::vector<Node> nodes = ParseYaml(bytes, "file", diagnostics);
  if (nodes.size() != 1) return std::nullopt;
  const Json settings = schema.Read(Cursor(nodes[0], diagnostics, /*lenient=*/true));
  if (!diagnostics.status().ok()) return std::nullopt;
  Json shown = settings;
  schema.Redact(shown);
  ToYaml(shown);
  return settings;
}

void FuzzSettings(absl::string_view bytes) {
  static const Schema kAgents = agent::AgentSchema();
  if (const std::optional<Json> settings = ReadWith(config::MasterSchema(), bytes))
    config::ToMasterConfig(*settings).IgnoreError();
  ReadWith(kAgents, bytes);
}

void FuzzQuantity(absl::string_view bytes) {
  const std::string text(bytes);
  if (const absl::StatusOr<int64_t> size = ParseBytes(text); size.ok())
    Require(*size >= 0 && !FormatBytes(*size).empty(), "a size is not negative");
  if (const std::optional<double> amount = ParseQuantity(text))
    Require(*amount >= 0 && *amount <= 0x1p50, "a quantity is within its range");
  if (const absl::StatusOr<Reference> reference = Reference::Parse(text); reference.ok())
    Require(Reference::Parse(reference->ToString()).value() == *reference,
            "a reference reads back");
  if (const absl::StatusOr<ObjectKey> key = ObjectKey::Parse(text); key.ok())
    Require(ObjectKey::Parse(key->ToString()).ok(), "a key reads back");
  ParseRequirement(text).IgnoreError();
  ParseTaint(text).IgnoreError();
  for (int kind = 0; v1::ConstraintKind_IsValid(kind); ++kind)
    ParseConstraint(static_cast<v1::ConstraintKind>(kind), /*preferred=*/true, text).IgnoreError();
  SplitAddresses(text, 1);
  auth::EndpointToken::Parse(text);
  Require(Expand(Verbatim(text), {{"A", "b"}}, SIZE_MAX / 2) == text, "verbatim text stays");
  Require(IsText(ToText(text)) && IsText(Quote(text)), "what is shown is text");
}

void FuzzFlags(absl::string_view bytes) {
  const std::string text(bytes);
  if (const auto params = cli::ParseParams(absl::StrSplit(text, '\n')); params.ok())
    Require(Json::parse(Json(*params).dump()) == Json(*params),
            "parameters can be written as JSON");
  if (const absl::StatusOr<Dependency> dependency = Dependency::Parse(text); dependency.ok())
    Require(Dependency::Parse(dependency->ToString()).value() == *dependency,
            "a dependency reads back");
  ParseDuration(text);
  store::OptionsOfUrl(text).IgnoreError();
}

// A path on the first line, and then an ignore file.
void FuzzIgnore(absl::string_view bytes) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(bytes, absl::MaxSplits('\n', 1));
  cli::IgnoreRules plain;
  cli::IgnoreRules from_windows;
  if (!plain.Add(parts.second, "file").ok() || absl::StrContains(parts.second, '\r')) return;
  Require(from_windows.Add(absl::StrReplaceAll(parts.second, {{"\n", "\r\n"}}), "file").ok() &&
              from_windows.Ignores(parts.first, true) == plain.Ignores(parts.first, true),
          "line endings do not matter");
}

void FuzzListing(absl::string_view bytes) {
  agent::ReadS3Listing(std::string(bytes)).IgnoreError();
  agent::ReadAzureListing(std::string(bytes)).IgnoreError();
}

void FuzzCron(absl::string_view bytes) {
  const absl::StatusOr<Schedule> schedule = Schedule::Parse(std::string(bytes), "");
  if (!schedule.ok()) return;
  // The night before Europe's clocks change, in spring and in autumn.
  for (const int64_t seconds : {1'774'738'800, 1'792'882'800}) {
    absl::Time time = absl::FromUnixSeconds(seconds);
    for (int round = 0; round < 4; ++round) {
      const absl::Time next = schedule->Next(time);
      if (next == absl::InfiniteFuture()) break;
      Require(next > time && schedule->Last(time, next) == next, "Next and Last agree");
      time = next;
    }
  }
}

void FuzzReport(absl::string_view bytes) {
  std::vector<std::string> problems;
  const std::optional<v1::ReportEntry> entry = agent::ParseReportLine(bytes, problems);
  if (!entry) return;
  RequireStorable(*entry);
  Require(entry->step() >= 0 && entry->checkpoint().find('/') == std::string::npos,
          "an entry is safe");
}

void FuzzEvents(absl::string_view bytes) {
  // As a file, and as a record with the checksums that a fuzzer cannot guess.
  for (const std::string& content : {std::string(bytes), EventRecord(bytes)}) {
    v1::CollectorState::EventFile position;
    std::vector<agent::Scalar> scalars;
    agent::ReadEvents(SourceOf(content), position, SIZE_MAX, scalars).IgnoreError();
    Require(agent::IsContinuation(SourceOf(content), position), "it stops within the file");
    for (const agent::Scalar& scalar : scalars)
      Require(scalar.step >= 0 && IsText(scalar.tag), "a scalar is safe");
  }
}

void FuzzOutput(absl::string_view bytes) {
  v1::MetricCollection collection;
  collection.set_metric("val_loss");
  for (const char* pattern : {"", R"((?P<step>\S+) is (\S+))"}) {
    collection.set_pattern(pattern);
    const agent::OutputParser parser(collection);
    v1::OutputState state;
    int64_t step = -1;
    for (const absl::string_view line : absl::StrSplit(bytes, '\n')) {
      const v1::ReportEntry entry = parser.Parse(std::string(line), /*redrawn=*/false, state);
      RequireStorable(entry);
      if (entry.validation().contains("val_loss"))
        Require(std::exchange(step, entry.step()) < entry.step(), "steps rise");
    }
  }
}

void FuzzPlaceholders(absl::string_view bytes) {
  v1::Container container;
  for (const std::string& word : {std::string("sh"), std::string("-c"), ToText(bytes)})
    container.add_command(word);
  const size_t before = PlaceholdersIn(container.command(2)).count("a");
  SubstituteHparams({{"a", "\x01;"}}, container);
  Require(
      std::ranges::count(container.command(2), '\x01') == std::ranges::count(ToText(bytes), '\x01'),
      "no shell reads a value");
  Require(container.environment().size() == before, "a value travels in a variable");
  FlagsOf(container);
}

void FuzzTrace(absl::string_view bytes) {
  Diagnostics of_nodes;
  simulator::Trace trace = {simulator::ReadNodes(bytes, "file", of_nodes)};
  if (!of_nodes.status().ok()) trace.nodes.clear();
  for (const bool timed : {false, true}) {
    Diagnostics of_jobs;
    std::vector<simulator::TraceJob> jobs = simulator::ReadJobs(bytes, "file", timed, of_jobs);
    if (of_jobs.status().ok()) trace.jobs = std::move(jobs);
  }
  simulator::MakeScheduler(trace, {});
}

// As both of an image's files.
void FuzzUsers(absl::string_view bytes) {
  const agent::UserFiles image = {std::string(bytes), std::string(bytes)};
  const agent::TaskUser user =
      agent::DescribeUser({}, 2001, 2002, /*use_node_account=*/false, image);
  Require(!user.name.empty() && IsText(user.name), "a user has a name");
  const agent::TaskUser again =
      agent::DescribeUser({}, 2001, 2002, /*use_node_account=*/false, user.files);
  Require(again.name == user.name && again.files.passwd == user.files.passwd &&
              again.files.group == user.files.group,
          "what was added is found");
}

// As both of a process's files.
void FuzzProcess(absl::string_view bytes) {
  const std::optional<agent::ProcessInfo> process = agent::ParseProcess(bytes, bytes);
  Require(
      !process || (IsText(process->name) && process->cpu_ticks >= 0 && process->moved_bytes >= 0),
      "a process has a name, and counts");
}

// A pattern on the first line, and a path on the second.
void FuzzGlob(absl::string_view bytes) {
  const std::pair<std::string, std::string> lines = absl::StrSplit(bytes, absl::MaxSplits('\n', 1));
  const agent::Glob glob(lines.first);
  if (glob.Covers(lines.second, /*is_folder=*/true))
    Require(glob.Covers(lines.second + "/.a", /*is_folder=*/false), "a folder goes as a whole");
}

// A sort order on the first line, and then a filter of Determined's API.
void FuzzRunFilter(absl::string_view bytes) try {
  const std::pair<std::string, std::string> parts = absl::StrSplit(bytes, absl::MaxSplits('\n', 1));
  Json runs = Json::parse(R"([{"columns": {"id": 2, "name": "b", "tags": ["x"], "hp.lr": 0.5}},
                              {"columns": {"id": 1, "name": "A", "tags": [], "hp.lr": "auto"}}])");
  determined::SortByColumns(parts.first, runs);
  const determined::RunFilter filter(parts.second);
  const int64_t required = filter.Required("id");
  for (const Json& run : runs) {
    if (filter.Matches(run["columns"], /*archived=*/false))
      Require(required == 0 || run["columns"]["id"] == required, "a required value is required");
  }
} catch (const determined::Failure& failure) {
  Require(!failure.status.message().empty(), "a refusal has a reason");
} catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): the API answers with a 400.
}

void FuzzSelector(absl::string_view bytes) {
  const auto selector = kubernetes_api::Selector::Parse(bytes);
  if (!selector.ok()) return;
  for (const std::string& key : selector->Keys()) {
    if (const std::string value = selector->Required(key); !value.empty())
      Require(!selector->Matches({{key, value + "x"}}), "a required value is required");
  }
}

// A document on the first line, and a patch on the second.
void FuzzPatch(absl::string_view bytes) {
  const std::pair<std::string, std::string> lines = absl::StrSplit(bytes, absl::MaxSplits('\n', 1));
  const absl::StatusOr<Json> document = ParseJson(lines.first);
  const absl::StatusOr<Json> patch = ParseJson(lines.second);
  if (!document.ok() || !patch.ok() || !document->is_object()) return;
  for (const std::string type : {"json-patch", "merge-patch", "strategic-merge-patch"}) {
    const auto patched =
        kubernetes_api::Patched(*document, "application/" + type + "+json", *patch);
    // A merge patch cannot set a null.
    if (!patched.ok() || absl::StrContains(patched->dump(), "null")) continue;
    Json again = *document;
    again.merge_patch(kubernetes_api::MergePatchBetween(*document, *patched));
    Require(again == *patched, "the difference gives the same result");
  }
}

void FuzzProtobufBody(absl::string_view bytes) {
  if (const auto json = kubernetes_api::DecodeProtobufBody(bytes); json.ok())
    Require(Json::accept(json->dump()), "a body becomes JSON");
}

// The three columns of a chunk are separated by "|". What can be read must survive being stored
// again.
void FuzzMetricChunk(absl::string_view bytes) {
  const std::vector<absl::string_view> columns = absl::StrSplit(bytes, absl::MaxSplits('|', 2));
  if (columns.size() < 3) return;
  const auto lines = store::DecodeChunk(columns[0], columns[1], columns[2]);
  if (!lines.ok()) return;
  size_t count = 0;
  for (const store::MetricChunk& chunk : store::EncodeChunks(*lines))
    count += store::DecodeLines(chunk.lines).value().size();
  Require(count == lines->size(), "lines were lost");
}

void FuzzSpdy(absl::string_view bytes) {
  const auto whole = kubernetes_api::spdy::Reader().Read(bytes);
  if (!whole.ok()) return;
  kubernetes_api::spdy::Reader reader;
  size_t frames = 0;
  for (const char& byte : bytes) frames += reader.Read({&byte, 1}).value().size();
  Require(frames == whole->size(), "it does not matter how the bytes arrive");
}

void FuzzArchive(absl::string_view bytes) { CheckArchive(bytes, ContextLimits()).IgnoreError(); }

}  // namespace

const std::map<std::string, FuzzTarget>& FuzzTargets() {
  static const std::map<std::string, FuzzTarget> kTargets = {
      {"archive", FuzzArchive},     {"cron", FuzzCron},
      {"documents", FuzzDocuments}, {"events", FuzzEvents},
      {"output", FuzzOutput},       {"placeholders", FuzzPlaceholders},
      {"process", FuzzProcess},     {"quantity", FuzzQuantity},
      {"report", FuzzReport},       {"settings", FuzzSettings},
      {"spec", FuzzSpec},           {"trace", FuzzTrace},
      {"users", FuzzUsers},         {"glob", FuzzGlob},
      {"flags", FuzzFlags},         {"ignore", FuzzIgnore},
      {"listing", FuzzListing},     {"selector", FuzzSelector},
      {"patch", FuzzPatch},         {"protobuf", FuzzProtobufBody},
      {"metrics", FuzzMetricChunk}, {"spdy", FuzzSpdy},
      {"filter", FuzzRunFilter}};
  return kTargets;
}

}  // namespace drover::test
