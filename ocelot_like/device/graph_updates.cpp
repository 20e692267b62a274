#include "ocelot_like/device/graph_updates.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ocelot_like/device/kernels.h"
#include "ocelot_like/device/launch_attributes.h"

namespace cudaemu::device {
namespace {

bool isOneRow(const CopyWork& copy) {
  return copy.asked.srcArray == nullptr && copy.asked.dstArray == nullptr && copy.box.rows() == 1;
}

auto extentsOf(const CopyWork& copy) {
  return std::tie(copy.box.width, copy.box.height, copy.box.depth, copy.to.bytes, copy.to.rowPitch, copy.to.slicePitch,
                  copy.from.bytes, copy.from.rowPitch, copy.from.slicePitch);
}

/// The nodes on which none depends, in the order of their making.
std::vector<Node*> exitsOf(const Graph& graph) {
  std::unordered_set<const Node*> followed;
  for (const auto& node : graph.nodes) {
    for (const Edge& edge : node->dependencies) followed.insert(edge.from);
  }
  std::vector<Node*> exits;
  for (const auto& node : graph.nodes) {
    if (!followed.contains(node.get())) exits.push_back(node.get());
  }
  return exits;
}

/// Exits pair in the order of their making, and all other nodes by the order of the edges that lead back to them.
class Pairing {
 public:
  using Outcome = cudaGraphExecUpdateResultInfo;

  explicit Pairing(bool usesPriorities) : usesPriorities_(usesPriorities) {}

  Outcome pairGraphs(const Graph& old, const Graph& fresh) {
    const std::vector<Node*> oldExits = exitsOf(old);
    const std::vector<Node*> freshExits = exitsOf(fresh);
    if (old.nodes.size() != fresh.nodes.size() || freshExits.size() < oldExits.size())
      return refusal(cudaGraphExecUpdateErrorTopologyChanged);
    if (freshExits.size() > oldExits.size()) return refusal(cudaGraphExecUpdateErrorTopologyChanged, freshExits.back());
    std::vector<Node*> reached;
    for (size_t n = 0; n < oldExits.size(); ++n) pair(*oldExits[n], *freshExits[n], reached);
    for (size_t n = 0; n < reached.size(); ++n) {
      if (const Outcome outcome = visit(*reached[n], reached); outcome.result != cudaGraphExecUpdateSuccess)
        return outcome;
    }
    return reached.size() == fresh.nodes.size() ? Outcome{} : refusal(cudaGraphExecUpdateErrorTopologyChanged);
  }

  void passOnIdentities() const {
    for (const auto& [fresh, old] : twins_) {
      fresh->original = old->original;
      fresh->isEnabled = old->isEnabled;
    }
  }

 private:
  static Outcome refusal(cudaGraphExecUpdateResult result, const Node* node = nullptr, const Node* from = nullptr) {
    const auto handleOf = [](const Node* copy) {
      return copy == nullptr ? nullptr : static_cast<cudaGraphNode_t>(const_cast<void*>(copy->original));
    };
    return {result, handleOf(node), handleOf(from)};
  }

  /// False if either has another twin.
  bool pair(Node& old, Node& fresh, std::vector<Node*>& reached) {
    const auto [twin, isNew] = twins_.try_emplace(&fresh, &old);
    if (!isNew) return twin->second == &old;
    reached.push_back(&fresh);
    return taken_.insert(&old).second;
  }

  Outcome visit(Node& fresh, std::vector<Node*>& reached) {
    Node& old = *twins_.at(&fresh);
    if (old.dependencies.size() != fresh.dependencies.size())
      return refusal(cudaGraphExecUpdateErrorTopologyChanged, &fresh);
    for (size_t n = 0; n < old.dependencies.size(); ++n) {
      const Edge& before = old.dependencies[n];
      const Edge& after = fresh.dependencies[n];
      if (before.data.from_port != after.data.from_port || before.data.type != after.data.type ||
          !pair(*before.from, *after.from, reached))
        return refusal(cudaGraphExecUpdateErrorTopologyChanged, &fresh, after.from);
    }
    if (const cudaGraphExecUpdateResult result = compareWork(old, fresh); result != cudaGraphExecUpdateSuccess)
      return refusal(result, &fresh);
    for (size_t n = 0; n < graphsIn(old.work).size(); ++n) {
      const Outcome inner = pairGraphs(*graphsIn(old.work)[n], *graphsIn(fresh.work)[n]);
      if (inner.result != cudaGraphExecUpdateSuccess) return inner;
    }
    return {};
  }

  cudaGraphExecUpdateResult compareWork(const Node& old, const Node& fresh) const {
    if (old.type() != fresh.type()) return cudaGraphExecUpdateErrorNodeTypeChanged;
    if (old.work.index() != fresh.work.index()) return cudaGraphExecUpdateSuccess;  // A kernel and a library's.
    if (const auto* before = std::get_if<ConditionalWork>(&old.work)) {
      const auto& after = std::get<ConditionalWork>(fresh.work);
      if (before->type != after.type || before->bodies.size() != after.bodies.size())
        return cudaGraphExecUpdateErrorNotSupported;
    }
    if (const auto* before = std::get_if<KernelWork>(&old.work)) {
      const auto& after = std::get<KernelWork>(fresh.work);
      const auto priorityOf = [](const KernelWork& work) {
        return valueIn(work.shape.attributes, cudaLaunchAttributePriority).priority;
      };
      if (isCooperative(before->shape) != isCooperative(after.shape) ||
          (usesPriorities_ && priorityOf(*before) != priorityOf(after)))
        return cudaGraphExecUpdateErrorAttributesChanged;
      if (!mayReplace(old.work, fresh.work)) return cudaGraphExecUpdateErrorUnsupportedFunctionChange;
    }
    return mayReplace(old.work, fresh.work) ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorParametersChanged;
  }

  bool usesPriorities_;
  std::unordered_map<Node*, Node*> twins_;  ///< From fresh to old.
  std::unordered_set<const Node*> taken_;
};

}  // namespace

bool mayReplace(const Work& old, const Work& fresh) {
  if (const auto* before = std::get_if<KernelWork>(&old)) {
    const LoadedKernel& after = *std::get<KernelWork>(fresh).kernel;
    return &before->kernel->context == &after.context && (before->kernel->launchesChildren || !after.launchesChildren);
  }
  if (const auto* before = std::get_if<CopyWork>(&old)) {
    const auto& after = std::get<CopyWork>(fresh);
    return (isOneRow(*before) && isOneRow(after)) || extentsOf(*before) == extentsOf(after);
  }
  if (const auto* before = std::get_if<FillWork>(&old)) {
    const auto shapeOf = [](const cudaMemsetParams& p) { return std::tie(p.width, p.height, p.pitch, p.elementSize); };
    const cudaMemsetParams& after = std::get<FillWork>(fresh).asked;
    return (before->asked.height == 1 && after.height == 1) || shapeOf(before->asked) == shapeOf(after);
  }
  return true;
}

cudaGraphExecUpdateResultInfo takePlaceOf(const Graph& old, const Graph& fresh, unsigned long long instantiationFlags) {
  Pairing pairing((instantiationFlags & cudaGraphInstantiateFlagUseNodePriority) != 0);
  const cudaGraphExecUpdateResultInfo outcome = pairing.pairGraphs(old, fresh);
  if (outcome.result == cudaGraphExecUpdateSuccess) pairing.passOnIdentities();
  return outcome;
}

}  // namespace cudaemu::device
