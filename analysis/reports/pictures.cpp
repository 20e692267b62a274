#include "analysis/reports/pictures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/reports/markup.h"
#include "analysis/reports/text.h"

namespace cudaemu::analysis {
namespace {

// In the pictures' own units, which are about pixels.
constexpr double kWidth = 560;
constexpr double kMargin = 20;
constexpr double kCharacter = 7.3;
constexpr double kBand = 24;
constexpr double kRow = 50;

/// In floating point, since offsets from a stored report may be anything.
struct Span {
  double begin;
  double end;

  double size() const { return end - begin; }
  Span within(const Span& other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
};

Span spanOf(const TouchedBytes& bytes) {
  const auto offset = static_cast<double>(bytes.offset);
  return {offset, offset + static_cast<double>(std::max<uint64_t>(bytes.size, 1))};
}

std::string label(std::string_view style, double x, double y, std::string_view text,
                  double room = kWidth - 2 * kMargin) {
  const auto fitting = static_cast<size_t>(std::max(room / kCharacter, 4.0));
  return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", style, x, y,
                     escaped(text.size() <= fitting ? std::string(text) : clipped(text, fitting - 3)));
}

std::string box(std::string_view style, Span across, double y, double height) {
  if (across.size() <= 0) return {};
  return fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="3"/>)", style,
                     across.begin, y, across.size(), height);
}

std::string figure(std::string_view name, double height, std::string_view drawing, std::string_view caption) {
  return fmt::format(R"(<figure class="{0}"><svg viewBox="0 0 {1} {2}" role="img" aria-label="{4}">{3}</svg>)"
                     "<figcaption>{4}</figcaption></figure>\n",
                     name, kWidth, height, drawing, escaped(caption));
}

std::string_view styleOf(const FindingSite& site) { return site.role == "write" ? "write" : "read"; }

std::string nameOf(const Coordinates& thread) {
  return thread[1] == 0 && thread[2] == 0 ? std::to_string(thread[0]) : toText(thread);
}

/// The bytes that a picture shows: all that were touched, a little more, and the object's edge if it is near.
Span windowOver(const std::vector<const FindingSite*>& sites, const Span& object) {
  constexpr double kMostElements = 12;
  Span window = spanOf(sites[0]->touched[0]);
  const double element = window.size();
  for (const FindingSite* site : sites) {
    for (const TouchedBytes& bytes : site->touched)
      window = {std::min(window.begin, spanOf(bytes).begin), std::max(window.end, spanOf(bytes).end)};
  }
  const bool isInside = window.begin >= object.begin && window.end <= object.end;
  if (const double gap = window.begin - object.end; gap > 0 && gap <= kMostElements * element)
    window.begin = object.end;
  if (const double gap = object.begin - window.end; gap > 0 && gap <= kMostElements * element)
    window.end = object.begin;
  const double more = std::max(element, (8 * element - window.size()) / 2);
  window = {window.begin - std::ceil(more / element) * element, window.end + std::ceil(more / element) * element};
  return isInside ? window.within(object) : window;
}

}  // namespace

