#include "master/backends/providers/boot.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <cstdint>
#include <map>

#include "common/model/placement.h"

namespace drover::providers {
namespace {

std::string ShellQuote(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

const char* KindOfGpu(const std::string& model) {
  static const RE2 kAmd(R"((?i)\b(AMD|Radeon|Instinct|MI\d{2,3}[AX]?)\b)");
  return RE2::PartialMatch(model, kAmd) ? "rocm" : "cuda";
}

}  // namespace

Json AgentFile(const Json& settings, const MachineSpec& shape, const std::string& spot_cloud) {
  Json file = settings.value("agent_config_file_contents", Json::object());
  file.emplace("slot_type", shape.gpus > 0 ? KindOfGpu(shape.gpu_model)
                            : settings["cpu_slots_allowed"] || file.contains("cpu_slots") ? "cpu"
                                                                                          : "none");
  if (file["slot_type"] == "cpu") file.emplace("cpu_slots", 1);
  if (settings.contains("master_cert_name"))
    file["security"]["tls"]["master_cert_name"] = settings["master_cert_name"];
  if (!spot_cloud.empty())
    file["spot_notices"] = {{"cloud", spot_cloud}, {"endpoint", settings["metadata_endpoint"]}};
  return file;
}

v1::AgentInfo ExpectedAgent(const Json& file, const MachineSpec& shape) {
  v1::AgentInfo info;
  const std::string type = file["slot_type"];
  const bool gpus = type != "cpu" && shape.gpus > 0;
  const int slots = type == "none" ? 0
                    : gpus         ? shape.gpus
                                   : file.value("cpu_slots", static_cast<int>(shape.cpus));
  for (int slot = 0; slot < slots; ++slot) {
    v1::Device& device = *info.add_devices();
    device.set_kind(!gpus            ? "cpu"
                    : type == "auto" ? KindOfGpu(shape.gpu_model)
                    : type == "rocm" ? "rocm"
                                     : "cuda");
    device.set_model(gpus ? shape.gpu_model : "");
  }
  info.set_cpu_millis(1000 * shape.cpus);
  info.set_memory_bytes(shape.memory_bytes);
  const Json flat = file.flatten();
  if (flat.value("/docker/enabled", Json()) != false) {
    info.add_runtimes("docker");
    info.add_runtimes("pods");
  }
  if (flat.value("/process/enabled", Json()) == true) info.add_runtimes("process");
  const std::map<std::string, std::string> labels = file.value("labels", Json::object());
  const std::map<std::string, int64_t> resources = file.value("resources", Json::object());
  info.mutable_labels()->insert(labels.begin(), labels.end());
  info.mutable_labels()->insert(
      {{"kubernetes.io/os", "linux"}, {"kubernetes.io/arch", shape.architecture}});
  info.mutable_resources()->insert(resources.begin(), resources.end());
  for (const Json& taint : file.value("taints", Json::array()))
    *info.add_taints() = ParseTaint(taint).value();
  return info;
}

std::string BootScript(const Json& settings, const Json& file, const std::string& join_command) {
  // Compute Engine runs the script at every boot. On a later boot the token has been used, so a
  // failure to join must not end the script.
  return absl::StrCat("#!/bin/bash\nset -e\n", "bash -c ",
                      ShellQuote(settings.value("startup_script", "")), " </dev/null\n",
                      "file=${AGENT_FILE:-/etc/drover/agent.yaml}\n", "printf '%s\\n' ",
                      ShellQuote(file.dump(1)), " >\"$file\"\n", "for _ in {1..60}; do\n  ",
                      join_command, " --config-file \"$file\" && break\n  sleep 5\ndone\n",
                      "systemctl enable drover-agent\nsystemctl restart drover-agent\n");
}

}  // namespace drover::providers
