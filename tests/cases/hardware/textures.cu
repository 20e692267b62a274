// Cube maps, mipmaps, offsets, pitched memory, border colours and queries; and surfaces of every geometry.
// expect: output
#include "recording.h"

constexpr int kRows = 256;
using Texture = cudaTextureObject_t;

// A number on a grid of `steps` to the unit, in [low, low + span).
__device__ float pick(int k, int steps, int low, int span) {
  return low + float(mix(8 * threadIdx.x + k) % (span * steps)) / steps;
}
__device__ float unit(int k) { return pick(k, 16, 0, 1); }
__device__ float side(int k) { return pick(k, 8, -1, 2); }
__device__ int whole(int k, int low, int span) { return pick(k, 1, low, span); }

// A direction whose largest component is 1, so that the projection is exact.
__device__ float3 direction() {
  float a = side(0), b = side(1), major = threadIdx.x & 1 ? -1 : 1;
  int axis = threadIdx.x / 2 % 3;
  return axis == 0 ? float3{major, a, b} : axis == 1 ? float3{a, major, b} : float3{a, b, major};
}

#define SAMPLER(name, ...)                            \
  __global__ void name(Texture t, float4* out) {      \
    [[maybe_unused]] float3 d = direction();          \
    float4 r = {};                                    \
    __VA_ARGS__;                                      \
    out[threadIdx.x] = r;                             \
  }
#define FOUR "=f"(r.x), "=f"(r.y), "=f"(r.z), "=f"(r.w)
SAMPLER(cube, r = texCubemap<float4>(t, d.x, d.y, d.z))
SAMPLER(cubeLayer, r = texCubemapLayered<float4>(t, d.x, d.y, d.z, whole(2, 0, 3)))
SAMPLER(cubeLevel, r = texCubemapLod<float4>(t, d.x, d.y, d.z, whole(2, 0, 3)))
SAMPLER(plain, r = tex2D<float4>(t, pick(0, 16, -1, 3), pick(1, 16, -1, 3)))
SAMPLER(level, r = tex2DLod<float4>(t, unit(0), unit(1), pick(2, 4, -1, 6)))
SAMPLER(level3d, r = tex3DLod<float4>(t, unit(0), unit(1), unit(3), whole(2, 0, 4)))
SAMPLER(gradient, float g = exp2f(whole(2, -5, 7)); r = tex2DGrad<float4>(t, unit(0), unit(1), {g, 0}, {0, g / 2}))
// Slanted derivatives have few bits, as others may give a level that is 2/256 off (see docs/instructions.md).
__device__ float slope(int k, int steps = 4) { return pick(k, steps, -1, 2) / (2 << threadIdx.x % 4); }
SAMPLER(anyLength, r = tex2DGrad<float4>(t, unit(0), unit(1), {slope(2, 100003), 0}, {0, slope(3, 100003)}))
SAMPLER(slanted, r = tex2DGrad<float4>(t, unit(0), unit(1), {slope(2), slope(3)}, {slope(4), slope(5)}))
SAMPLER(slanted3d, r = tex3DGrad<float4>(t, unit(0), unit(1), 0.5, {slope(2), slope(3), slope(4)}, {slope(5), slope(6), slope(7)}))
SAMPLER(cubeGradient, r = texCubemapGrad<float4>(t, side(0) / 2, 2, side(1) / 2, {slope(2), 0, slope(3)}, {slope(4), 0, slope(5)}))
SAMPLER(compared, asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}], %7;" : FOUR : "l"(t), "f"(unit(0)), "f"(unit(1)), "f"(side(2))))
SAMPLER(samples, asm("tex.a2dms.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6, %7, %8}];" : FOUR : "l"(t), "r"(whole(0, 0, 3)), "r"(whole(1, 0, 3)), "r"(whole(2, 0, 8)), "r"(whole(3, 0, 4))))
SAMPLER(reference, asm("{ .reg .pred p; istypep.texref p, %1; selp.f32 %0, 1.0, 2.0, p; }" : "=f"(r.x) : "l"(t)))
SAMPLER(everyTexel, r = tex2D<float4>(t, (threadIdx.x % 32 + 0.5f) / 32, (threadIdx.x / 32 + 0.5f) / 8))
SAMPLER(between, r = tex2D<float4>(t, pick(0, 8192, 0, 1), pick(1, 2048, 0, 1)))
SAMPLER(gather, r = tex2Dgather<float4>(t, pick(0, 16, -1, 3), pick(1, 16, -1, 3), 1))
SAMPLER(offset, asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}], {-3, 2};" : FOUR : "l"(t), "f"(unit(0)), "f"(unit(1))))
SAMPLER(indexed, asm("tex.2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}];" : FOUR : "l"(t), "r"(whole(0, -2, 12)), "r"(whole(1, -2, 12))))
SAMPLER(halves, asm("tex.2d.v2.f16x2.f32 {%0, %1}, [%2, {%3, %4}];" : "=r"((int&)r.x), "=r"((int&)r.y) : "l"(t), "f"(unit(0)), "f"(unit(1))))
#define QUERY(text) asm(text ";" : "=r"(*out++) : "l"(t));
__global__ void queryTexture(Texture t, float4* words) {
  int* out = (int*)words + 10 * threadIdx.x;
  if (threadIdx.x > 0) return;
  QUERY("txq.width.b32 %0, [%1]") QUERY("txq.height.b32 %0, [%1]") QUERY("txq.depth.b32 %0, [%1]")
  QUERY("txq.level.width.b32 %0, [%1], 1") QUERY("txq.level.depth.b32 %0, [%1], 1")
}