std::string bytesPicture(const Finding& finding) {
  std::vector<const FindingSite*> sites;
  for (const FindingSite& site : finding.sites) {
    if (!site.touched.empty()) sites.insert(sites.begin(), &site);  // A race lists its later side first.
  }
  if (!finding.memory || sites.empty()) return {};
  const Span object{0, static_cast<double>(finding.memory->size)};
  const Span window = windowOver(sites, object);
  const auto across = [&](const Span& bytes) {
    const double scale = (kWidth - 2 * kMargin) / std::max(window.size(), 1.0);
    return Span{kMargin + (bytes.begin - window.begin) * scale, kMargin + (bytes.end - window.begin) * scale};
  };
  const double top = 22;
  const double height = top + kBand + kRow * static_cast<double>(sites.size()) + 8;

  std::string drawing = box("outside", across(window), top, kBand);
  for (const Span& part : {Span{window.begin, object.begin}, Span{object.end, window.end}}) {
    if (const Span x = across(part.within(window)); x.size() > 8 * kCharacter)
      drawing += label("faint middle", (x.begin + x.end) / 2, top + 16, "outside");
  }
  if (const Span x = across(object.within(window)); x.size() > 0)
    drawing += box("object", x, top, kBand) + label("name", x.begin + 6, top + 16, finding.memory->name, x.size() - 8);

  Span guilty = spanOf(sites[0]->touched[0]);
  for (const FindingSite* site : sites) guilty = guilty.within(spanOf(site->touched[0]));
  drawing += box("guilty", across(guilty), top - 3, height - top + 2);

  // The most telling offsets are labelled first, and the others where there is room.
  std::vector<double> offsets{guilty.begin, guilty.end, object.begin, object.end, window.begin, window.end};
  double y = top + kBand;
  for (const FindingSite* site : sites) {
    drawing += label("", kMargin, y + 18, whoDidWhat(finding, *site));
    for (const TouchedBytes& bytes : site->touched) {
      const Span x = across(spanOf(bytes));
      const std::string style = fmt::format("{} {}", styleOf(*site), &bytes == site->touched.data() ? "own" : "other");
      const std::string name = bytes.thread ? nameOf(*bytes.thread) : site->role;
      drawing += box(style, x, y + kRow - kBand - 1, kBand);
      if (x.size() > static_cast<double>(name.size()) * kCharacter)
        drawing += label(style + " middle", (x.begin + x.end) / 2, y + kRow - 9, name);
      offsets.push_back(spanOf(bytes).begin);
    }
    y += kRow;
  }
  std::vector<double> taken;
  for (const double offset : offsets) {
    const std::string text = fmt::format("{:.0f}", offset);
    const double x = across({offset, offset}).begin;
    const auto isNear = [&](double other) {
      return std::abs(other - x) < static_cast<double>(text.size() + 1) * kCharacter;
    };
    if (offset < window.begin || offset > window.end || std::ranges::any_of(taken, isNear)) continue;
    taken.push_back(x);
    drawing += label("faint middle", x, top - 8, text);
  }
  return figure("bytes", height, drawing,
                fmt::format("Bytes of {}, by offset.{}", finding.memory->name,
                            sites[0]->thread   ? " Each box has the index of the thread that touched it."
                            : finding.isRace() ? " Only the place where the two first meet is drawn."
                                               : ""));
}

std::string orderPicture(const Finding& finding) {
  std::vector<const FindingSite*> sides;
  for (const FindingSite& site : finding.sites) {
    if (site.role == "read" || site.role == "write") sides.push_back(&site);
  }
  if (!finding.isRace() || sides.size() < 2) return {};
  constexpr double kEvent = 220;
  const auto side = [&](const FindingSite& site, double x, double y, double nameY) {
    const StackFrame frame = shownFrame(site);
    return fmt::format(R"(<path class="time" d="M{0} {1}H{2}m-7 -4l7 4l-7 4"/>)", kMargin, y + kBand / 2,
                       kWidth - kMargin) +
           label("", kMargin, nameY, whoDidWhat(finding, site)) +
           box(fmt::format("{} own", styleOf(site)), {x, x + kEvent}, y, kBand) +
           label(fmt::format("{} own middle", styleOf(site)), x + kEvent / 2, y + 16,
                 fmt::format("{} {}", site.role, frame.file.empty() ? frame.function : placeOf(frame)), kEvent - 8);
  };
  const std::string drawing =
      side(*sides[1], 40, 24, 15) + side(*sides[0], 300, 100, 141) +
      R"(<path class="missing" d="M256 49L302 98"/><path class="cross" d="M292 95l10 3l-2 -10"/>)"
      R"(<path class="cross" d="M271 73.5h16m-8 -8v16"/>)" +
      label("alarm", 300, 74, "this order is missing");
  return figure("order", 150, drawing,
                "Time runs to the right. Nothing makes a GPU keep the order in which the two ran here.");
}

}  // namespace cudaemu::analysis
