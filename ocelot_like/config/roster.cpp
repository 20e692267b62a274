#include "ocelot_like/config/roster.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <span>

#include "analysis/findings/text.h"
#include "ocelot_like/config/cores.h"
#include "ocelot_like/config/environment.h"
#include "ocelot_like/config/outcome.h"
#include "ocelot_like/config/witness.h"

namespace cudaemu::config {
namespace {

using Clock = std::chrono::steady_clock;

constexpr unsigned kSeats = 512;

}  // namespace

struct Label {
  void set(std::string_view text) { letters[text.copy(letters.data(), letters.size() - 1)] = 0; }
  std::string get() const { return {letters.begin(), std::ranges::find(letters, 0)}; }

  std::array<char, 120> letters;
};

struct Seat {
  bool isBusy() const { return Clock::now().time_since_epoch().count() < busyUntil; }
  /// Whether something is lost if its process ends now.
  bool owes() const {
    return standing == Roster::Standing::Failing || (standing == Roster::Standing::Working && openLaunches != 0);
  }

  std::atomic<Clock::rep> busyUntil;  ///< It lapses, so a process that dies soon stops counting.
  std::atomic<int> openLaunches;
  std::atomic<Roster::Standing> standing;
  size_t run;  ///< The hash of its run folder.
  Label process;
  Label activity;  ///< Only ever shown, so a torn one does no harm.
};

namespace {

flock lockOn(unsigned seat) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = seat, .l_len = 1, .l_pid = 0};
}

size_t hashOf(const char* folder) { return folder == nullptr ? 0 : std::hash<std::string_view>()(folder); }

