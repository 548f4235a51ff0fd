#include "master/core/queues/quota.h"

#include <re2/re2.h>

#include <cmath>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::core {
namespace {

// Returns how many of the scheduler's units make one of the API's, for this resource.
double UnitsOf(const std::string& name) {
  return name == scheduler::kSlots || name == scheduler::kCpus ? 1000 : 1;
}

absl::Status CheckAmounts(const char* key, const v1::Amounts& amounts) {
  if (amounts.of_size() > limits::kNamedResources)
    return Invalid(key, ": may name ", limits::kNamedResources, " resources at most");
  for (const auto& [name, amount] : amounts.of()) {
    if (!IsLabelKey(name)) return Invalid(key, ": ", Quote(name), " is not the name of a resource");
    if (name == "gpu" || name == "gpus" || name == "slot" || name == "cpu") {
      return Invalid(key, ": ", name, " is called ", name == "cpu" ? "cpus" : "slots");
    }
    // The maximum keeps even the sum over a pool's queues far from overflow.
    if (std::isnan(amount) || amount < 0 ||
        amount * UnitsOf(name) > (name == scheduler::kMemory ? 0x1p52 : 1e12)) {
      return Invalid(key, ": ", amount, " is out of range for ", name);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOrder(const char* low_key, const v1::Amounts& low, const char* high_key,
                        const v1::Amounts& high) {
  for (const auto& [name, amount] : low.of()) {
    if (high.of().contains(name) && high.of().at(name) < amount) {
      return Invalid(low_key, ": its ", name, " (", amount, ") must not exceed that of ", high_key,
                     " (", high.of().at(name), ")");
    }
  }
  return absl::OkStatus();
}

}  // namespace

v1::Queue NewQueue(const std::string& pool, const std::string& name) {
  v1::Queue queue;
  queue.set_pool(pool);
  queue.set_name(name);
  queue.set_weight(1);
  queue.set_reclaimable(true);
  return queue;
}

absl::Status CheckQueue(const v1::Queue& queue) {
  static const RE2 kName(R"([A-Za-z0-9][\w.-]{0,252})");
  if (!RE2::FullMatch(queue.name(), kName))
    return Invalid("name: must be up to 253 letters, digits and _.-, unlike ", Quote(queue.name()));
  if (queue.weight() <= 0 || !std::isnormal(queue.weight()))
    return Invalid("weight: must be above 0");
  RETURN_IF_ERROR(CheckAmounts("guarantee", queue.guarantee()));
  RETURN_IF_ERROR(CheckAmounts("deserved", queue.deserved()));
  RETURN_IF_ERROR(CheckAmounts("cap", queue.cap()));
  RETURN_IF_ERROR(CheckOrder("guarantee", queue.guarantee(), "deserved", queue.deserved()));
  RETURN_IF_ERROR(CheckOrder("guarantee", queue.guarantee(), "cap", queue.cap()));
  return CheckOrder("deserved", queue.deserved(), "cap", queue.cap());
}

scheduler::Quota QuotaOf(const v1::Queue& queue) {
  return {queue.weight(), AmountsOf(queue.guarantee()), AmountsOf(queue.deserved()),
          AmountsOf(queue.cap()), queue.reclaimable()};
}

scheduler::Amounts AmountsOf(const v1::Amounts& amounts) {
  scheduler::Amounts result;
  for (const auto& [name, amount] : amounts.of())
    result[name] = std::llround(amount * UnitsOf(name));
  return result;
}

v1::Amounts AmountsOf(const scheduler::Resources& resources) {
  v1::Amounts amounts;
  const auto add = [&](const std::string& name) {
    if (resources.Of(name) != 0)
      (*amounts.mutable_of())[name] = static_cast<double>(resources.Of(name)) / UnitsOf(name);
  };
  for (const std::string_view name : {scheduler::kSlots, scheduler::kCpus, scheduler::kMemory})
    add(std::string(name));
  for (const auto& [name, amount] : resources.named) add(name);
  return amounts;
}

}  // namespace drover::core
