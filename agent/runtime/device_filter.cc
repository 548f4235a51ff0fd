#include "agent/runtime/device_filter.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>

#include "common/base/status.h"

namespace drover::agent {
namespace {

// Builds a program that returns 0, which denies the access, for these devices, and 1 for all
// others.
std::vector<bpf_insn> DenyProgram(const std::vector<dev_t>& devices) {
  std::vector<bpf_insn> program;
  const auto emit = [&](int code, int target, int source, int offset, int64_t value) {
    bpf_insn& instruction = program.emplace_back();
    instruction.code = code;
    instruction.dst_reg = target & 0xf;
    instruction.src_reg = source & 0xf;
    instruction.off = static_cast<int16_t>(offset);
    instruction.imm = static_cast<int32_t>(value);
  };
  const auto load = [&](int target, int field) {
    emit(BPF_LDX | BPF_MEM | BPF_W, target, BPF_REG_1, field, 0);
  };
  const auto skip_unless = [&](int subject, int64_t value, int count) {
    emit(BPF_JMP | BPF_JNE | BPF_K, subject, 0, count, value);
  };
  const auto emit_return = [&](int verdict) {
    emit(BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, verdict);
    emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
  };
  load(BPF_REG_2, offsetof(bpf_cgroup_dev_ctx, access_type));
  emit(BPF_ALU | BPF_AND | BPF_K, BPF_REG_2, 0, 0, 0xffff);  // The low half is the device's type.
  load(BPF_REG_3, offsetof(bpf_cgroup_dev_ctx, major));
  load(BPF_REG_4, offsetof(bpf_cgroup_dev_ctx, minor));
  for (const dev_t device : devices) {
    skip_unless(BPF_REG_2, BPF_DEVCG_DEV_CHAR, 4);
    skip_unless(BPF_REG_3, major(device), 3);
    skip_unless(BPF_REG_4, minor(device), 2);
    emit_return(0);
  }
  emit_return(1);
  return program;
}

}  // namespace

absl::Status DenyDevices(const fs::path& cgroup, const std::vector<dev_t>& devices) {
  const std::vector<bpf_insn> instructions = DenyProgram(devices);
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  request.insn_cnt = instructions.size();
  request.insns = reinterpret_cast<uintptr_t>(instructions.data());
  request.license = reinterpret_cast<uintptr_t>("Apache-2.0");
  const Fd program(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request)));
  if (!program.valid()) return ErrnoError("cannot load a device filter");

  ASSIGN_OR_RETURN(const Fd folder, Open(cgroup, O_RDONLY | O_DIRECTORY));
  std::memset(&request, 0, sizeof request);
  request.target_fd = folder.get();
  request.attach_bpf_fd = program.get();
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = BPF_F_ALLOW_MULTI;
  if (syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof request) != 0) {
    return ErrnoError("cannot attach a device filter");
  }
  return absl::OkStatus();
}

}  // namespace drover::agent
