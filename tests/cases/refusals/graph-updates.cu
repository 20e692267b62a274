// What cudaGraphExecUpdate and the setters of nodes accept, and how an update pairs nodes.
// expect: output
// flags: -lcuda
#include "graph-nodes.h"

__global__ void put(int* to, int value) { *to = value; }

// `make` builds the graph before (0) and after (1).
static void update(const char* label, std::function<void(cudaGraph_t, int)> make, unsigned flags = 0) {
  cudaGraph_t before = newGraph(), after = newGraph();
  make(before, 0), make(after, 1);
  cudaGraphExecUpdateResultInfo info{};
  const cudaError_t e = cudaGraphExecUpdate(instance(before, flags), after, &info);
  printf("update %s: %s, result %d, node %d, from %d\n", label, nameOf(e), info.result, info.errorNode != nullptr, info.errorFromNode != nullptr);
  cudaGetLastError();
}
#define UPDATE(label, ...) update(label, [&](cudaGraph_t g, int v) { __VA_ARGS__; })

static void set(cudaGraphNode_t node, cudaLaunchAttributeID id, int number) {
  cudaLaunchAttributeValue value{};
  value.priority = number;
  if (id == cudaLaunchAttributeClusterDimension) value.clusterDim = {(unsigned)number, 1, 1};
  cudaGraphKernelNodeSetAttribute(node, id, &value);
}