cudaChannelFormatDesc formatOf(int channels, int bits, cudaChannelFormatKind kind) {
  return cudaCreateChannelDesc(bits, channels > 1 ? bits : 0, channels > 2 ? bits : 0, channels > 2 ? bits : 0, kind);
}
const cudaChannelFormatDesc kFloats = {32, 32, 32, 32, cudaChannelFormatKindFloat};

// Copies between an array and the host. A float texel holds its x, y, z and level.
cudaMemcpy3DParms copyOf(cudaArray_t array, std::vector<float>& data, int level = 0) {
  cudaChannelFormatDesc format;
  cudaExtent size;
  OK(cudaArrayGetInfo(&format, &size, nullptr, array));
  size = {size.width, size.height + !size.height, size.depth + !size.depth};
  size_t bytes = (format.x + format.y + format.z + format.w) / 8, channels = bytes / 4;
  data.resize(size.width * size.height * size.depth * bytes / 4);
  for (size_t n = 0; n < data.size(); ++n) {
    size_t texel = channels ? n / channels : 0;
    float values[] = {float(texel % size.width + 1), float(texel / size.width % size.height + 1),
                      float(texel / size.width / size.height), float(level)};
    if (format.f == cudaChannelFormatKindFloat) data[n] = values[n % channels];
    else (unsigned&)data[n] = mix(n);
  }
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr(data.data(), size.width * bytes, size.width, size.height);
  copy.dstArray = array;
  copy.extent = size;
  copy.kind = cudaMemcpyDefault;
  return copy;
}

cudaResourceDesc makeArray(cudaExtent size, unsigned flags = 0, cudaChannelFormatDesc format = kFloats, int levels = 0) {
  cudaResourceDesc resource = {levels ? cudaResourceTypeMipmappedArray : cudaResourceTypeArray};
  OK(levels ? cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, size, levels, flags)
            : cudaMalloc3DArray(&resource.res.array.array, &format, size, flags));
  for (int n = 0; n < levels + !levels; ++n) {
    cudaArray_t array = resource.res.array.array;
    if (levels) OK(cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, n));
    std::vector<float> data;
    cudaMemcpy3DParms copy = copyOf(array, data, n);
    OK(cudaMemcpy3D(&copy));
  }
  return resource;
}

