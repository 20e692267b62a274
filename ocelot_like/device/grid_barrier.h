#pragma once

#include <string_view>

namespace cudaemu::device {

inline constexpr std::string_view kGridHandleFunction = "cudaCGGetIntrinsicHandle";

/// Two functions of NVIDIA's device runtime, which Numba calls for `this_grid().sync()`. They are plain PTX, so the
/// checks see the order that they give.
///
/// The handle is the launch's workspace, which only a cooperative launch has. Its second word counts the blocks that
/// have arrived. The first block adds so much that the last arrival turns the top bit, and leaves the others clear.
inline constexpr std::string_view kGridBarrierPtx = R"(.version 7.0
.target sm_70
.address_size 64
.weak .func (.param .b64 handle) cudaCGGetIntrinsicHandle(.param .b32 scope) {
  .reg .b32 %low, %high;
  .reg .b64 %workspace;
  mov.u32 %high, %envreg1;
  mov.u32 %low, %envreg2;
  mov.b64 %workspace, {%low, %high};
  st.param.b64 [handle], %workspace;
  ret;
}
.weak .func (.param .b32 error) cudaCGSynchronize(.param .b64 handle, .param .b32 flags) {
  .reg .pred %p;
  .reg .b32 %x, %y, %z, %added, %before;
  .reg .b64 %workspace;
  ld.param.b64 %workspace, [handle];
  setp.eq.u64 %p, %workspace, 0;
  @%p trap;
  barrier.sync 0;
  mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %z, %tid.z;
  or.b32 %x, %x, %y; or.b32 %x, %x, %z;
  setp.ne.u32 %p, %x, 0;
  @%p bra done;
  mov.u32 %x, %nctaid.x; mov.u32 %y, %nctaid.y; mov.u32 %z, %nctaid.z;
  mul.lo.u32 %x, %x, %y; mul.lo.u32 %x, %x, %z;
  sub.u32 %added, 0x80000001, %x;
  mov.u32 %x, %ctaid.x; mov.u32 %y, %ctaid.y; mov.u32 %z, %ctaid.z;
  or.b32 %x, %x, %y; or.b32 %x, %x, %z;
  setp.eq.u32 %p, %x, 0;
  selp.u32 %added, %added, 1, %p;
  atom.release.gpu.add.u32 %before, [%workspace+4], %added;
wait:
  ld.acquire.gpu.u32 %x, [%workspace+4];
  xor.b32 %x, %x, %before;
  setp.ge.s32 %p, %x, 0;
  @%p bra wait;
done:
  barrier.sync 0;
  st.param.b32 [error], 0;
  ret;
}
)";

}  // namespace cudaemu::device
