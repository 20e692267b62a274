// Writes docs/instructions.md from the instruction table and from what the decoder makes of an example of each row.

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "emulator/execution/control_ops.h"
#include "emulator/execution/decode.h"
#include "emulator/program/image.h"
#include "emulator/program/program.h"
#include "ptx/parser/parser.h"
#include "tests/support/catch.h"
#include "tests/support/test_device.h"

namespace cudaemu::tests {
namespace {

/// At least one for each row of ptx/isa/instructions.def, and one for each form that is missing.
constexpr std::string_view kExamples = R"(
  abs.s32 r, r; add.f16x2 r, r, r; addc.cc.u32 r, r, r; addc.u16 r, r, r; madc.hi.sat.s32 r, r, r, r;
  copysign.f32 r, r, r; cos.approx.f32 r, r;
  div.full.f32 r, r, r; dp2a.lo.s32.u32 r, r, r, r; dp4a.s32.s32 r, r, r, r; ex2.approx.f16x2 r, r;
  fma.rn.oob.f16x2 r, r, r, r; lg2.approx.f32 r, r; mad.hi.s32 r, r, r, r; mad24.lo.s32 r, r, r, r;
  madc.hi.u32 r, r, r, r; max.relu.s16x2 r, r, r; min.f32 r, r, r; mul.lo.s32 r, r, r; mul24.hi.u32 r, r, r;
  neg.bf16x2 r, r; rcp.rn.f64 d, d; rem.s32 r, r, r; rsqrt.approx.f64 d, d; sad.u32 r, r, r, r; sin.approx.f32 r, r;
  sqrt.rz.f32 r, r; sub.sat.s32 r, r, r; subc.u32 r, r, r; tanh.approx.f32 r, r;

  and.b32 r, r, r; bfe.s32 r, r, r, r; bfi.b32 r, r, r, r, r; bfind.u32 r, r; bmsk.wrap.b32 r, r, r; brev.b32 r, r;
  clz.b32 r, r; cnot.b32 r, r; fns.b32 r, r, r, r; lop3.b32 r, r, r, r, 150; not.pred p, p; or.b32 r, r, r;
  popc.b64 r, d; prmt.b32.f4e r, r, r, r; shf.l.wrap.b32 r, r, r, r; shl.b32 r, r, r; shr.s32 r, r, r;
  szext.clamp.s32 r, r, r; xor.b32 r, r, r;

  selp.b32 r, r, r, p; set.lt.u32.f16x2 r, r, r; setp.ne.f32 p, r, r; slct.b32.s32 r, r, r, r; testp.finite.f32 p, r;
  cvt.rn.satfinite.e4m3x2.f32 r, r, r; cvt.pack.sat.u8.s32.b32 r, r, r, r;

  createpolicy.fractional.L2::evict_last.L2::evict_first.b64 d, 0.5; cvta.to.shared::cluster.u64 d, d;
  getctarank.u64 r, d; isspacep.shared::cluster p, d; isspacep.global p, r;
  mapa.shared::cluster.u32 r, r, 1; mov.b64 {r, r}, d;
  cvta.shared.u32 r, r;

  applypriority.global.L2::evict_normal [d], 128; atom.global.add.L2::cache_hint.u32 r, [d], r, d;
  discard.global.L2 [d], 128; ld.global.nc.L1::no_allocate.L2::128B.v2.b32 {r, r}, [d]; ldu.global.b32 r, [d];
  prefetch.param.tensormap [d]; prefetchu.L1 [d]; red.global.v8.f16.max.noftz [d], {r, r, r, r, r, r, r, r};
  st.mmio.relaxed.sys.global.b32 [d], r;
  multimem.ld_reduce.add.u32 r, [d]; ld.global.v8.b16 {r, r, r, r, r, r, r, r}, [d];

  alloca.u64 d, d, 16; stackrestore.u64 d; stacksave.u64 d;

  cp.async.ca.shared.global.L2::cache_hint [r], [d], 8, p, d; cp.async.commit_group; cp.async.wait_all;
  cp.async.wait_group 1; cp.async.mbarrier.arrive.noinc.shared.b64 [r];
  cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint [r], [d], r, [r], d;
  cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; cp.async.bulk.prefetch.L2.global [d], r;
  cp.async.bulk.prefetch.tensor.3d.L2.global.im2col [d, {r, r, r}], {r};
  cp.async.bulk.tensor.1d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.multicast::cluster [r], [d, {r}], [r], r;
  cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f64 [d], [r], r;
  cp.reduce.async.bulk.tensor.3d.global.shared::cta.min.im2col_no_offs.bulk_group [d, {r, r, r}], [r];
  red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.inc.u32 [r], r, [r];
  st.async.shared::cluster.mbarrier::complete_tx::bytes.v2.f64 [r], {d, d}, [r];
  tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [d], [r], 128;
  tensormap.replace.tile.global_stride.shared::cta.b1024.b64 [r], 1, d;

