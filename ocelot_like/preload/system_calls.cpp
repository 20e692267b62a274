// A system call fails on a page that is closed to the host, where an instruction would fault. So these open their
// buffers' pages while they last, and tell what they touched. The C library's streams call it directly, and are here
// too.

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "emulator/host/access_watch.h"
#include "emulator/host/fault_signals.h"
#include "ocelot_like/preload/hidden_function.h"
#include "ocelot_like/preload/next.h"

namespace {

using cudaemu::emulator::HostRange;
using cudaemu::preload::next;

enum Direction : bool { kFromMemory, kToMemory };

/// `call` gives how many units it moved.
template <class Call>
auto withBuffers(const char* name, Direction direction, std::span<const iovec> buffers, Call call, size_t unit = 1) {
  HostRange all;
  for (const iovec& buffer : buffers) all = all.with(HostRange::of(buffer.iov_base, buffer.iov_len));
  const cudaemu::emulator::OpenPages open(all);
  const auto result = call();
  size_t left = result > 0 ? static_cast<size_t>(result) * unit : 0;
  for (const iovec& buffer : buffers) {
    const size_t moved = std::min(left, buffer.iov_len);
    cudaemu::emulator::noteHostAccess(name, HostRange::of(buffer.iov_base, moved), direction == kToMemory);
    left -= moved;
  }
  return result;
}

template <class Call>
auto withBuffer(const char* name, Direction direction, const void* start, size_t size, Call call, size_t unit = 1) {
  const iovec buffer{const_cast<void*>(start), size};
  return withBuffers(name, direction, {&buffer, 1}, call, unit);
}

std::span<const iovec> buffersOf(const iovec* first, ssize_t count) {
  return {first, first == nullptr || count < 0 || count > IOV_MAX ? 0 : static_cast<size_t>(count)};
}

std::span<const iovec> buffersOf(const msghdr* message) {
  return message == nullptr ? std::span<const iovec>()
                            : buffersOf(message->msg_iov, static_cast<ssize_t>(message->msg_iovlen));
}

HostRange guardedText(const char* text) {
  return mayBeGuarded(HostRange::of(text, 1)) ? HostRange::of(text, std::strlen(text)) : HostRange{};
}

}  // namespace

