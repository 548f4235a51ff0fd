#include "tests/support/specs.h"

#include <google/protobuf/text_format.h>
#include <re2/re2.h>

#include <stdexcept>

#include "common/base/status.h"
#include "master/formats/documents.h"
#include "master/formats/specs/job_spec.h"

namespace drover::test {
namespace {

void Admit(v1::JobSpec& spec) {
  if (spec.pool().empty()) spec.set_pool("default");
  if (!spec.has_grace_period()) spec.mutable_grace_period()->set_seconds(30);
  spec.mutable_checkpoint_storage()->set_host_path("/checkpoints");
  for (v1::Role& role : *spec.mutable_roles()) {
    if (!role.has_pod()) role.mutable_container()->add_command("work");
  }
  if (const absl::Status valid = formats::NormalizeJobSpec(spec); !valid.ok()) {
    throw std::invalid_argument(MessageOf(valid));
  }
}

}  // namespace

v1::JobSpec Job(const std::string& text) {
  v1::JobSpec spec;
  if (!google::protobuf::TextFormat::ParseFromString(text, &spec))
    throw std::invalid_argument(text);
  Admit(spec);
  return spec;
}

v1::ExperimentSpec Experiment(const std::string& yaml) {
  Diagnostics diagnostics;
  std::vector<formats::Document> documents =
      formats::ReadDocuments("entrypoint: train\n" + yaml, "test", diagnostics);
  if (!diagnostics.status().ok()) throw std::invalid_argument(MessageOf(diagnostics.status()));
  v1::ExperimentSpec& spec = std::get<formats::ExperimentDraft>(documents.at(0).content).spec;
  Admit(*spec.mutable_trial());
  return spec;
}

std::string Manifest(const std::string& kind, const std::string& name, const std::string& spec) {
  const char* version = kind == "Job" || kind == "CronJob"        ? "batch.volcano.sh/v1alpha1"
                        : kind == "Cron"                          ? "apps.kubedl.io/v1alpha1"
                        : kind == "Queue"                         ? "scheduling.volcano.sh/v1beta1"
                        : kind == "MPIJob"                        ? "kubeflow.org/v2beta1"
                        : kind.find("Train") != std::string::npos ? "trainer.kubeflow.org/v1alpha1"
                                                                  : "kubeflow.org/v1";
  std::string text = absl::StrCat("---\napiVersion: ", version, "\nkind: ", kind,
                                  "\nmetadata: {name: ", name, "}\nspec: {", spec, "}\n");
  RE2::GlobalReplace(&text, "<([a-z-]+) ?([^>]*)>",
                     R"(template: {spec: {containers: [{name: \1, image: i, )"
                     R"(resources: {limits: {nvidia.com/gpu: 1}}}], \2}})");
  return text;
}

std::vector<core::Submission::Item> Items(const std::string& manifests) {
  Diagnostics diagnostics;
  std::vector<core::Submission::Item> items;
  for (formats::Document& document : formats::ReadDocuments(manifests, "test", diagnostics)) {
    if (const auto* job = std::get_if<v1::JobSpec>(&document.content)) {
      items.emplace_back(core::Submission::Jobs{*job});
    } else if (auto* queue = std::get_if<v1::SetQueueRequest>(&document.content)) {
      queue->set_pool("default");
      items.emplace_back(*queue);
    } else {
      items.emplace_back(std::get<v1::Object>(document.content));
    }
    if (v1::JobSpec* spec = core::Submission::SpecOf(items.back())) Admit(*spec);
  }
  if (!diagnostics.status().ok()) throw std::invalid_argument(MessageOf(diagnostics.status()));
  return items;
}

v1::ControlRequest ControlRequestOf(v1::Action action) {
  v1::ControlRequest request;
  request.set_action(action);
  return request;
}

v1::AgentInfo Agent(const std::string& name, int slots) {
  v1::AgentInfo info;
  info.set_name(name);
  info.set_pool("default");
  info.add_runtimes("pods");
  info.set_address(name + ".example");
  info.set_instance(name);
  info.set_cpu_millis(8000);
  info.set_memory_bytes(int64_t{8} << 30);
  info.add_runtimes("process");
  for (int slot = 0; slot < slots; ++slot) {
    v1::Device& device = *info.add_devices();
    device.set_kind("cpu");
    device.set_uuid(absl::StrCat("cpu-", slot));
  }
  return info;
}

v1::Exit Exit(v1::ExitReason reason, int code) {
  v1::Exit exit;
  exit.set_reason(reason);
  exit.set_code(code);
  exit.set_message(absl::StrCat("exit ", code));
  return exit;
}

}  // namespace drover::test
