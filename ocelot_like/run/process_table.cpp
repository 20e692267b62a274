#include "ocelot_like/run/process_table.h"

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
#include "ocelot_like/run/cores.h"
#include "ocelot_like/run/environment.h"
#include "ocelot_like/run/outcome.h"
#include "ocelot_like/run/this_process.h"

namespace cudaemu::run {
namespace {

using Clock = std::chrono::steady_clock;

constexpr unsigned kSlots = 512;

}  // namespace

struct Label {
  void set(std::string_view text) { letters[text.copy(letters.data(), letters.size() - 1)] = 0; }
  std::string get() const { return {letters.begin(), std::ranges::find(letters, 0)}; }

  std::array<char, 160> letters;
};

struct Slot {
  bool isBusy() const { return Clock::now().time_since_epoch().count() < busyUntil; }
  /// Whether something is lost if its process ends now.
  bool wouldLoseWork() const {
    return reportState == ProcessTable::ReportState::Failing ||
           (reportState == ProcessTable::ReportState::Working && openLaunches != 0);
  }

  std::atomic<Clock::rep> busyUntil;  ///< It lapses, so a process that dies soon stops counting.
  std::atomic<int> openLaunches;
  std::atomic<ProcessTable::ReportState> reportState;
  std::atomic<ProcessTable::Request> request;
  size_t run;  ///< The hash of its run folder.
  Label process;
  Label activity;  ///< Only ever shown, so a torn one does no harm.
};

namespace {

flock lockOn(unsigned slot) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1, .l_pid = 0};
}

size_t hashOf(const char* folder) { return folder == nullptr ? 0 : std::hash<std::string_view>()(folder); }

