#include "tests/support/specs.h"

#include <google/protobuf/text_format.h>

#include <stdexcept>

#include "common/status.h"
#include "master/formats/documents.h"
#include "master/formats/job_spec.h"

namespace drover::test {
namespace {

void Admit(v1::JobSpec& spec) {
  if (spec.pool().empty()) spec.set_pool("default");
  if (!spec.has_grace_period()) spec.mutable_grace_period()->set_seconds(30);
  spec.mutable_checkpoint_storage()->set_host_path("/checkpoints");
  for (v1::Role& role : *spec.mutable_roles()) role.mutable_container()->add_command("work");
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

v1::ControlRequest Order(v1::Action action) {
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
