#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "ocelot_like/device/work.h"

namespace cudaemu::device {

struct Node;

struct Edge {
  Node* from;
  cudaGraphEdgeData data{};  ///< Every edge waits for all of `from`, which any port allows. Tools know better.
};

struct Node : Object {
  Node(Graph& owner, Work what, const emulator::HostStack& from, Context& where)
      : graph(owner), work(std::move(what)), site(from), context(where) {}

  cudaGraphNodeType type() const;
  bool isMemoryNode() const;
  bool isUpdatableFromDevice() const;
  /// Fails unless the new work is of the same kind. A kernel keeps its attributes.
  void replace(Work fresh);

  Graph& graph;
  Work work;
  emulator::HostStack site;
  Context& context;
  std::vector<Edge> dependencies;
  const void* original = nullptr;  ///< In a copy, the handle of the node that it was made from.
  bool isEnabled = true;
  std::vector<void*> lentPointers;  ///< An array that a query handed to the program.
};

/// What kernels set, to steer a conditional node.
struct Condition : Object {
  unsigned value = 0;
  std::optional<unsigned> valueAtLaunch;
  std::weak_ptr<Graph> user;  ///< The first body of the node that it steers.
};

/// The program's own resource, which lives as long as a graph or the program refers to it.
struct UserObject : Object {
  UserObject(cudaHostFn_t destructor, void* pointer) : destroy_(destructor), pointer_(pointer) {}
  ~UserObject() override;

  uint64_t programReferences = 0;

 private:
  cudaHostFn_t destroy_;
  void* pointer_;
};

class Graph : public Object {
 public:
  enum class Role : uint8_t { Own, Child, Body };

  /// Fails if this graph may not have such a node.
  Node& add(Work work, const emulator::HostStack& site, Context& context,
            std::span<const cudaGraphNode_t> dependencies);
  void connect(Node& from, Node& to, cudaGraphEdgeData data = {});
  void disconnect(const Node& from, Node& to);
  void remove(Node& node);
  /// Fails unless each handle names one of this graph's nodes.
  std::vector<Node*> nodesOf(std::span<const cudaGraphNode_t> handles) const;
  /// In a copy, the node made from `original`, in child graphs too. Null if there is none.
  Node* copyOf(const void* original) const;

  /// A deep copy.
  std::shared_ptr<Graph> copy() const;
  /// Visits the nodes of child graphs and conditional bodies too.
  void forEachNode(const std::function<void(Node&)>& visit) const;
  bool hasNode(const std::function<bool(const Node&)>& test) const;
  /// Memory nodes, conditions and nodes that the device may update cannot be duplicated.
  bool isUnique() const;
  /// Whether a node owns it, so that the program may not destroy or instantiate it.
  bool isEmbedded() const { return role != Role::Own; }
  /// Each node after those that it depends on. Those in a cycle, or after one, are left out.
  std::vector<Node*> sorted() const;
  /// Gives a marker that follows the whole graph. `launch` must outlast every finding.
  emulator::OperationPtr submit(const Placement& placement, const emulator::HostStack* launch) const;

  std::vector<std::shared_ptr<Node>> nodes;  ///< In the order of their making.
  std::vector<std::shared_ptr<Condition>> conditions;
  std::map<std::shared_ptr<UserObject>, uint64_t> userObjects;
  Role role = Role::Own;
  std::weak_ptr<Object> parent;
  std::weak_ptr<Object> instance;

 private:
  Node& insert(std::shared_ptr<Node> node);
};

/// A node's child graph or conditional bodies.
std::span<std::shared_ptr<Graph>> graphsIn(Work& work);

/// A snapshot of a graph that can be launched.
class Executable : public Object {
 public:
  /// The source must have passed `requireInstantiable`.
  Executable(const Graph& source, unsigned long long instantiationFlags)
      : flags(instantiationFlags), graph_(source.copy()) {}

  void launch(cudaStream_t stream);
  /// Takes the parameters of a graph of the same shape.
  cudaGraphExecUpdateResultInfo update(const Graph& source);
  /// Our copy of one of the source's nodes. Fails if there is none.
  Node& nodeFor(cudaGraphNode_t original) const;
  void replace(cudaGraphNode_t original, Work work) const;

  const unsigned long long flags;

 private:
  std::shared_ptr<Graph> graph_;
  mutable std::unordered_map<const void*, Node*> byOriginal_;  ///< Its nodes, once one has been asked for.
  emulator::OperationPtr lastRun_;
};

/// The bodies are submitted as the device gets to them, since only then is it known which will run, and how often.
emulator::OperationPtr submitConditional(const ConditionalWork& work, const emulator::HostStack& site,
                                         const Placement& placement);

/// Supplies `cudaGraphSetConditional` to device code.
void addGraphBuiltins(emulator::Machine& machine);

}  // namespace cudaemu::device
