#include "ocelot_like/process/thread_sample.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <boost/container_hash/hash.hpp>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <thread>

#include "emulator/host/linux_numbers.h"

namespace cudaemu::process {
namespace {

/// A function that calls none keeps its variables in so many words below the stack pointer.
constexpr size_t kRedZoneWords = 16;

struct Snapshot {
  std::array<uint64_t, REG_RSP + 1> registers{};
  uint64_t next = 0;  ///< The instruction.
  std::array<uint64_t, 256> stack{};
};

/// What cannot be read stays as it is.
void readOwnMemory(uint64_t address, void* to, size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0);
}

void readStack(Snapshot& snapshot, uint64_t pointer) {
  snapshot.stack = {};
  readOwnMemory(pointer - 8 * kRedZoneWords, snapshot.stack.data(), sizeof snapshot.stack);
}

// A signal handler has no other way to be asked, or to answer.
constinit Snapshot answer;
constinit std::atomic<emulator::ThreadId> asked = 0;
constinit std::atomic<bool> isAnswered = false;

void describeSelf(int /*signal*/, siginfo_t* /*info*/, void* interrupted) {
  const auto& context = *static_cast<const ucontext_t*>(interrupted);
  // Within a handler of faults, the registers are not the program's.
  if (sigismember(&context.uc_sigmask, SIGSEGV) == 1 || sigismember(&context.uc_sigmask, SIGTRAP) == 1) return;
  auto self = static_cast<emulator::ThreadId>(syscall(SYS_gettid));
  if (!asked.compare_exchange_strong(self, 0)) return;
  const int error = errno;
  std::copy_n(context.uc_mcontext.gregs, answer.registers.size(), answer.registers.begin());
  answer.next = static_cast<uint64_t>(context.uc_mcontext.gregs[REG_RIP]);
  readStack(answer, answer.registers[REG_RSP]);
  errno = error;
  isAnswered = true;
}

bool ownsSignal() {
  struct sigaction action{};
  sigaction(SIGURG, nullptr, &action);
  if (action.sa_handler != SIG_DFL) return action.sa_sigaction == describeSelf;
  action.sa_sigaction = describeSelf;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  return sigaction(SIGURG, &action, nullptr) == 0;
}

std::optional<Snapshot> interrupt(emulator::ThreadId thread) {
  constexpr int kMostLooks = 50;
  static constinit std::mutex oneAtATime;
  const std::scoped_lock lock(oneAtATime);
  if (!ownsSignal()) return std::nullopt;
  isAnswered = false;
  asked = thread;
  syscall(SYS_tgkill, getpid(), thread, SIGURG);
  for (int looks = 0; !isAnswered; ++looks) {
    if (looks == kMostLooks && asked.exchange(0) != 0) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return answer;
}

bool followsCall(uint64_t address) {
  Dl_info object{};
  if (dladdr(reinterpret_cast<void*>(address), &object) == 0) return false;  // NOLINT(performance-no-int-to-ptr)
  std::array<uint8_t, 6> code{};
  readOwnMemory(address - code.size(), code.data(), code.size());
  return code[1] == 0xe8 || (code[0] == 0xff && code[1] == 0x15);
}

emulator::HostStack stackOf(const Snapshot& snapshot) {
  emulator::HostStack stack;
  const auto add = [&](uint64_t address) {
    stack.returnAddresses[stack.depth++] = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  };
  add(snapshot.next + 1);
  for (const uint64_t word : std::span(snapshot.stack).subspan(kRedZoneWords)) {
    if (stack.depth < emulator::HostStack::kMaxFrames && followsCall(word)) add(word);
  }
  return stack;
}

// With no descriptors, poll and select only sleep.

bool awaitsEvents(int call, std::span<const uint64_t> arguments) {
  if (call == SYS_poll || call == SYS_ppoll) return arguments[1] != 0;
  return call == SYS_epoll_wait || call == SYS_epoll_pwait || call == SYS_epoll_pwait2;
}

bool awaitsInput(int call, std::span<const uint64_t> arguments) {
  if (call == SYS_select || call == SYS_pselect6) return arguments[0] != 0;
  constexpr std::array kOthers{SYS_read,   SYS_readv,   SYS_recvfrom,       SYS_recvmsg,
                               SYS_accept, SYS_accept4, SYS_mq_timedreceive};
  return awaitsEvents(call, arguments) || std::ranges::count(kOthers, call) != 0;
}

bool awaitsRelative(int call, std::span<const uint64_t> arguments) {
  if (call != SYS_read) return call == SYS_wait4 || call == SYS_waitid;
  std::error_code ignored;
  const std::string file = std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", arguments[0]), ignored);
  return arguments[0] != STDIN_FILENO && file.starts_with("pipe:");
}

}  // namespace

std::optional<ThreadSample> ThreadSample::of(emulator::ThreadId thread) {
  // proc(5): "running", or else the call's number, its six arguments, the stack pointer and the instruction.
  std::ifstream text(fmt::format("/proc/self/task/{}/syscall", thread));
  std::string call;
  std::array<uint64_t, 8> words{};
  text >> call >> std::hex;
  for (uint64_t& word : words) text >> word;

  ThreadSample sample{.isInSystemCall = !text.fail()};
  std::optional<Snapshot> snapshot;
  if (sample.isInSystemCall) {
    const int number = std::stoi(call);
    sample.waitsForThread = number == SYS_futex && words[3] == 0;
    sample.waitsForInput = awaitsInput(number, words);
    sample.waitsForEvents = awaitsEvents(number, words);
    sample.waitsForRelative = awaitsRelative(number, words);
    std::ranges::copy(words, snapshot.emplace().registers.begin());
    snapshot->next = words[7] - 1;
    readStack(*snapshot, words[6]);
  } else if (call == "running") {
    snapshot = interrupt(thread);
    // It may have woken, and be waiting for a core. `syscall` leaves the address after it in that register.
    sample.isInSystemCall = snapshot && snapshot->registers[REG_RCX] == snapshot->next;
  }
  if (!snapshot) return std::nullopt;
  boost::hash_combine(sample.state, snapshot->registers);
  boost::hash_combine(sample.state, snapshot->stack);
  sample.stack = stackOf(*snapshot);
  return sample;
}

}  // namespace cudaemu::process
