// drover-bench BENCHMARK COUNT prints one benchmark's results as JSON. run.sh calls it.

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <cstdlib>
#include <iostream>
#include <string>

#include "bench/measures.h"
#include "cli/client/client_file.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/os/process.h"

namespace drover::bench {
namespace {

constexpr char kUsage[] =
    "usage: drover-bench "
    "placements-POLICY|events|goodput[-off]|[dependent-]submissions|[shared-|lasting-]fleet|"
    "history COUNT, "
    "or search";

Results RunBenchmark(const std::string& name, const std::string& argument) {
  if (name == "search") return ServeSearches();
  int count = 0;
  if (!absl::SimpleAtoi(argument, &count) || count <= 0) return Invalid(kUsage);
  if (absl::string_view fitting = name; absl::ConsumePrefix(&fitting, "placements-"))
    return MeasurePlacements(std::string(fitting), count);
  if (name == "events") return MeasureEvents(count);
  if (name == "goodput" || name == "goodput-off") return MeasureGoodput(count, name == "goodput");
  ASSIGN_OR_RETURN(const cli::ClientFile file, cli::ReadClientFile(Variable("DROVER_CONFIG")));
  const MasterEndpoint master = {
      {.addresses = absl::StrSplit(file.master, ','), .tls = file.tls, .authority = file.authority},
      file.token,
      Variable("DROVER_AGENT_TOKEN")};
  if (name == "submissions" || name == "dependent-submissions")
    return MeasureSubmissions(master, count, /*dependent=*/name != "submissions");
  if (name == "fleet") return MeasureFleet(master, count, count, 20 * count, absl::Seconds(10));
  if (name == "shared-fleet")
    return MeasureFleet(master, count, (count + 9) / 10, 20 * count, absl::Seconds(10));
  if (name == "lasting-fleet")
    return MeasureFleet(master, count, count, 30 * count, absl::Seconds(100));
  if (name == "history") return MeasureFleet(master, 500, 500, count, absl::ZeroDuration());
  return Invalid(kUsage);
}

}  // namespace

v1::JobSpec ShellJob(const std::string& script) {
  v1::JobSpec spec;
  v1::Role& role = *spec.add_roles();
  role.mutable_resources()->set_slots(1);
  for (const char* word : {"/bin/sh", "-c", script.c_str()})
    role.mutable_container()->add_command(word);
  return spec;
}

v1::AgentInfo GpuAgent(int number) {
  v1::AgentInfo info;
  info.set_name(absl::StrCat("node-", number));
  info.set_instance(info.name());
  info.set_pool("default");
  info.set_cpu_millis(96'000);
  info.set_memory_bytes(768 * limits::kGiB);
  info.add_runtimes("process");
  (*info.mutable_labels())["rack"] = absl::StrCat("rack-", number / 32);
  for (int index = 0; index < 8; ++index) {
    v1::Device& device = *info.add_devices();
    device.set_kind("cuda");
    device.set_index(index);
    device.set_uuid(absl::StrCat("GPU-", number, "-", index));
    device.set_model("H100");
    device.set_link_group(1);
    device.set_numa_group(1 + index / 4);
  }
  return info;
}

}  // namespace drover::bench

int main(int argc, char** argv) {
  const drover::bench::Results results =
      drover::bench::RunBenchmark(argc >= 2 ? argv[1] : "", argc == 3 ? argv[2] : "");
  if (results.ok()) std::cout << *results << '\n';
  if (!results.ok()) std::cerr << results.status() << '\n';
  // Thousands of open streams are not worth closing one by one.
  std::cout.flush();
  std::_Exit(results.ok() ? 0 : 1);
}
