// A TrainJob whose command is `tune run`: the recipe and configuration for its size.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

bool IsSetByRuntime(const std::string& argument) {
  return RE2::FullMatch(
      argument,
      R"((output_dir|tokenizer\.path|tokenizer\.merges_file|checkpointer\.checkpoint_dir)(=.*)?)");
}

// Returns the model that the runtime's name stands for: "llama3_2/1B" for "torchtune-llama3.2-1b".
std::string ModelOf(const Draft& draft) {
  std::string family;
  std::string size;
  RE2::FullMatch(draft.trainer["runtime"].get<std::string>(), ".*/[^-/]+-([^-]+)-([^-]+)", &family,
                 &size);
  return absl::StrReplaceAll(family, {{".", "_"}}) + "/" + absl::AsciiStrToUpper(size);
}

// "full", "lora" or "qlora".
std::string MethodOf(const Draft& draft) {
  const auto has = [&](const char* pattern) {
    return std::ranges::any_of(
        draft.trainer.value("args", std::vector<std::string>()),
        [&](const std::string& argument) { return RE2::PartialMatch(argument, pattern); });
  };
  if (has(R"(model\.quantize_base=\s*(?i:true))") && !has(R"(model\.use_dora=\s*(?i:true))"))
    return "qlora";
  return has(R"(model\.lora_attn_modules)") ? "lora" : "full";
}

bool OnOneDevice(Draft& draft) {
  return draft.trainer.value("numNodes", 1) == 1 &&
         (draft.trainer.value("numProcPerNode", 0) == 1 ||
          draft.Trainer()->container().limits().slots() == 1);
}

void ValidateTorchtune(Draft& draft, const Json& /*options*/) {
  const std::string model = ModelOf(draft);
  const std::string method = MethodOf(draft);
  const Cursor trainer = draft.at["trainer"];
  if (!RE2::FullMatch(model, R"(llama3_2/[13]B|llama3_3/70B|qwen2_5/1\.5B)"))
    draft.at["runtimeRef"]["name"].Error(
        "must be torchtune-llama3.2-1b, -llama3.2-3b, -llama3.3-70b or -qwen2.5-1.5b for tune run");
  if (draft.trainer.value("numNodes", 1) > 1 && (model != "llama3_3/70B" || method != "full"))
    trainer["numNodes"].Error("must be 1, except to tune all of llama3.3-70b");
  if (method == "qlora" &&
      (model.starts_with("qwen") || (model.starts_with("llama3_2") && !OnOneDevice(draft))))
    trainer["args"].Error("QLoRA is not supported for Qwen, and for Llama 3.2 only on one GPU");
  for (const Cursor& argument : trainer["args"].Children()) {
    if (IsSetByRuntime(argument.node().text)) argument.Error("is the runtime's to set");
  }
}

void ChooseRecipe(Draft& draft, const Json& /*options*/) {
  v1::Role& role = *draft.Trainer();
  v1::Container& container = *role.mutable_container();
  const std::string processes = draft.trainer["processes"];
  if (role.replicas() > 1 ||
      (processes == "auto" ? container.limits().slots() > 1 : processes != "1"))
    container.add_command(absl::StrCat("--rdzv_endpoint=", draft.Host(role, 0), ":", kTrainerPort));
  const std::string method = MethodOf(draft);
  const bool single = role.replicas() == 1 && (processes == "1" || container.limits().slots() == 1);
  container.add_command(absl::StrCat(method == "full" ? "full" : "lora", "_finetune_",
                                     single ? "single_device" : "distributed"));
  container.add_command("--config");
  container.add_command(absl::StrCat(ModelOf(draft), "_", method,
                                     single                ? "_single_device"
                                     : role.replicas() > 1 ? "_multinode"
                                                           : ""));
  for (const std::string word : draft.trainer["runtime_command"]) {
    if (IsSetByRuntime(word)) container.add_command(word);
  }
}

}  // namespace

Plugin TorchtunePlugin() {
  return {.name = "torchtune", .validate = ValidateTorchtune, .enforce_ml_policy = ChooseRecipe};
}

}  // namespace drover::plugins