template <class Change = void (*)(cudaTextureDesc&)>
void sample(const char* name, void (*kernel)(Texture, float4*), cudaResourceDesc resource, bool linear,
            Change change = [](cudaTextureDesc&) {}) {
  cudaTextureDesc desc = {{cudaAddressModeClamp, cudaAddressModeClamp, cudaAddressModeClamp}, cudaTextureFilterMode(linear)};
  desc.normalizedCoords = 1;
  desc.maxMipmapLevelClamp = 9;
  change(desc);
  Texture t = 0;
  OK(cudaCreateTextureObject(&t, &resource, &desc, nullptr));
  if (!t) return (void)cudaGetLastError();
  cudaMemset(results(), 0, 16 * kRows);
  kernel<<<1, kRows>>>(t, (float4*)results());
  show(name, 4 * kRows);
  OK(cudaDestroyTextureObject(t));
}
#define WITH(...) [](cudaTextureDesc& d) { __VA_ARGS__; }

#define SURFACE(name, ...)                                                       \
  __global__ void name(cudaSurfaceObject_t s, unsigned* out) {                   \
    [[maybe_unused]] int x = whole(0, -2, 12), y = whole(1, -1, 6), z = whole(2, -1, 8), i = threadIdx.x; \
    unsigned& r = out[i];                                                        \
    __VA_ARGS__;                                                                 \
  }
const auto kClamp = cudaBoundaryModeClamp, kZero = cudaBoundaryModeZero;
SURFACE(read1d, r = surf1Dread<unsigned>(s, 4 * x, kClamp) ^ surf1Dread<unsigned char>(s, 3 * x, kZero))
SURFACE(read2d, r = surf2Dread<unsigned short>(s, 4 * x + 2, y, kClamp))
SURFACE(readWide, uint4 v = surf2Dread<uint4>(s, 16 * x, y, kClamp); r = v.x + 3 * v.y + 5 * v.z + 7 * v.w + surf2Dread<uint2>(s, 8 * x, y, kZero).y)
SURFACE(read3d, r = surf3Dread<unsigned>(s, 4 * x, y, z, kClamp) + surf3Dread<unsigned>(s, 4 * x, y, z, kZero))
SURFACE(readLayer, r = surf2DLayeredread<unsigned>(s, 4 * x, y, z, kClamp) + surf2DLayeredread<unsigned>(s, 4 * x, y, z, kZero))
SURFACE(readFace, r = surfCubemapread<unsigned>(s, 4 * (i % 4), i / 4 % 4, i / 16 % 6))
SURFACE(write3d, surf3Dwrite<unsigned short>(i, s, 4 * (i % 10 - 1), i / 10 % 5, i / 50, kZero))
SURFACE(reduce2d, asm volatile("sured.b.add.2d.u32.zero [%0, {%1, %2}], %3;" ::"l"(s), "r"(4 * x), "r"(y), "r"(i)))
SURFACE(reduceSamples, asm volatile("sured.p.max.2d.b32.clamp [%0, {%1, %2}], %3;" ::"l"(s), "r"(x), "r"(y), "r"(mix(i))))
SURFACE(writeSamples, if (i < 32) asm volatile("sust.p.2d.v4.b32.trap [%0, {%1, %2}], {%3, %4, %3, %3};" ::"l"(s), "r"(i % 8), "r"(i / 8), "r"(i * 20), "r"(-i)))
SURFACE(querySurface, Texture t = s; if (i == 0) { QUERY("suq.width.b32 %0, [%1]") QUERY("suq.height.b32 %0, [%1]") QUERY("suq.depth.b32 %0, [%1]") })

