#pragma once

#include <deque>
#include <set>

#include "analysis/ordering/operation_order.h"

namespace cudaemu::analysis {

/// The latest of some operations. Each of the others precedes one of these.
class Tips {
 public:
  /// Adds an operation, and gives whether it follows all the others.
  bool advance(const OrderedOperation& step) {
    while (!links_.empty() && links_.back().isIn(step.clock)) links_.pop_back();
    links_.push_back(step.link);
    return links_.size() == 1;
  }

 private:
  std::vector<Link> links_;
};

/// The unfinished operations that are ordered with all that have been submitted, so that all work passes through them.
class Narrows {
 public:
  void add(const OrderedOperationPtr& step) {
    while (!steps_.empty() && !steps_.back()->isIn(step->clock)) steps_.pop_back();
    if (tips_.advance(*step)) steps_.push_back(step);
    if (!step->isSettled) unsettled_.insert(step.get());
  }
  void remove(const OrderedOperationPtr& finished) {
    if (!steps_.empty() && steps_.front() == finished) steps_.pop_front();
    unsettled_.erase(finished.get());
  }
  bool isNext(const OrderedOperationPtr& step) const {
    return unsettled_.empty() && !steps_.empty() && steps_.front() == step;
  }

 private:
  Tips tips_;
  std::deque<OrderedOperationPtr> steps_;
  std::set<const OrderedOperation*> unsettled_;  ///< Their clocks do not tell all: see `OrderedOperation::isSettled`.
};

}  // namespace cudaemu::analysis
