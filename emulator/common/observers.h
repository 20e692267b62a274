#pragma once

#include <functional>
#include <vector>

namespace cudaemu::emulator {

/// A list of tools that its owner may still change, seen only through the interface `Observer`.
template <class Observer>
class Observers {
 public:
  template <class Tool>
  Observers(const std::vector<Tool*>& tools)
      : at_([&tools](size_t n) -> Observer* { return n < tools.size() ? tools[n] : nullptr; }) {}

  template <class Visit>
  void tell(Visit visit) const {
    for (size_t n = 0; Observer* observer = at_(n); ++n) visit(*observer);
  }

 private:
  std::function<Observer*(size_t)> at_;
};

}  // namespace cudaemu::emulator
