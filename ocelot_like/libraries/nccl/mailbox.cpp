#include "ocelot_like/libraries/nccl/mailbox.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

namespace cudaemu::nccl {
namespace {

using device::SharedFile;

struct Address : sockaddr_un {
  Address(Id id, int rank) : sockaddr_un{AF_UNIX, {}} {
    fmt::format_to(&sun_path[1], "cudaemu-nccl-{:x}-{:x}-{}", id[0], id[1], rank);
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(this); }
};

SharedFile openSocket() {
  SharedFile opened(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!opened) throw std::system_error(errno, std::generic_category(), "cannot open a socket");
  return opened;
}

/// A datagram that holds only a file descriptor.
struct Envelope : msghdr {
  Envelope() : msghdr{} {
    msg_control = control.data();
    msg_controllen = control.size();
  }
  cmsghdr* header() { return reinterpret_cast<cmsghdr*>(control.data()); }

  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
};

}  // namespace

Mailbox::Mailbox(Id id, int rank) : id_(id), socket_(openSocket()) {
  if (bind(socket_.get(), Address(id, rank).get(), sizeof(Address)) != 0) close();
}

bool Mailbox::isListening(int rank) const {
  return connect(openSocket().get(), Address(id_, rank).get(), sizeof(Address)) == 0;
}

bool Mailbox::send(int rank, const SharedFile& file) const {
  Address address(id_, rank);
  Envelope envelope;
  envelope.msg_name = address.get();
  envelope.msg_namelen = sizeof address;
  envelope.header()->cmsg_len = CMSG_LEN(sizeof(int));
  envelope.header()->cmsg_level = SOL_SOCKET;
  envelope.header()->cmsg_type = SCM_RIGHTS;
  const int descriptor = file.get();
  std::memcpy(CMSG_DATA(envelope.header()), &descriptor, sizeof descriptor);
  return sendmsg(socket_.get(), &envelope, MSG_NOSIGNAL) >= 0;
}

std::optional<SharedFile> Mailbox::receive() const {
  for (;;) {
    Envelope envelope;
    if (recvmsg(socket_.get(), &envelope, MSG_CMSG_CLOEXEC) < 0) return std::nullopt;
    if ((envelope.msg_flags & MSG_CTRUNC) != 0) throw std::runtime_error("the process has too many open files");
    if (envelope.msg_controllen == 0 || envelope.header()->cmsg_type != SCM_RIGHTS) continue;
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(envelope.header()), sizeof descriptor);
    SharedFile file(descriptor);
    if (struct stat status{}; fstat(descriptor, &status) == 0 && status.st_uid == geteuid()) return file;
  }
}

void Mailbox::awaitMail() const {
  pollfd wanted{socket_.get(), POLLIN, 0};
  const timespec moment{0, 200'000};
  ppoll(&wanted, 1, &moment, nullptr);
}

}  // namespace cudaemu::nccl