  suld.b.a2d.v2.b32.trap {r, r}, [d, {r, r, r, r}]; suq.width.b32 r, [d]; sured.b.min.1d.s64.zero [d, {r}], d;
  sust.p.2d.b32.clamp [d, {r, r}], r; tex.grad.acube.v4.f32.f32 {r, r, r, r}|p, [d, {r, r, r, r}], {r, r, r, r}, {r, r, r, r};
  tld4.b.a2d.v4.u32.f32 {r, r, r, r}, [d, {r, r, r, r}], {r, r}; txq.level.height.b32 r, [d], r;
  istypep.texref p, d; txq.array_size.b32 r, [d]; tex.2dms.v4.f32.s32 {r, r, r, r}, [d, {r, r, r, r}];
  tex.1d.v4.f32.f32 {r, r, r, r}, [d, {r}], {r}, r; tex.1d.v4.f32.f32 {r, r, r, r}, [d, d, {r}];

  bra.uni here; brkpt; brx.idx r, list; call (r), d, (r, 1); exit; nanosleep.u32 r; pmevent.mask 3; ret;
  setmaxnreg.dec.sync.aligned.u32 40; trap;

  bar.arrive 1, 64; bar.red.popc.u32 r, 0, p; barrier.sync.aligned 0; bar.warp.sync r;
  barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.acquire; fence.mbarrier_init.release.cluster;
  fence.proxy.async.shared::cta; fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster;
  griddepcontrol.wait; mbarrier.arrive.noComplete.shared.b64 d, [r], 2; mbarrier.arrive_drop.expect_tx.b64 _, [d], r;
  mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [r], r; mbarrier.expect_tx.b64 [d], r;
  mbarrier.init.b64 [d], r; mbarrier.inval.b64 [d]; mbarrier.pending_count.b64 r, d; mbarrier.test_wait.b64 p, [d], d;
  mbarrier.try_wait.parity.b64 p, [d], r, r; membar.proxy.alias;

  activemask.b32 r; elect.sync r|p, r; match.all.sync.b64 r|p, d, r; redux.sync.min.s32 r, r, r;
  shfl.sync.bfly.b32 r, r, r, r, r; vote.sync.uni.pred p, p, r;

  ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {r}, [r]; movmatrix.sync.aligned.m8n8.trans.b16 r, r;
  mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d, d}, {d}, {d}, {d, d}; stmatrix.sync.aligned.m8n8.x2.b16 [d], {r, r};
  wgmma.commit_group.sync.aligned; wgmma.fence.sync.aligned; wgmma.wait_group.sync.aligned 0;
  wgmma.mma_async.sync.aligned.m64n8k32.satfinite.s32.s8.u8 {r, r, r, r}, d, d, p;
  wmma.load.a.sync.aligned.row.m8n8k32.global.s4 {r}, [d]; wmma.store.d.sync.aligned.col.m8n8k4.f64 [d], {d, d};
  wmma.mma.sync.aligned.row.col.m8n8k4.rz.f64.f64.f64.f64 {d, d}, {d}, {d}, {d, d};

  vabsdiff.u32.u32.u32 r, r, r; vabsdiff2.u32.u32.u32 r, r, r, r; vabsdiff4.u32.u32.u32 r, r, r, r;
  vadd.u32.u32.u32 r, r, r; vadd2.u32.u32.u32 r, r, r, r; vadd4.u32.u32.u32 r, r, r, r; vavrg2.u32.u32.u32 r, r, r, r;
  vavrg4.u32.u32.u32 r, r, r, r; vmad.u32.u32.u32 r, r, r, r; vmax.u32.u32.u32 r, r, r; vmax2.u32.u32.u32 r, r, r, r;
  vmax4.u32.u32.u32 r, r, r, r; vmin.u32.u32.u32 r, r, r; vmin2.u32.u32.u32 r, r, r, r; vmin4.u32.u32.u32 r, r, r, r;
  vset.u32.u32.lt r, r, r; vset2.u32.u32.lt r, r, r, r; vset4.u32.u32.lt r, r, r, r; vshl.u32.u32.u32.wrap r, r, r;
  vshr.u32.u32.u32.wrap r, r, r; vsub.u32.u32.u32 r, r, r; vsub2.u32.u32.u32 r, r, r, r; vsub4.u32.u32.u32 r, r, r, r;

