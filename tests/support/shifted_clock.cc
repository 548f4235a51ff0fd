// Preloaded into a program, this sets its wall clock apart from the machine's. The offset is the
// 64-bit count of seconds in the file that SHIFTED_CLOCK names, and may change at any time. As in
// the kernel, a wait until a time of the wall clock follows such a change.

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <ctime>

namespace {

using Word = long;  // NOLINT(google-runtime-int): that of syscall(2).

template <typename Function>
Function* Real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables)
const volatile int64_t* offset = nullptr;
int (*real_clock)(clockid_t, timespec*) = nullptr;
Word (*real_call)(Word, ...) = nullptr;
// NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables)

[[gnu::constructor]] void MapOffset() {
  const int file = open(getenv("SHIFTED_CLOCK"), O_RDONLY | O_CLOEXEC);
  offset = static_cast<int64_t*>(mmap(nullptr, sizeof(int64_t), PROT_READ, MAP_SHARED, file, 0));
}

int64_t Nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (real_clock == nullptr) real_clock = Real<int(clockid_t, timespec*)>("clock_gettime");
  const int result = real_clock(clock, time);
  if (offset != nullptr && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
    time->tv_sec += *offset;
  return result;
}

// The C++ name differs from the symbol, since versions of glibc declare gettimeofday in two
// different ways.
extern "C" int GetTimeOfDay(timeval* time, void* zone) asm("gettimeofday");
int GetTimeOfDay(timeval* time, void* /*zone*/) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  *time = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

extern "C" time_t time(time_t* copy) noexcept {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return copy != nullptr ? *copy = now.tv_sec : now.tv_sec;
}

// Only the memory allocator waits with this call. A deadline on the steady clock is far smaller
// than one on the wall clock, and is left alone.
extern "C" int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                      const timespec* deadline) {
  timespec real = *deadline;
  if (real.tv_sec > 1'000'000'000) real.tv_sec -= *offset;
  return Real<int(pthread_cond_t*, pthread_mutex_t*, const timespec*)>("pthread_cond_timedwait")(
      condition, mutex, &real);
}

extern "C" Word syscall(Word number, ...) noexcept {
  if (real_call == nullptr) real_call = Real<Word(Word, ...)>("syscall");
  std::array<Word, 6> arguments{};
  va_list list;
  va_start(list, number);
  for (Word& argument : arguments) argument = va_arg(list, Word);
  va_end(list);
  const auto* deadline =
      reinterpret_cast<const timespec*>(arguments[3]);  // NOLINT(performance-no-int-to-ptr)
  if (number != SYS_futex || (arguments[1] & FUTEX_CLOCK_REALTIME) == 0 || deadline == nullptr)
    return real_call(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                     arguments[5]);
  while (true) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    const int64_t left = deadline->tv_sec > now.tv_sec + 1
                             ? 1'000'000'000
                             : Nanoseconds(*deadline) - Nanoseconds(now);
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t end = Nanoseconds(now) + (left > 0 ? left : 0);
    const timespec step = {end / 1'000'000'000, end % 1'000'000'000};
    const Word result = real_call(number, arguments[0], arguments[1] & ~FUTEX_CLOCK_REALTIME,
                                  arguments[2], &step, arguments[4], arguments[5]);
    if (result == 0 || errno != ETIMEDOUT || left <= 0) return result;
  }
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