// The parameters have these names: `start` and `size` for one buffer, `unit` for a stream's, `list` and `count` for
// many.
#define NEXT(name, arguments) [&] { return next<name>(#name) arguments; }
#define ONE(name, direction, parameters, arguments) \
  ssize_t name parameters { return withBuffer(#name, direction, start, size, NEXT(name, arguments)); }
#define MANY(name, direction, parameters, arguments) \
  ssize_t name parameters { return withBuffers(#name, direction, buffersOf(list, count), NEXT(name, arguments)); }
#define STREAM(name, direction, parameters, arguments) \
  size_t name parameters { return withBuffer(#name, direction, start, unit * size, NEXT(name, arguments), unit); }

#undef fread_unlocked
#undef fwrite_unlocked
#pragma GCC visibility push(default)
extern "C" {
// clang-format off
ONE(read, kToMemory, (int file, void* start, size_t size), (file, start, size))
ONE(__read_chk, kToMemory, (int file, void* start, size_t size, size_t room), (file, start, size, room))
ONE(pread, kToMemory, (int file, void* start, size_t size, off_t at), (file, start, size, at))
ONE(pread64, kToMemory, (int file, void* start, size_t size, off_t at), (file, start, size, at))
ONE(__pread_chk, kToMemory, (int file, void* start, size_t size, off_t at, size_t room), (file, start, size, at, room))
ONE(__pread64_chk, kToMemory, (int file, void* start, size_t size, off_t at, size_t room), (file, start, size, at, room))
ONE(recv, kToMemory, (int file, void* start, size_t size, int flags), (file, start, size, flags))
ONE(__recv_chk, kToMemory, (int file, void* start, size_t size, size_t room, int flags), (file, start, size, room, flags))
ONE(recvfrom, kToMemory, (int file, void* start, size_t size, int flags, sockaddr* peer, socklen_t* length),
    (file, start, size, flags, peer, length))
ONE(getrandom, kToMemory, (void* start, size_t size, unsigned flags), (start, size, flags))
ONE(write, kFromMemory, (int file, const void* start, size_t size), (file, start, size))
ONE(pwrite, kFromMemory, (int file, const void* start, size_t size, off_t at), (file, start, size, at))
ONE(pwrite64, kFromMemory, (int file, const void* start, size_t size, off_t at), (file, start, size, at))
ONE(send, kFromMemory, (int file, const void* start, size_t size, int flags), (file, start, size, flags))
ONE(sendto, kFromMemory, (int file, const void* start, size_t size, int flags, const sockaddr* peer, socklen_t length),
    (file, start, size, flags, peer, length))

MANY(readv, kToMemory, (int file, const iovec* list, int count), (file, list, count))
MANY(preadv, kToMemory, (int file, const iovec* list, int count, off_t at), (file, list, count, at))
MANY(preadv64, kToMemory, (int file, const iovec* list, int count, off_t at), (file, list, count, at))
MANY(preadv2, kToMemory, (int file, const iovec* list, int count, off_t at, int flags), (file, list, count, at, flags))
MANY(preadv64v2, kToMemory, (int file, const iovec* list, int count, off_t at, int flags), (file, list, count, at, flags))
MANY(writev, kFromMemory, (int file, const iovec* list, int count), (file, list, count))
MANY(pwritev, kFromMemory, (int file, const iovec* list, int count, off_t at), (file, list, count, at))
MANY(pwritev64, kFromMemory, (int file, const iovec* list, int count, off_t at), (file, list, count, at))
MANY(pwritev2, kFromMemory, (int file, const iovec* list, int count, off_t at, int flags), (file, list, count, at, flags))
MANY(pwritev64v2, kFromMemory, (int file, const iovec* list, int count, off_t at, int flags), (file, list, count, at, flags))

STREAM(fread, kToMemory, (void* start, size_t unit, size_t size, FILE* file), (start, unit, size, file))
STREAM(fread_unlocked, kToMemory, (void* start, size_t unit, size_t size, FILE* file), (start, unit, size, file))
STREAM(__fread_chk, kToMemory, (void* start, size_t room, size_t unit, size_t size, FILE* file), (start, room, unit, size, file))
STREAM(fwrite, kFromMemory, (const void* start, size_t unit, size_t size, FILE* file), (start, unit, size, file))
STREAM(fwrite_unlocked, kFromMemory, (const void* start, size_t unit, size_t size, FILE* file), (start, unit, size, file))
// clang-format on

int fputs(const char* text, FILE* file) {
  const cudaemu::emulator::OpenPages open(guardedText(text));
  return next<fputs>("fputs")(text, file);
}

int puts(const char* text) {
  const cudaemu::emulator::OpenPages open(guardedText(text));
  return next<puts>("puts")(text);
}

ssize_t recvmsg(int file, msghdr* message, int flags) {
  return withBuffers("recvmsg", kToMemory, buffersOf(message), NEXT(recvmsg, (file, message, flags)));
}

ssize_t sendmsg(int file, const msghdr* message, int flags) {
  return withBuffers("sendmsg", kFromMemory, buffersOf(message), NEXT(sendmsg, (file, message, flags)));
}

long syscall(long number, ...) noexcept {
  std::array<long, 6> arguments{};
  va_list list;
  va_start(list, number);
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);
  const auto call = [&] { return cudaemu::emulator::makeSystemCall(number, arguments.data()); };
  const auto onBuffer = [&](Direction direction, size_t first) {
    return withBuffer("syscall", direction, reinterpret_cast<void*>(arguments[first]),
                      static_cast<size_t>(arguments[first + 1]), call);
  };
  if (number == SYS_read || number == SYS_pread64 || number == SYS_recvfrom) return onBuffer(kToMemory, 1);
  if (number == SYS_write || number == SYS_pwrite64 || number == SYS_sendto) return onBuffer(kFromMemory, 1);
  if (number == SYS_getrandom) return onBuffer(kToMemory, 0);
  const HostRange word = HostRange::of(reinterpret_cast<void*>(arguments[0]), sizeof(int));
  const cudaemu::emulator::OpenPages open(number == SYS_futex && mayBeGuarded(word) ? word : HostRange{});
  return cudaemu::preload::repeatIfClosed(call, [](long result) { return result == -1; });
}
}
#pragma GCC visibility pop

/// A signal handler must not be the first to look these up.
[[gnu::constructor]] static void findSystemCalls() {
  next<read>("read");
  next<write>("write");
}

#undef NEXT
#undef ONE
#undef MANY
#undef STREAM