ino_t inodeOf(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

struct ProcessTable::Page {
  std::span<const Slot> usedSlots() const { return {slots.data(), std::min(used.load(), kSlots)}; }

  unsigned cores;
  std::atomic<unsigned> used;
  std::atomic<uint64_t> launches;
  std::atomic<bool> hasProgressLine;
  std::atomic<bool> isClosed;
  std::array<Slot, kSlots> slots;
};

ProcessTable::ProcessTable(int descriptor, Page* page)
    : descriptor_(descriptor), page_(page), inode_(inodeOf(descriptor)) {}

ProcessTable::~ProcessTable() {
  if (slot_ == 0 && innerRun_ == 0) page_->isClosed = true;
  munmap(page_, sizeof(Page));
  close(descriptor_);
}

std::unique_ptr<ProcessTable> ProcessTable::map(int descriptor) {
  void* page = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (page != MAP_FAILED) return std::unique_ptr<ProcessTable>(new ProcessTable(descriptor, static_cast<Page*>(page)));
  if (descriptor >= 0) close(descriptor);
  return nullptr;
}

std::unique_ptr<ProcessTable> ProcessTable::create(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  const int error = descriptor < 0 ? errno : posix_fallocate(descriptor, 0, sizeof(Page));
  std::unique_ptr<ProcessTable> table = error == 0 ? map(descriptor) : nullptr;
  if (!table) throw config::Error(fmt::format("cannot make {}: {}", path, std::strerror(error == 0 ? errno : error)));
  table->page_->cores = usableCores();
  table->page_->isClosed = !table->takeSlot(0);  // On a file system with no locks, none must think it was killed.
  return table;
}

std::unique_ptr<ProcessTable> ProcessTable::visit(const std::string& runFolder) {
  const char* path = runVariable(kProcessTableVariable);
  std::unique_ptr<ProcessTable> table = path == nullptr ? nullptr : map(open(path, O_RDWR | O_CLOEXEC));
  if (!table) throw config::Error("cannot reach the launcher that this one runs under");
  table->innerRun_ = hashOf(runFolder.c_str());
  return table;
}

std::unique_ptr<ProcessTable> ProcessTable::join() {
  const char* path = runVariable(kProcessTableVariable);
  std::unique_ptr<ProcessTable> table = path == nullptr ? nullptr : map(open(path, O_RDWR | O_CLOEXEC));
  for (unsigned slot = 1; table && slot < kSlots; ++slot) {
    if (table->takeSlot(slot)) return table;
  }
  return nullptr;
}

ProcessTable* ProcessTable::own() noexcept try {
  static ProcessTable* const only = join().release();  // It is needed until the last exit handler.
  return only;
} catch (const std::exception&) {
  return nullptr;
}

void ProcessTable::declare(ReportState reportState) noexcept {
  if (ProcessTable* table = own()) table->page_->slots[table->slot_].reportState = reportState;
}

bool ProcessTable::takeSlot(unsigned slot) {
  slot_ = slot;
  flock lock = lockOn(slot);
  if (fcntl(descriptor_, F_SETLK, &lock) != 0) return false;
  Slot& taken = page_->slots[slot];
  if (taken.wouldLoseWork()) {  // It is kept for the launcher to read.
    lock.l_type = F_UNLCK;
    fcntl(descriptor_, F_SETLK, &lock);
    return false;
  }
  taken.run = hashOf(runVariable(kRunFolderVariable));
  taken.openLaunches = 0;
  taken.request = Request::None;
  taken.reportState = ReportState::Working;
  taken.process.set(analysis::toText(thisProcess()));
  for (unsigned used = page_->used; used <= slot && !page_->used.compare_exchange_weak(used, slot + 1);) continue;
  return true;
}

bool ProcessTable::concernsThisRun(unsigned slot) const {
  return innerRun_ == 0 || page_->slots[slot].run == innerRun_;
}

pid_t ProcessTable::holderOf(unsigned slot) const {
  flock lock = lockOn(slot);
  return fcntl(descriptor_, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK ? -1 : lock.l_pid;
}

void ProcessTable::publish(uint64_t moreLaunches, bool isBusy, std::string_view activity) {
  Slot& slot = page_->slots[slot_];
  page_->launches += moreLaunches;
  slot.busyUntil = isBusy ? (Clock::now() + 4 * kPollInterval).time_since_epoch().count() : 0;
  slot.activity.set(activity);
}

void ProcessTable::countOpenLaunches(int change) { page_->slots[slot_].openLaunches += change; }

unsigned ProcessTable::shareOfCores() const {
  const auto isBusyOther = [&](const Slot& slot) { return &slot != &page_->slots[slot_] && slot.isBusy(); };
  const auto busy = 1 + static_cast<unsigned>(std::ranges::count_if(page_->usedSlots(), isBusyOther));
  return std::max(1U, (page_->cores + busy / 2) / busy);
}

bool ProcessTable::hasProgressLine() const { return page_->hasProgressLine; }
void ProcessTable::noteProgressLine() { page_->hasProgressLine = true; }

// The program may have closed our descriptor, and opened another file in its place.
bool ProcessTable::isAbandoned() const { return holderOf(0) < 0 && !page_->isClosed && inodeOf(descriptor_) == inode_; }

ProcessTable::Request ProcessTable::request() const { return page_->slots[slot_].request; }

void ProcessTable::ask(Request request) const {
  for (unsigned slot = 1; slot < page_->usedSlots().size(); ++slot) {
    if (concernsThisRun(slot)) page_->slots[slot].request = request;
  }
}

Progress ProcessTable::progress() const {
  Progress progress{.launches = page_->launches, .processes = 0};
  for (const Slot& slot : page_->usedSlots()) {
    if (!slot.isBusy()) continue;
    ++progress.processes;
    if (progress.activity.empty()) progress.activity = slot.activity.get();
  }
  return progress;
}

std::vector<pid_t> ProcessTable::members() const {
  std::vector<pid_t> alive;
  for (unsigned slot = 1; slot < page_->usedSlots().size(); ++slot) {
    if (const pid_t holder = holderOf(slot); holder > 0 && concernsThisRun(slot)) alive.push_back(holder);
  }
  return alive;
}

std::vector<std::string> ProcessTable::losses() const {
  std::vector<std::string> reasons;
  for (unsigned n = 1; n < page_->usedSlots().size(); ++n) {
    if (!concernsThisRun(n)) continue;
    const Slot& slot = page_->slots[n];
    if (slot.reportState == ReportState::Failing) {
      reasons.push_back(fmt::format("{}: cudaemu could not start, or save its report, in {}; its stderr says why",
                                    analysis::kUnfinished, slot.process.get()));
    } else if (holderOf(n) < 0 && slot.wouldLoseWork()) {
      reasons.push_back(
          fmt::format("{} ended in the middle of a launch, the rest of which was not run; see why it "
                      "ended, or let it synchronise first",
                      slot.process.get()));
    }
  }
  return reasons;
}

}  // namespace cudaemu::run