int main() {
  char *d = zeroed(64 << 20), *e = zeroed(8192), *pinned, *managed;
  static char pageable[8192];
  cudaMallocHost(&pinned, 8192), cudaMallocManaged(&managed, 8192);
  cudaArray_t array;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<char>();
  cudaMallocArray(&array, &format, 64, 16);
  cudaGraphNode_t a, b, c;
  cudaGraph_t h;
  void* p;
  const cudaMemsetParams bytes{d, 0, 0, 1, 16, 1};
  const cudaGraphEdgeData programmatic{1, 0, 1};

  UPDATE("the function", kernel(g, {}, v ? another : nothing));
  UPDATE("one more node", kernel(g); if (v) kernel(g));
  UPDATE("one node less", kernel(g); if (!v) kernel(g));
  UPDATE("the type", v ? empty(g) : kernel(g));
  UPDATE("a lost edge", a = kernel(g), kernel(g, v ? Nodes{} : Nodes{a}));
  UPDATE("a new edge", a = kernel(g), kernel(g, v ? Nodes{a} : Nodes{}));
  UPDATE("a chain made in reverse", if (v) b = fill(g, bytes), a = kernel(g); else a = kernel(g), b = fill(g, bytes); cudaGraphAddDependencies(g, &a, &b, nullptr, 1));
  UPDATE("exits made in another order", if (v) fill(g, bytes), kernel(g); else kernel(g), fill(g, bytes));
  UPDATE("roots made in another order", if (v) b = fill(g, bytes), a = kernel(g); else a = kernel(g), b = fill(g, bytes); kernel(g, {a, b}));
  UPDATE("dependencies in another order", a = kernel(g), b = fill(g, bytes), kernel(g, v ? Nodes{b, a} : Nodes{a, b}));
  UPDATE("like dependencies in another order", a = kernel(g), b = kernel(g), kernel(g, v ? Nodes{b, a} : Nodes{a, b}));
  UPDATE("a dependency on another node", a = kernel(g), b = kernel(g), kernel(g, {a, b}), kernel(g, {v ? b : a}));
  UPDATE("a chain into a fork", a = kernel(g), b = kernel(g, {a}), kernel(g, {v ? a : b}));
  UPDATE("a fork into a chain", a = kernel(g), b = kernel(g, {a}), kernel(g, {v ? b : a}));
  UPDATE("an edge's data", a = kernel(g), b = kernel(g), cudaGraphAddDependencies(g, &a, &b, v ? &programmatic : nullptr, 1));
  UPDATE("to cooperative", set(kernel(g), cudaLaunchAttributeCooperative, v));
  UPDATE("from cooperative", set(kernel(g), cudaLaunchAttributeCooperative, !v));
  UPDATE("the priority", set(kernel(g), cudaLaunchAttributePriority, -v));
  update("a priority that is used", [&](cudaGraph_t g, int v) { set(kernel(g), cudaLaunchAttributePriority, -v); }, cudaGraphInstantiateFlagUseNodePriority);
  UPDATE("to a cluster", a = kernel(g); if (v) set(a, cudaLaunchAttributeClusterDimension, 1));
  UPDATE("a device-updatable node", set(kernel(g), cudaLaunchAttributeDeviceUpdatableKernelNode, 1));
  UPDATE("a child's function", kernel(h = newGraph(), {}, v ? another : nothing), child(g, h));
  UPDATE("a child's size", kernel(h = newGraph()); if (v) kernel(h); child(g, h));
  UPDATE("a child's type", h = newGraph(), v ? empty(h) : kernel(h), child(g, h));
  UPDATE("a body's function", kernel(conditional(g), {}, v ? another : nothing));
  UPDATE("a body's size", kernel(h = conditional(g)); if (v) kernel(h));
  UPDATE("an if into a loop", kernel(conditional(g, g, v ? cudaGraphCondTypeWhile : cudaGraphCondTypeIf)));
  UPDATE("an else", kernel(conditional(g, g, cudaGraphCondTypeIf, 1 + v)));
  UPDATE("memory nodes", a = allocation(g, &p), release(g, p, {a}));
  UPDATE("an allocation's size", a = allocation(g, &p, 1024 << 12 * v), release(g, p, {a}));
  UPDATE("a host node", host(g));

  cudaMemcpy3DParms toArray = rows(nullptr, d, 16);
  toArray.dstArray = array;
  const std::tuple<const char*, cudaMemcpy3DParms, cudaMemcpy3DParms> copies[] = {
      {"address", rows(d, e, 16), rows(d + 64, e, 16)},
      {"size", rows(d, e, 16), rows(d, e, 128)},
      {"size to 0", rows(d, e, 16), rows(d, e, 0)},
      {"source, device to pinned", rows(d, e, 16), rows(d, pinned, 16)},
      {"source, device to managed", rows(d, e, 16), rows(d, managed, 16)},
      {"source, device to pageable", rows(d, e, 16), rows(d, pageable, 16)},
      {"source, pinned to pageable", rows(d, pinned, 16), rows(d, pageable, 16)},
      {"source, pinned to managed", rows(d, pinned, 16), rows(d, managed, 16)},
      {"source, pageable to pinned", rows(d, pageable, 16), rows(d, pinned, 16)},
      {"source, pageable to pageable", rows(d, pageable, 16), rows(d, pageable + 64, 16)},
      {"source, managed to device", rows(d, managed, 16), rows(d, e, 16)},
      {"destination, pinned to device", rows(pinned, e, 16), rows(d, e, 16)},
      {"direction", rows(d, pinned, 16), rows(pinned, d, 16)},
      {"one row to four", rows(d, e, 16), rows(d, e, 16, 4)},
      {"four rows to one", rows(d, e, 16, 4), rows(d, e, 16)},
      {"four rows unchanged", rows(d, e, 16, 4), rows(d, e, 16, 4)},
      {"address of four rows", rows(d, e, 16, 4), rows(d + 64, e, 16, 4)},
      {"width of four rows", rows(d, e, 16, 4), rows(d, e, 32, 4)},
      {"destination to an array", rows(e, d, 16), toArray},
      {"array unchanged", toArray, toArray},
  };
  for (const auto& each : copies) {
    const std::string what = std::string("a copy's ") + std::get<0>(each);
    if (std::get<2>(each).extent.width != 0) UPDATE(what.c_str(), copy(g, v ? std::get<2>(each) : std::get<1>(each)));
    a = copy(h = newGraph(), std::get<1>(each));
    show("set " + what, cudaGraphExecMemcpyNodeSetParams(instance(h), a, &std::get<2>(each)));
  }
  const cudaMemsetParams plane{d, 256, 0, 1, 16, 4};
  const std::tuple<const char*, cudaMemsetParams, cudaMemsetParams> fills[] = {
      {"address and value", bytes, {e, 0, 7, 1, 16, 1}},
      {"width", bytes, {d, 0, 0, 1, 64, 1}},
      {"width, greatly", bytes, {d, 0, 0, 1, 32 << 20, 1}},
      {"width to 0", bytes, {d, 0, 0, 1, 0, 1}},
      {"element", bytes, {d, 0, 0, 4, 16, 1}},
      {"height", bytes, plane},
      {"memory to pinned", bytes, {pinned, 0, 0, 1, 16, 1}},
      {"memory to managed", bytes, {managed, 0, 0, 1, 16, 1}},
      {"plane's address and value", plane, {e, 256, 7, 1, 16, 4}},
      {"plane's width", plane, {d, 256, 0, 1, 32, 4}},
      {"plane's pitch", plane, {d, 512, 0, 1, 16, 4}},
      {"plane's element", plane, {d, 256, 0, 2, 16, 4}},
      {"plane to a row", plane, bytes},
  };
  for (const auto& each : fills) {
    const std::string what = std::string("a memset's ") + std::get<0>(each);
    if (std::get<2>(each).width != 0) UPDATE(what.c_str(), fill(g, v ? std::get<2>(each) : std::get<1>(each)));
    a = fill(h = newGraph(), std::get<1>(each));
    show("set " + what, cudaGraphExecMemsetNodeSetParams(instance(h), a, &std::get<2>(each)));
  }

  cudaKernelNodeParams k{(void*)another, 2, 2, 0, nullptr, nullptr};
  cudaGraph_t g = newGraph();
  a = kernel(g), b = empty(g), c = kernel(g);
  cudaGraphExec_t x = instance(g);
  unsigned isOn;
  show("set a kernel", cudaGraphExecKernelNodeSetParams(x, a, &k));
  show("set an empty node as a kernel", cudaGraphExecKernelNodeSetParams(x, b, &k));
  show("set a node added since", cudaGraphExecKernelNodeSetParams(x, kernel(g), &k));
  show("set a kernel as a memset, in the graph", cudaGraphMemsetNodeSetParams(a, &bytes));
  show("disable an empty node", cudaGraphNodeSetEnabled(x, b, 0));
  show("ask whether an empty node is enabled", cudaGraphNodeGetEnabled(x, b, &isOn));
  k.blockDim = 2048;
  show("set a block of 2048", cudaGraphExecKernelNodeSetParams(x, a, &k));
  k.blockDim = 1;
  kernel(h = newGraph()), empty(h), c = kernel(h);
  cudaGraphExecUpdateResultInfo info;
  show("update", cudaGraphExecUpdate(x, h, &info));
  show("set a node of the updating graph", cudaGraphExecKernelNodeSetParams(x, c, &k));
  show("set a node of the first graph", cudaGraphExecKernelNodeSetParams(x, a, &k));
  kernel(h = newGraph()), a = child(g = newGraph(), h), x = instance(g);
  cudaGraph_t inner;
  size_t count = 1;
  cudaGraphChildGraphNodeGetGraph(a, &inner), cudaGraphGetNodes(inner, &c, &count);
  show("set a node within a child", cudaGraphExecKernelNodeSetParams(x, c, &k));
  show("disable a child", cudaGraphNodeSetEnabled(x, a, 0));
  kernel(h);
  show("set a child of another size", cudaGraphExecChildGraphNodeSetParams(x, a, h));
  empty(h = newGraph());
  show("set a child of another type", cudaGraphExecChildGraphNodeSetParams(x, a, h));
  set(a = kernel(g = newGraph()), cudaLaunchAttributeDeviceUpdatableKernelNode, 1);
  show("remove a device-updatable node", cudaGraphDestroyNode(a));
  set(a = kernel(g = newGraph()), cudaLaunchAttributeDeviceUpdatableKernelNode, 1);
  show("clone a graph that has one", cudaGraphClone(&h, g));
  show("instantiate that twice", (instance(g), instance(g), added));

  // Nodes pair by their edges, so the handle of the first graph's first node names the second's second.
  int* out = zeroed<int>(2);
  const auto putter = [&](cudaGraph_t g, int index, int value) {
    int* to = out + index;
    void* arguments[] = {&to, &value};
    cudaKernelNodeParams p{(void*)put, 1, 1, 0, arguments, nullptr};
    return cudaGraphAddKernelNode(&c, g, nullptr, 0, &p), c;
  };
  cudaGraphNode_t first = putter(g = newGraph(), 0, 1);
  b = putter(g, 1, 2), cudaGraphAddDependencies(g, &first, &b, nullptr, 1), x = instance(g);
  b = putter(h = newGraph(), 1, 4), a = putter(h, 0, 3), cudaGraphAddDependencies(h, &a, &b, nullptr, 1);
  cudaGraphExecUpdate(x, h, &info), cudaGraphNodeSetEnabled(x, first, 0), cudaGraphLaunch(x, 0);
  int values[2];
  cudaMemcpy(values, out, 8, cudaMemcpyDefault);
  printf("after an update, with the first node disabled: %d %d\n", values[0], values[1]);
}
