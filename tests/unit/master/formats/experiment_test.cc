#include <google/protobuf/text_format.h>

#include <string>
#include <vector>

#include "common/base/status.h"
#include "master/formats/container.h"
#include "master/formats/documents.h"
#include "master/formats/specs/job_spec.h"
#include "master/formats/storage.h"
#include "tests/support/catch.h"

namespace drover::formats {
namespace {

struct ParsedFile {
  // The file gets an entrypoint and a searcher unless it has its own.
  explicit ParsedFile(const std::string& text) {
    Diagnostics diagnostics;
    for (Document& document :
         ReadDocuments(text + "\n<<: {entrypoint: train, searcher: {name: single, metric: m}}",
                       "e.yaml", diagnostics))
      drafts.push_back(std::get<ExperimentDraft>(document.content));
    errors = MessageOf(diagnostics.status());
    for (const std::string& warning : diagnostics.warnings()) warnings += warning + "\n";
  }
  const v1::JobSpec& trial() const { return drafts.at(0).spec.trial(); }
  const v1::Container& container() const { return trial().roles(0).container(); }

  std::vector<ExperimentDraft> drafts;
  std::string errors;
  std::string warnings;
};

TEST_CASE("an experiment becomes a job spec", "[master/formats]") {
  const ParsedFile parsed(R"(
name: n
labels: [a, b]
entrypoint: python train.py
max_restarts: 2
preemption_timeout: 7
data: {path: /d}
resources: {slots_per_trial: 4, priority: 5, weight: 2, resource_pool: p, shm_size: 1 gb, devices: ["/dev/a:/dev/b"]}
environment: {image: {gpu: g, cpu: c}, environment_variables: [A=1=2], force_pull_image: true}
bind_mounts: [{host_path: /h, container_path: data, read_only: yes}])");
  REQUIRE(parsed.errors.empty());
  CHECK_THAT(
      parsed.trial().ShortDebugString(),
      ContainsSubstring(
          R"(name: "n" labels: "a" labels: "b" pool: "p" priority: 5 weight: 2 preemptible: true)") &&
          ContainsSubstring(R"(command: "sh" command: "-c" command: "python train.py")") &&
          ContainsSubstring(R"(host_path: "/h" container_path: "data" read_only: true)") &&
          ContainsSubstring(
              R"(container_path: "/dev/b" mode: "mrw" } shm_bytes: 1073741824 force_pull: true)") &&
          ContainsSubstring("slots: 4") &&
          ContainsSubstring("max_restarts: 2 grace_period { seconds: 7 }"));
  CHECK(parsed.container().variants().at("cuda").image() == "g");
  CHECK(parsed.container().environment().at("A") == "1=2");
  CHECK(parsed.container().environment().at("DROVER_DATA") == R"({"path":"/d"})");
}

TEST_CASE("what Determined's schema forbids is refused", "[master/formats]") {
  const auto [text, error] = GENERATE(table<std::string, std::string>({
      {"entrypoint: null", "entrypoint: is required"},
      {"searcher: {name: random, metric: m}", "searcher.max_trials: is required"},
      {"searcher: {name: single, metric: m, max_trials: 2}", "searcher.max_trials: unknown key"},
      {"searcher: {name: adaptive_asha, metric: m, max_trials: 2}",
       "searcher.max_time: is required"},
      {"searcher: {name: adaptive_asha, metric: m, max_trials: 2, max_length: 4, divisor: 1}",
       "must be above 1"},
      {"searcher: {name: sync_halving, metric: m}", "was removed"},
      {"searcher: {name: grid, metric: m}\nhyperparameters: {a: {b: {type: int, minval: 1, maxval: "
       "2}}}",
       "hyperparameters.a.b.count: is required in a grid"},
      {"hyperparameters: {a: {type: double, minval: 2, maxval: 2}}", "must be less than maxval"},
      {"hyperparameters: {a: {type: int, minval: 0.5, maxval: 2}}", "must be a whole number"},
      {"hyperparameters: {a: {type: float}}",
       "must be one of const, int, double, log, categorical"},
      {"hyperparameters: {a: {type: categorical, vals: []}}", "must not be empty"},
      {"hyperparameters: {a: " + std::string(130'000, 'x') + "}", "limit of 120 KiB"},
      {"resources: {priority: 100}", "must be at most 99"},
      {"resources: {slots_per_trial: 4, max_slots: 2}", "no trial could start"},
      {"bind_mounts: [{host_path: relative, container_path: /c}]",
       "bind_mounts[0].host_path: must be an absolute"},
      {"bind_mounts: [{host_path: /h, container_path: ../up}]", "within the working directory"},
      {"checkpoint_storage: {type: shared_fs, host_path: /a, storage_path: ../b}",
       "must be within host_path"},
      {"min_validation_period: {batches: 1, epochs: 1}", "exactly one of"},
      {"environment: {pod_spec: {name: mine}}", "is not configurable"},
      {"kind: TFJob", "apiVersion: for a TFJob"},
  }));
  CHECK_THAT(ParsedFile(text).errors, ContainsSubstring(error) && ContainsSubstring("e.yaml:"));
}

TEST_CASE("a key that has no effect draws a warning that names it, unless it is at its default",
          "[master/formats]") {
  for (const std::string text :
       {"debug: true", "scheduling_unit: 5", "optimizations: {aggregation_frequency: 2}",
        "min_checkpoint_period: {epochs: 1}", "slurm: {gpu_type: a}"}) {
    const ParsedFile parsed(text);
    CHECK(parsed.errors.empty());
    CHECK_THAT(parsed.warnings,
               ContainsSubstring("e.yaml:1:1: warning: " + text.substr(0, text.find(':'))));
  }
  CHECK(ParsedFile("debug: false\nmin_validation_period: {batches: 0}\nprofiling: {}")
            .warnings.empty());
}

TEST_CASE("an older search's max_length is its max_time", "[master/formats]") {
  const ParsedFile parsed(
      "searcher: {name: adaptive_asha, metric: m, max_trials: 4, max_length: {epochs: 32}}");
  CHECK(parsed.drafts.at(0).spec.searcher().max_time() == 32);
  CHECK(parsed.drafts.at(0).spec.searcher().time_metric() == "epochs");
  CHECK_THAT(parsed.warnings, ContainsSubstring("searcher.max_length: deprecated"));
}

TEST_CASE("an experiment's storage adjusts the master's", "[master/formats]") {
  const Json master = {{"type", "shared_fs"},
                       {"host_path", "/shared"},
                       {"storage_path", "all"},
                       {"save_trial_best", 3}};
  const auto locate = [&](const std::string& text) {
    const ParsedFile parsed(text);
    const auto found =
        LocateStorage(MergeStorage(master, parsed.drafts.at(0).storage), parsed.container());
    return found.ok() ? found->host_path() : MessageOf(found.status());
  };
  CHECK(locate("") == "/shared/all");
  CHECK(locate("checkpoint_storage: {storage_path: mine/}") == "/shared/mine");
  CHECK_THAT(locate("checkpoint_storage: {storage_path: ../etc}"),
             ContainsSubstring("must be within"));
  CHECK_THAT(locate("checkpoint_storage: {type: s3, bucket: b, access_key: a}"),
             ContainsSubstring("go together"));
  const std::string directory = "checkpoint_storage: {type: directory, container_path: /data/c}\n";
  CHECK(locate(directory) == "/data/c");
  CHECK(locate(directory + "bind_mounts: [{host_path: /mnt/x, container_path: /data}]") ==
        "/mnt/x/c");
  CHECK_THAT(locate(directory + "environment: {image: i}"),
             ContainsSubstring("no writable bind mount"));
  CHECK(RetentionOf(MergeStorage(master, {{"type", "directory"}})).trial_best() == 3);
}

TEST_CASE("a job's own settings win over inherited ones, for every kind of slot",
          "[master/formats]") {
  const ParsedFile defaults(
      "environment: {image: {cuda: theirs}, environment_variables: {cuda: [A=theirs, B=theirs]}}");
  v1::Container own =
      ParsedFile("environment: {image: mine, environment_variables: [A=mine]}").container();
  InheritEnvironment(defaults.container(), own);
  const auto& variant = own.variants().at("cuda");
  CHECK(variant.image().empty());
  CHECK(variant.environment().size() == 1);
  CHECK(variant.environment().at("B") == "theirs");
}

TEST_CASE("a spec from the API is checked for all that the core relies on", "[master/formats]") {
  const auto [text, error] = GENERATE(table<std::string, std::string>({
      {"", "there must be 1 to 1000"},
      {"roles { replicas: 10001 }", "at most 10000 tasks"},
      {"roles { replicas: 2 min_replicas: 3 }", "min_replicas"},
      {"roles { replicas: 2 may_span: true }", "may_span"},
      {"roles {} roles {}", "two are named"},
      {R"(roles { name: "a" start_after { role: "b" } } roles { name: "b" start_after { role: "a" } })",
       "in a circle"},
      {"roles { resources { slots: -1 } }", "slots: must be"},
      {R"(roles { container { image: "a/../../containers/x" } })", "is not an image's name"},
      {R"(name: "a\0b" roles {})", "name: must be text"},
      {"weight: nan roles {}", "weight: must be above 0"},
      {"policies { event: EVENT_EVICTED action: ACTION_RESTART_TASK } roles {}",
       "concerns the whole job"},
  }));
  v1::JobSpec spec;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &spec));
  CHECK_THAT(MessageOf(NormalizeJobSpec(spec)), ContainsSubstring(error));
}

}  // namespace
}  // namespace drover::formats
