// What a conditional body and a graph for the device may hold, the rules of memory nodes, and the data of edges.
// expect: output api-misuse invalid-free
// flags: -lcuda
#include "graph-nodes.h"

static std::string instantiated(cudaGraph_t g, unsigned long long flags) {
  cudaGraphInstantiateParams p{flags};
  cudaGraphExec_t x;
  const cudaError_t e = cudaGraphInstantiateWithParams(&x, g, &p);
  if (e == cudaSuccess) cudaGraphExecDestroy(x);
  cudaGetLastError();
  return nameOf(e) + (", result " + std::to_string(p.result_out)) + (p.errNode_out ? ", names a node" : "");
}
#define TRY(label, ...) ((__VA_ARGS__), show(label, added))

int main() {
  char *d = zeroed(8192), *pinned, *managed;
  static char pageable[4096];
  cudaMallocHost(&pinned, 8192), cudaMallocManaged(&managed, 4096);
  cudaArray_t array;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<char>();
  cudaMallocArray(&array, &format, 64, 16);
  cudaEvent_t event = newEvent();
  cudaStream_t s = newStream();
  cudaGraphNode_t a, b, n;
  cudaGraph_t g, h;
  void *p, *q;
  const std::pair<const char*, std::function<void(cudaGraph_t)>> contents[] = {
      {"nothing", [&](auto g) { added = cudaSuccess; }},
      {"a kernel", [&](auto g) { kernel(g); }},
      {"an empty node", [&](auto g) { empty(g); }},
      {"a kernel and an empty node", [&](auto g) { empty(g, {kernel(g)}); }},
      {"a host node", [&](auto g) { kernel(g), host(g); }},
      {"an event wait", [&](auto g) { kernel(g), added = cudaGraphAddEventWaitNode(&n, g, nullptr, 0, event); }},
      {"a memset", [&](auto g) { fill(g, {d, 0, 0, 1, 16, 1}); }},
      {"a memset of pinned", [&](auto g) { fill(g, {pinned, 0, 0, 1, 16, 1}); }},
      {"a memset of managed", [&](auto g) { fill(g, {managed, 0, 0, 1, 16, 1}); }},
      {"a copy from pinned", [&](auto g) { copy(g, rows(d, pinned, 16)); }},
      {"a copy pinned to pinned", [&](auto g) { copy(g, rows(pinned + 4096, pinned, 16)); }},
      {"a copy from managed", [&](auto g) { copy(g, rows(d, managed, 16)); }},
      {"a copy to pageable", [&](auto g) { copy(g, rows(pageable, d, 16)); }},
      {"a copy of rows", [&](auto g) { copy(g, rows(d + 4096, d, 16, 4)); }},
      {"a copy to an array", [&](auto g) { auto c = rows(nullptr, d, 16, 4); c.dstArray = array, copy(g, c); }},
      {"an allocation", [&](auto g) { kernel(g), a = allocation(g, &p), release(g, p, {a}); }},
      {"a child with a kernel", [&](auto g) { kernel(h = newGraph()), child(g, h); }},
      {"a child with a host node", [&](auto g) { kernel(g), host(h = newGraph()), child(g, h); }},
      {"an empty child", [&](auto g) { child(g, newGraph()); }},
      {"a conditional", [&](auto g) { kernel(g), kernel(conditional(g)); }},
  };
  for (const auto& [what, make] : contents) {
    make(conditional(g = newGraph()));
    printf("a body with %s: %s; ", what, nameOf(added));
    printf("%s\n", instantiated(g, 0).c_str());
    make(g = newGraph());
    printf("for the device, %s: %s\n", what, instantiated(g, cudaGraphInstantiateFlagDeviceLaunch).c_str());
  }
  kernel(g = newGraph());
  for (const unsigned flags : {1, 2, 3, 4, 5, 6, 8, 12, 16}) printf("flags %u: %s\n", flags, instantiated(g, flags).c_str());

  // Conditionals.
  g = newGraph(), kernel(conditional(conditional(g), g));
  printf("an inner conditional on the outer graph's handle: %s, %s\n", nameOf(added), instantiated(g, 0).c_str());
  g = newGraph(), conditional(g, newGraph());
  printf("a conditional on a stranger's handle: %s", nameOf(added)), printf(", %s\n", instantiated(g, 0).c_str());
  TRY("a loop with two bodies", conditional(newGraph(), nullptr, cudaGraphCondTypeWhile, 2));
  TRY("an if with three bodies", conditional(newGraph(), nullptr, cudaGraphCondTypeIf, 3));
  TRY("a switch with no body", conditional(newGraph(), nullptr, cudaGraphCondTypeSwitch, 0));
  cudaGraph_t body = conditional(g = newGraph());
  show("clone a graph with a conditional", cudaGraphClone(&h, g));
  TRY("make it a child", child(newGraph(), g));
  kernel(body);
  show("destroy a body", cudaGraphDestroy(body));
  TRY("instantiate a body", instance(body));
  show("clone a body", cudaGraphClone(&h, body));
  TRY("instantiate a graph with a conditional twice", instance(g), instance(g));
  conditional(g = newGraph());
  TRY("move a graph with a conditional into a child", child(newGraph(), g, true));
  a = kernel(g = newGraph()), conditional(g);
  show("remove a node beside a conditional", cudaGraphDestroyNode(a));
  cudaGraphConditionalHandle handle;
  kernel(g = newGraph()), cudaGraphConditionalHandleCreate(&handle, g, 0, 0);
  printf("an unused handle: %s\n", instantiated(g, 0).c_str());
  show("clone a graph with an unused handle", cudaGraphClone(&h, g));
  cudaGraphChildGraphNodeGetGraph(child(g = newGraph(), newGraph()), &h);
  TRY("a conditional in an embedded child", conditional(h));
  TRY("instantiate an embedded child", instance(h));
  show("destroy an embedded child", cudaGraphDestroy(h));

  // Memory nodes.
  TRY("allocate 0 bytes", allocation(newGraph(), &p, 0));
  TRY("allocate 1 TiB", allocation(newGraph(), &p, size_t{1} << 40));
  TRY("free cudaMalloc memory", release(newGraph(), d));
  TRY("free null", release(newGraph(), nullptr));
  a = allocation(g = newGraph(), &p);
  TRY("free the middle of an allocation", release(g, (char*)p + 8, {a}));
  TRY("free in another graph", release(h = newGraph(), p));
  TRY("and in a third", release(newGraph(), p));
  TRY("and then in its own", release(g, p, {a}));
  show("clone a graph that only frees", cudaGraphClone(&body, h));
  show("remove a node of a graph that only frees", cudaGraphDestroyNode(kernel(h)));
  show("remove an allocation node", cudaGraphDestroyNode(a));
  b = kernel(g);
  show("add an edge to a graph with memory nodes", cudaGraphAddDependencies(g, &a, &b, nullptr, 1));
  TRY("make it a child", child(newGraph(), g));
  cudaGraphExec_t x = instance(g), y;
  TRY("instantiate it twice", instance(g));
  show("free its memory before a launch", cudaFreeAsync(p, s));
  show("launch it", cudaGraphLaunch(x, s));
  show("launch it again", cudaGraphLaunch(x, s));
  show("free its memory", cudaFreeAsync(p, s));
  show("launch it after that", cudaGraphLaunch(x, s));
  cudaGraphExecDestroy(x);
  TRY("instantiate it once the first is gone", y = instance(g));
  show("launch that while the memory is out", cudaGraphLaunch(y, s));
  show("cudaFree its memory", cudaFree(p));
  a = allocation(g = newGraph(), &p), release(g, p, {a});
  cudaGraphLaunch(instance(g), s);
  show("free memory that its graph frees", cudaFreeAsync(p, s));
  a = allocation(h = newGraph(), &p), release(h, p, {a});
  TRY("move a graph with memory nodes into a child", child(g = newGraph(), h, true));
  TRY("allocate in the moved child", allocation(h, &q));
  TRY("instantiate the moved child", instance(h));
  show("clone its parent", cudaGraphClone(&body, g));
  TRY("instantiate its parent", instance(g));
  allocation(g = newGraph(), &p), release(g, p);
  TRY("instantiate a free that does not follow its allocation", instance(g));
  cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&p, 64, s), cudaFreeAsync(p, s);
  show("free twice in a capture", cudaFreeAsync(p, s));
  show("end it", cudaStreamEndCapture(s, &g));

  // Edges.
  for (const auto [from, to, type] : {std::tuple{1, 0, 1}, {2, 0, 1}, {2, 0, 0}, {1, 0, 0}, {0, 0, 1}, {3, 0, 0}, {0, 1, 0}, {0, 0, 2}}) {
    const cudaGraphEdgeData data{(unsigned char)from, (unsigned char)to, (unsigned char)type};
    printf("an edge from port %d to %d of type %d:", from, to, type);
    for (const char* kinds : {"kk", "km", "mk", "ke"}) {
      g = newGraph();
      const auto make = [&](char kind) { return kind == 'k' ? kernel(g) : kind == 'e' ? empty(g) : fill(g, {d, 0, 0, 1, 16, 1}); };
      a = make(kinds[0]), b = make(kinds[1]);
      printf(" %s %s", kinds, nameOf(cudaGraphAddDependencies(g, &a, &b, &data, 1)));
    }
    printf("\n");
  }
  a = kernel(g = newGraph());
  TRY("the same dependency twice", kernel(g, {a, a}));
  TRY("a dependency in another graph", kernel(newGraph(), {a}));
  show("an edge to itself", cudaGraphAddDependencies(g, &a, &a, nullptr, 1));
  TRY("a copy of 0 bytes", added = cudaGraphAddMemcpyNode1D(&n, g, nullptr, 0, d, d + 64, 0, cudaMemcpyDefault));
  TRY("a copy of no rows", copy(g, rows(d + 4096, d, 16, 0)));
  TRY("a memset of 0 bytes", fill(g, {d, 0, 0, 1, 0, 1}));
  TRY("a memset of no rows", fill(g, {d, 0, 0, 1, 16, 0}));
  TRY("a memset of 8-byte elements", fill(g, {d, 0, 0, 8, 2, 1}));
  TRY("a memset of a value too wide", fill(g, {d, 0, 256, 1, 2, 1}));
  TRY("a memset of pageable memory", fill(g, {pageable, 0, 0, 1, 2, 1}));
  cudaLaunchAttributeValue value{};
  for (int id = 0; id <= 17; ++id) {
    a = kernel(g);
    printf("node attribute %d: get %s", id, nameOf(cudaGraphKernelNodeGetAttribute(a, (cudaLaunchAttributeID)id, &value)));
    value = {};
    printf(", set %s\n", nameOf(cudaGraphKernelNodeSetAttribute(a, (cudaLaunchAttributeID)id, &value)));
  }
  cudaGetLastError();
}