void surface(const char* name, void (*kernel)(cudaSurfaceObject_t, unsigned*), cudaExtent size, unsigned flags = 0,
             bool writes = false, cudaChannelFormatDesc format = formatOf(1, 32, cudaChannelFormatKindUnsigned)) {
  cudaResourceDesc resource = makeArray(size, flags | cudaArraySurfaceLoadStore, format);
  cudaSurfaceObject_t s;
  OK(cudaCreateSurfaceObject(&s, &resource));
  cudaMemset(results(), 0, 4 * kRows);
  kernel<<<1, kRows>>>(s, results());
  if (writes) {
    std::vector<float> data;
    cudaMemcpy3DParms copy = copyOf(resource.res.array.array, data);
    std::swap(copy.srcArray, copy.dstArray);
    std::swap(copy.srcPtr, copy.dstPtr);
    copy.dstPtr.ptr = results();
    OK(cudaMemcpy3D(&copy));
  }
  show(name, kRows);
}

int main(int argc, char**) {
  verbose = argc > 1;
  const auto cubeMap = makeArray({4, 4, 6}, cudaArrayCubemap), flat = makeArray({8, 4, 0});
  const auto mipmap = makeArray({8, 8, 0}, 0, kFloats, 4);
  const auto bytes = makeArray({8, 4, 0}, 0, formatOf(4, 8, cudaChannelFormatKindUnsigned));
  sample("cube, point", cube, cubeMap, false);
  sample("cube, linear", cube, cubeMap, true);
  sample("cube, linear, wrap", cube, cubeMap, true, WITH(d.addressMode[0] = d.addressMode[1] = cudaAddressModeWrap));
  sample("cube, seamless", cube, cubeMap, true, WITH(d.seamlessCubemap = 1));
  sample("cube layers", cubeLayer, makeArray({4, 4, 12}, cudaArrayCubemap | cudaArrayLayered), false);
  sample("cube levels", cubeLevel, makeArray({4, 4, 6}, cudaArrayCubemap, kFloats, 3), false);
  sample("levels, point", level, mipmap, false);
  sample("levels, linear within", level, mipmap, true);
  sample("levels, linear between", level, mipmap, true, WITH(d.mipmapFilterMode = cudaFilterModeLinear));
  sample("levels, biased and clamped", level, mipmap, false,
         WITH(d.mipmapFilterMode = cudaFilterModeLinear, d.mipmapLevelBias = 0.5, d.minMipmapLevelClamp = 0.25, d.maxMipmapLevelClamp = 2.5));
  sample("levels, base", plain, mipmap, false, WITH(d.mipmapLevelBias = 1, d.minMipmapLevelClamp = 2));
  sample("levels, texel coordinates", level, mipmap, false, WITH(d.normalizedCoords = 0));
  sample("levels, 3d", level3d, makeArray({8, 4, 4}, 0, kFloats, 4), false);
  sample("gradient", gradient, mipmap, false, WITH(d.mipmapFilterMode = cudaFilterModeLinear));
  sample("gradient, slanted", slanted, makeArray({64, 32, 0}, 0, kFloats, 6), false, WITH(d.mipmapFilterMode = cudaFilterModeLinear));
  sample("gradient, any length", anyLength, makeArray({64, 32, 0}, 0, kFloats, 6), false, WITH(d.mipmapFilterMode = cudaFilterModeLinear));
  sample("gradient, slanted, 3d", slanted3d, makeArray({16, 16, 8}, 0, kFloats, 4), false, WITH(d.mipmapFilterMode = cudaFilterModeLinear));
  sample("gradient, cube", cubeGradient, makeArray({32, 32, 6}, cudaArrayCubemap, kFloats, 6), false, WITH(d.mipmapFilterMode = cudaFilterModeLinear));
  const auto colours = makeArray({32, 8, 0}, 0, formatOf(4, 8, cudaChannelFormatKindUnsigned));
  std::vector<unsigned> ramp(256);
  for (unsigned n = 0; n < 256; ++n) ramp[n] = n | mix(n) << 8;
  OK(cudaMemcpy2DToArray(colours.res.array.array, 0, 0, ramp.data(), 128, 128, 8, cudaMemcpyDefault));
  sample("sRGB", everyTexel, colours, false, WITH(d.readMode = cudaReadModeNormalizedFloat, d.sRGB = 1));
  sample("sRGB, linear", between, colours, true, WITH(d.readMode = cudaReadModeNormalizedFloat, d.sRGB = 1));
  sample("depth comparison", compared, flat, true);
  sample("samples", samples, makeArray({8, 4, 3}, cudaArrayLayered), false, WITH(d.normalizedCoords = 0));
  sample("reference", reference, flat, false);
  sample("gather", gather, makeArray({8, 4, 0}, cudaArrayTextureGather), false, WITH(d.addressMode[1] = cudaAddressModeMirror));
  sample("offset", offset, flat, true, WITH(d.addressMode[0] = cudaAddressModeWrap));
  sample("whole coordinates", indexed, flat, false, WITH(d.normalizedCoords = 0));
  sample("f16 results", halves, flat, true);
  sample("border colour", plain, flat, true,
         WITH(d.addressMode[0] = cudaAddressModeBorder, d.borderColor[0] = 16, d.borderColor[3] = -2));
  sample("one channel", plain, makeArray({8, 4, 0}, 0, formatOf(1, 32, cudaChannelFormatKindFloat)), false);
  sample("two channels", plain, makeArray({8, 4, 0}, 0, formatOf(2, 16, cudaChannelFormatKindSigned)), false);
  sample("border colour, bytes", plain, bytes, false,
         WITH(d.readMode = cudaReadModeNormalizedFloat, d.addressMode[0] = cudaAddressModeBorder, d.borderColor[0] = 0.3, d.borderColor[3] = 2));
  sample("filtered integers", plain, bytes, true);
  sample("normalised floats", plain, flat, false, WITH(d.readMode = cudaReadModeNormalizedFloat));
  sample("queries, 2d", queryTexture, flat, false);
  sample("queries, 3d levels", queryTexture, makeArray({8, 4, 4}, 0, kFloats, 3), false);
  sample("queries, layers", queryTexture, makeArray({8, 0, 5}, cudaArrayLayered), false);
  sample("queries, cube", queryTexture, cubeMap, false);

  cudaResourceDesc pitched = {cudaResourceTypePitch2D};
  auto& memory = pitched.res.pitch2D;
  memory = {nullptr, kFloats, 8, 4};
  cudaMallocPitch(&memory.devPtr, &memory.pitchInBytes, 128, 4);
  OK(cudaMemcpy2DFromArray(memory.devPtr, memory.pitchInBytes, flat.res.array.array, 0, 0, 128, 4, cudaMemcpyDefault));
  sample("pitched", plain, pitched, true, WITH(d.addressMode[0] = cudaAddressModeMirror));

  surface("surface, 1d", read1d, {8, 0, 0});
  surface("surface, 2d", read2d, {8, 4, 0});
  surface("surface, wide", readWide, {8, 4, 0}, 0, false, formatOf(4, 32, cudaChannelFormatKindUnsigned));
  surface("surface, wider than a texel", readWide, {8, 4, 0});
  surface("surface, wider than a texel, odd", readWide, {7, 4, 0});
  surface("surface, 3d", read3d, {8, 4, 5});
  surface("surface, layers", readLayer, {8, 4, 5}, cudaArrayLayered);
  surface("surface, cube", readFace, {4, 4, 6}, cudaArrayCubemap);
  surface("surface, written", write3d, {8, 4, 5}, 0, true);
  surface("surface, reduced", reduce2d, {8, 4, 0}, 0, true);
  surface("surface, queries", querySurface, {8, 4, 5}, cudaArrayLayered);
  surface("surface, written by sample", writeSamples, {8, 4, 0}, 0, true, formatOf(4, 8, cudaChannelFormatKindUnsigned));
  surface("surface, reduced by sample", reduceSamples, {8, 4, 0}, 0, true);
}