  cp.async.bulk.global.shared::cta.bulk_group.cp_mask [d], [r], r, r;
  red.async.mmio.release.sys.global.add.u32 [d], r;
  st.bulk.weak.shared::cta [r], d, 0; clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, q;
  clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [r], [r];
  tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [r], 32; tcgen05.dealloc.cta_group::1.sync.aligned.b32 r, 32;
  tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned; tcgen05.fence::before_thread_sync;
  tcgen05.fence::after_thread_sync; tcgen05.wait::ld.sync.aligned; tcgen05.wait::st.sync.aligned;
  tcgen05.ld.sync.aligned.16x128b.x1.b32 {r, r}, [r]; tcgen05.st.sync.aligned.32x32b.x1.b32 [r], {r};
  tcgen05.cp.cta_group::1.32x128b.warpx4 [r], d; tcgen05.mma.cta_group::1.kind::tf32 [r], d, d, r, p;
  tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [r];
  tcgen05.shift.cta_group::1.down [r]; tcgen05.cp.cta_group::1.4x256b [r], d;
  tcgen05.cp.cta_group::1.128x128b.b8x16.b4x16_p64 [r], d; tcgen05.mma.cta_group::1.kind::f16.ashift [r], [r], d, r, p;
  tcgen05.mma.ws.cta_group::1.kind::f16 [r], d, d, r, p, d; cvt.rs.satfinite.e2m1x4.f32 r, {r, r, r, r}, r;
  cp.async.bulk.tensor.3d.shared::cta.global.im2col::w.mbarrier::complete_tx::bytes [r], [d, {r, r, r}], [r], {r, r};
  tensormap.replace.tile.swizzle_atomicity.global.b1024.b32 [d], 1;
  cvt.rn.scaled::n2::ue8m0.bf16x2.e4m3x2 r, r, r;
)";

constexpr std::array kFamilyNames{
    "Arithmetic",   "Logic and bits", "Comparison", "Conversion",      "Moves and addresses", "Memory",       "Stack",
    "Asynchronous", "Textures",       "Control",    "Synchronisation", "Warp collectives",    "Tensor cores", "Video"};

struct Example {
  ptx::Opcode opcode;
  std::optional<std::string> whyMissing;
};

Example decodeExample(TestDevice& device, const std::string& text) {
  const auto module = std::make_shared<const ptx::Module>(
      ptx::parse(fmt::format(".version 9.0 .target sm_90a .entry k() {{ .reg .b32 r; .reg .b64 d; .reg .b128 q; .reg "
                             ".pred p; list: .branchtargets here; "
                             "{}; here: ret; }}",
                             text)));
  const ptx::Mnemonic& mnemonic = *module->functions[0].instructions[0].mnemonic;
  Example example{mnemonic.opcode, std::nullopt};
  const auto image = std::make_shared<emulator::Image>(device.device, module);
  for (const emulator::Op& op : emulator::programFor(*image->kernel("k"), {})->ops) {
    if (op.run == emulator::failUnsupported) example.whyMissing = op.as<std::string>();
  }
  return example;
}

std::string tables() {
  TestDevice device;
  std::set<ptx::Opcode> exemplified;
  std::set<ptx::Opcode> running;
  std::string missing = "## Missing\n\n| Form | Why |\n| --- | --- |\n";
  std::istringstream examples{std::string(kExamples)};
  for (std::string text; std::getline(examples >> std::ws, text, ';');) {
    const Example example = decodeExample(device, text);
    exemplified.insert(example.opcode);
    if (!example.whyMissing) running.insert(example.opcode);
    if (example.whyMissing) missing += fmt::format("| `{}` | {} |\n", text, *example.whyMissing);
  }
  std::array<std::string, kFamilyNames.size()> rows;
  for (unsigned n = 0; n < static_cast<unsigned>(ptx::Opcode::Unknown); ++n) {
    const auto opcode = static_cast<ptx::Opcode>(n);
    const ptx::OpcodeFacts& facts = ptx::factsOf(opcode);
    INFO("no example of " << facts.spellings);
    CHECK(exemplified.contains(opcode));
    std::istringstream spellings{std::string(facts.spellings)};
    for (std::string spelling; running.contains(opcode) && std::getline(spellings, spelling, '|');)
      rows.at(static_cast<size_t>(facts.family)) += fmt::format(" `{}`", spelling);
  }
  std::string text = "## Supported\n\n| Family | Instructions |\n| --- | --- |\n";
  for (size_t n = 0; n < rows.size(); ++n) text += fmt::format("| {} |{} |\n", kFamilyNames[n], rows[n]);
  return text + "\n" + missing;
}

}  // namespace

TEST_CASE("docs/instructions.md is current") {
  const auto path = std::filesystem::path(CUDAEMU_SOURCE_DIR) / "docs/instructions.md";
  std::ostringstream file;
  file << std::ifstream(path).rdbuf();
  const std::string page = file.str();
  const std::string current = page.substr(0, page.find("## Supported")) + tables();
  if (std::getenv("CUDAEMU_WRITE_DOCS") != nullptr) {
    std::ofstream(path) << current;
  } else {
    INFO("run this test with CUDAEMU_WRITE_DOCS=1 to rewrite the page's tables");
    CHECK(page == current);
  }
}

}  // namespace cudaemu::tests
