#include "ocelot_like/libraries/common/element.h"

#include <library_types.h>

#include <algorithm>

#include "emulator/common/narrow_floats.h"
#include "ocelot_like/device/failure.h"

namespace cudaemu::libraries {
namespace {

template <class T>
void storeInteger(void* base, int64_t index, double value) {
  using Limits = std::numeric_limits<T>;
  static_cast<T*>(base)[index] =
      static_cast<T>(std::clamp<double>(std::nearbyint(value), Limits::min(), Limits::max()));
}

Element halfOf(Element pair) { return {pair.letter == 'H' ? 'h' : 'b'}; }

}  // namespace

Element Element::of(int dataType) {
  switch (dataType) {
    case CUDA_R_32F: return {'s'};
    case CUDA_R_64F: return {'d'};
    case CUDA_C_32F: return {'c'};
    case CUDA_C_64F: return {'z'};
    case CUDA_R_16F: return {'h'};
    case CUDA_R_16BF: return {'b'};
    case CUDA_R_8F_E4M3: return {'4'};
    case CUDA_R_8F_E5M2: return {'5'};
    case CUDA_R_8I: return {'i'};
    case CUDA_C_8I: return {'k'};
    case CUDA_R_32I: return {'j'};
    case CUDA_R_4F_E2M1:
    case CUDA_R_6F_E2M3:
    case CUDA_R_6F_E3M2: device::giveUp("a library is given 4-bit or 6-bit numbers, which are not supported");
    default: device::fail(cudaErrorNotSupported, "the library has no routine for one of the types");
  }
}

unsigned Element::bytes() const {
  switch (letter) {
    case 'z': return 16;
    case 'd':
    case 'c':
    case 'l': return 8;
    case 's':
    case 'H':
    case 'B':
    case 'j': return 4;
    case 'h':
    case 'b':
    case 'k': return 2;
    default: return 1;
  }
}

Element Element::widenedWith(Element other) const {
  const auto needsDouble = [](Element type) { return type.real().letter == 'd' || type.letter == 'j'; };
  return {"sdcz"[(needsDouble(*this) || needsDouble(other) ? 1 : 0) + (isComplex() || other.isComplex() ? 2 : 0)]};
}

Number Element::load(const void* base, int64_t index) const {
  const auto* small = static_cast<const int8_t*>(base);
  switch (letter) {
    case 's': return static_cast<const float*>(base)[index];
    case 'd': return static_cast<const double*>(base)[index];
    case 'c': return static_cast<const std::complex<float>*>(base)[index];
    case 'z': return static_cast<const Number*>(base)[index];
    case 'h': return emulator::kF16.widen(static_cast<const uint16_t*>(base)[index]);
    case 'b': return emulator::kBf16.widen(static_cast<const uint16_t*>(base)[index]);
    case '4': return emulator::kE4m3.widen(static_cast<const uint8_t*>(base)[index]);
    case '5': return emulator::kE5m2.widen(static_cast<const uint8_t*>(base)[index]);
    case 'i': return small[index];
    case 'k': return {static_cast<double>(small[2 * index]), static_cast<double>(small[2 * index + 1])};
    case 'H':
    case 'B': return {halfOf(*this).load(base, 2 * index).real(), halfOf(*this).load(base, 2 * index + 1).real()};
    case 'u': return static_cast<const uint8_t*>(base)[index];
    case 'j': return static_cast<const int32_t*>(base)[index];
    default: return static_cast<double>(static_cast<const int64_t*>(base)[index]);
  }
}

void Element::store(void* base, int64_t index, Number value) const {
  const auto single = static_cast<float>(value.real());
  switch (letter) {
    case 's': static_cast<float*>(base)[index] = single; break;
    case 'd': static_cast<double*>(base)[index] = value.real(); break;
    case 'c': static_cast<std::complex<float>*>(base)[index] = std::complex<float>(value); break;
    case 'z': static_cast<Number*>(base)[index] = value; break;
    case 'h': storeInteger<uint16_t>(base, index, emulator::kF16.narrow(single)); break;
    case 'b': storeInteger<uint16_t>(base, index, emulator::kBf16.narrow(single)); break;
    case '4':
    case '5':
      storeInteger<uint8_t>(
          base, index,
          (letter == '4' ? emulator::kE4m3 : emulator::kE5m2).narrow(single, emulator::Rounding::Nearest, true));
      break;
    case 'i': storeInteger<int8_t>(base, index, value.real()); break;
    case 'k':
      storeInteger<int8_t>(base, 2 * index, value.real());
      storeInteger<int8_t>(base, 2 * index + 1, value.imag());
      break;
    case 'H':
    case 'B':
      halfOf(*this).store(base, 2 * index, value.real());
      halfOf(*this).store(base, 2 * index + 1, value.imag());
      break;
    case 'u': storeInteger<uint8_t>(base, index, value.real()); break;
    case 'j': storeInteger<int32_t>(base, index, value.real()); break;
    default: static_cast<int64_t*>(base)[index] = static_cast<int64_t>(value.real());
  }
}

}  // namespace cudaemu::libraries
