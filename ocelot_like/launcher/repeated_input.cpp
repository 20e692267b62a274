#include "ocelot_like/launcher/repeated_input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

#include "emulator/host/signals_blocked.h"
#include "ocelot_like/config/configuration.h"

namespace cudaemu::launcher {
namespace {

bool isSoonReady(int descriptor, short event) {  // NOLINT(google-runtime-int)
  constexpr int kMilliseconds = 10;
  pollfd watched{descriptor, event, 0};
  return poll(&watched, 1, kMilliseconds) > 0;
}

}  // namespace

RepeatedInput::RepeatedInput() : start_(lseek(STDIN_FILENO, 0, SEEK_CUR)) {}

int RepeatedInput::open() {
  close();
  if (start_ >= 0) lseek(STDIN_FILENO, start_, SEEK_SET);
  if (start_ >= 0 || isatty(STDIN_FILENO) == 1 || fcntl(STDIN_FILENO, F_GETFD) < 0) return STDIN_FILENO;
  if (pipe2(pipe_.data(), O_CLOEXEC) != 0) throw config::Error(std::string("cannot make a pipe: ") + strerror(errno));
  stops_ = false;
  const emulator::SignalsBlocked blocked;
  feeder_ = std::thread([this] { feed(); });
  return pipe_[0];
}

void RepeatedInput::close() {
  stops_ = true;
  if (feeder_.joinable()) feeder_.join();
  if (pipe_[0] >= 0) ::close(std::exchange(pipe_[0], -1));
}

/// The input may never end, so it is read only as the program makes room for it.
void RepeatedInput::feed() {
  std::array<char, PIPE_BUF> buffer{};
  for (size_t sent = 0; !stops_;) {
    if (sent < text_.size()) {
      if (!isSoonReady(pipe_[1], POLLOUT)) continue;
      const ssize_t size = write(pipe_[1], text_.data() + sent, std::min(buffer.size(), text_.size() - sent));
      if (size < 0) break;
      sent += static_cast<size_t>(size);
    } else if (isSoonReady(STDIN_FILENO, POLLIN)) {
      const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
      if (size <= 0) break;
      text_.append(buffer.data(), static_cast<size_t>(size));
    }
  }
  ::close(pipe_[1]);
}

}  // namespace cudaemu::launcher