ino_t inodeOf(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

struct Roster::Page {
  std::span<const Seat> usedSeats() const { return {seats.data(), std::min(used.load(), kSeats)}; }

  unsigned cores;
  std::atomic<unsigned> used;
  std::atomic<uint64_t> launches;
  std::atomic<bool> hasProgressLine;
  std::atomic<bool> isClosed;
  std::array<Seat, kSeats> seats;
};

Roster::Roster(int descriptor, Page* page) : descriptor_(descriptor), page_(page), inode_(inodeOf(descriptor)) {}

Roster::~Roster() {
  if (seat_ == 0 && innerRun_ == 0) page_->isClosed = true;
  munmap(page_, sizeof(Page));
  close(descriptor_);
}

std::unique_ptr<Roster> Roster::map(int descriptor) {
  void* page = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (page != MAP_FAILED) return std::unique_ptr<Roster>(new Roster(descriptor, static_cast<Page*>(page)));
  if (descriptor >= 0) close(descriptor);
  return nullptr;
}

std::unique_ptr<Roster> Roster::create(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const int error = descriptor < 0 ? errno : posix_fallocate(descriptor, 0, sizeof(Page));
  std::unique_ptr<Roster> roster = error == 0 ? map(descriptor) : nullptr;
  if (!roster) throw Error(fmt::format("cannot make {}: {}", path, std::strerror(error == 0 ? errno : error)));
  roster->page_->cores = usableCores();
  roster->page_->isClosed = !roster->takeSeat(0);  // On a file system with no locks, none must think it was killed.
  return roster;
}

std::unique_ptr<Roster> Roster::visit(const std::string& runFolder) {
  const char* path = runVariable(kRosterVariable);
  std::unique_ptr<Roster> roster = path == nullptr ? nullptr : map(open(path, O_RDWR | O_CLOEXEC));
  if (!roster) throw Error("cannot reach the launcher that this one runs under");
  roster->innerRun_ = hashOf(runFolder.c_str());
  return roster;
}

std::unique_ptr<Roster> Roster::join() {
  const char* path = runVariable(kRosterVariable);
  std::unique_ptr<Roster> roster = path == nullptr ? nullptr : map(open(path, O_RDWR | O_CLOEXEC));
  for (unsigned seat = 1; roster && seat < kSeats; ++seat) {
    if (roster->takeSeat(seat)) return roster;
  }
  return nullptr;
}

Roster* Roster::own() noexcept try {
  static Roster* const only = join().release();  // It is needed until the last exit handler.
  return only;
} catch (const std::exception&) {
  return nullptr;
}

void Roster::declare(Standing standing) noexcept {
  if (Roster* roster = own()) roster->page_->seats[roster->seat_].standing = standing;
}

bool Roster::takeSeat(unsigned seat) {
  seat_ = seat;
  flock lock = lockOn(seat);
  if (fcntl(descriptor_, F_SETLK, &lock) != 0) return false;
  Seat& taken = page_->seats[seat];
  if (taken.owes()) {  // It is kept for the launcher to read.
    lock.l_type = F_UNLCK;
    fcntl(descriptor_, F_SETLK, &lock);
    return false;
  }
  taken.run = hashOf(runVariable(kRunFolderVariable));
  taken.openLaunches = 0;
  taken.standing = Standing::Working;
  taken.process.set(analysis::toText(thisProcess()));
  for (unsigned used = page_->used; used <= seat && !page_->used.compare_exchange_weak(used, seat + 1);) continue;
  return true;
}

bool Roster::concernsThisRun(unsigned seat) const { return innerRun_ == 0 || page_->seats[seat].run == innerRun_; }

pid_t Roster::holderOf(unsigned seat) const {
  flock lock = lockOn(seat);
  return fcntl(descriptor_, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK ? -1 : lock.l_pid;
}

void Roster::publish(uint64_t moreLaunches, bool isBusy, std::string_view activity) {
  Seat& seat = page_->seats[seat_];
  page_->launches += moreLaunches;
  seat.busyUntil = isBusy ? (Clock::now() + 4 * kPulse).time_since_epoch().count() : 0;
  seat.activity.set(activity);
}

void Roster::countOpenLaunches(int change) { page_->seats[seat_].openLaunches += change; }

unsigned Roster::shareOfCores() const {
  const auto isBusyOther = [&](const Seat& seat) { return &seat != &page_->seats[seat_] && seat.isBusy(); };
  const auto busy = 1 + static_cast<unsigned>(std::ranges::count_if(page_->usedSeats(), isBusyOther));
  return std::max(1U, (page_->cores + busy / 2) / busy);
}

bool Roster::hasProgressLine() const { return page_->hasProgressLine; }
void Roster::noteProgressLine() { page_->hasProgressLine = true; }

// The program may have closed our descriptor, and opened another file in its place.
bool Roster::isAbandoned() const { return holderOf(0) < 0 && !page_->isClosed && inodeOf(descriptor_) == inode_; }

Progress Roster::progress() const {
  Progress progress{.launches = page_->launches, .processes = 0};
  for (const Seat& seat : page_->usedSeats()) {
    if (!seat.isBusy()) continue;
    ++progress.processes;
    if (progress.activity.empty()) progress.activity = seat.activity.get();
  }
  return progress;
}

std::vector<pid_t> Roster::members() const {
  std::vector<pid_t> alive;
  for (unsigned seat = 1; seat < page_->usedSeats().size(); ++seat) {
    if (const pid_t holder = holderOf(seat); holder > 0 && concernsThisRun(seat)) alive.push_back(holder);
  }
  return alive;
}

std::vector<std::string> Roster::losses() const {
  std::vector<std::string> reasons;
  for (unsigned n = 1; n < page_->usedSeats().size(); ++n) {
    if (!concernsThisRun(n)) continue;
    const Seat& seat = page_->seats[n];
    if (seat.standing == Standing::Failing) {
      reasons.push_back(fmt::format("{}: cudaemu could not start, or save its report, in {}; its stderr says why",
                                    analysis::kUnfinished, seat.process.get()));
    } else if (holderOf(n) < 0 && seat.owes()) {
      reasons.push_back(
          fmt::format("{} ended in the middle of a launch, the rest of which was not run; see why it "
                      "ended, or let it synchronise first",
                      seat.process.get()));
    }
  }
  return reasons;
}

}  // namespace cudaemu::config
