// What cuFFT accepts, and what it makes of layouts at the edge.
// expect: output api-misuse
// flags: -lcufft
#include <cuda_fp16.h>
#include <cufftXt.h>

#include "statuses.h"

int main() {
  cufftHandle p;
  size_t size;
  int four = 4, two = 2, n[] = {2, 4, 2, 2}, narrow[] = {2, 3}, odd[] = {1, 4};
  long long six = 6, eight = 8;
  const auto fresh = [] { return upload(pattern<float>(64)); };
  const auto complex = [](float* at) { return (cufftComplex*)at; };
  float *in = fresh(), *out = fresh();
  STATUS(cufftPlan1d(&p, 0, CUFFT_C2C, 1));
  STATUS(cufftPlan1d(&p, -1, CUFFT_C2C, 1));
  STATUS(cufftPlan1d(&p, 4, CUFFT_C2C, 0));
  STATUS(cufftPlan1d(&p, 4, cufftType(1), 1));
  STATUS(cufftPlan1d(nullptr, 4, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&p, 0, n, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&p, 4, n, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&p, 1, &four, &four, 0, 4, &four, 1, 4, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&p, 1, &four, &four, -1, 4, &four, 1, 4, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&p, 1, &four, &four, 1, 0, &four, 1, 4, CUFFT_C2C, 2));
  STATUS(cufftPlanMany(&p, 1, &four, &four, 1, -4, &four, 1, 4, CUFFT_C2C, 2));
  STATUS(cufftPlanMany(&p, 1, &four, &two, 1, 4, &four, 1, 4, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&p, 2, n, narrow, 1, 8, n, 1, 8, CUFFT_C2C, 1));
  STATUS(cufftPlanMany(&p, 2, n, odd, 1, 8, n, 1, 8, CUFFT_C2C, 1));
  STATUS(cufftDestroy(123456));
  STATUS(cufftSetStream(123456, nullptr));
  STATUS(cufftExecC2C(123456, complex(in), complex(out), CUFFT_FORWARD));

  cufftCreate(&p);
  STATUS(cufftExecC2C(p, complex(in), complex(out), CUFFT_FORWARD));
  STATUS(cufftMakePlan1d(p, 4, CUFFT_C2C, 1, &size));
  STATUS(cufftMakePlan1d(p, 4, CUFFT_C2C, 1, &size));
  cufftPlan1d(&p, 4, CUFFT_C2C, 1);
  STATUS(cufftExecC2C(p, complex(in), complex(out), 0));
  STATUS(cufftExecC2C(p, complex(in), complex(out), 2));
  STATUS(cufftExecR2C(p, in, complex(out)));
  STATUS(cufftExecZ2Z(p, (cufftDoubleComplex*)in, (cufftDoubleComplex*)out, CUFFT_FORWARD));
  STATUS(cufftDestroy(p));
  STATUS(cufftDestroy(p));
  cufftPlan1d(&p, 4, CUFFT_R2C, 1);
  STATUS(cufftExecR2C(p, in + 1, complex(out)));
  STATUS(cufftXtExec(p, in, out = fresh(), CUFFT_INVERSE));
  show("a real transform, asked to go back", out, 6);

  const auto typed = [&](long long* length, cudaDataType from, cudaDataType to, cudaDataType working) {
    cufftCreate(&p);
    return cufftXtMakePlanMany(p, 1, length, nullptr, 1, 0, from, nullptr, 1, 0, to, 1, &size, working);
  };
  STATUS(typed(&eight, CUDA_C_16F, CUDA_C_16F, CUDA_C_16F));
  STATUS(typed(&six, CUDA_C_16F, CUDA_C_16F, CUDA_C_16F));
  STATUS(typed(&eight, CUDA_R_16BF, CUDA_C_16BF, CUDA_C_16BF));
  STATUS(typed(&eight, CUDA_R_32F, CUDA_R_32F, CUDA_C_32F));
  STATUS(typed(&eight, CUDA_C_32F, CUDA_C_64F, CUDA_C_64F));
  STATUS(typed(&eight, CUDA_R_32F, CUDA_C_32F, CUDA_R_32F));
  STATUS(typed(&eight, CUDA_C_32F, CUDA_C_32F, CUDA_C_64F));

  STATUS(cufftPlanMany(&p, 1, &two, nullptr, 2, 1, &two, 2, 1, CUFFT_C2C, 2));
  cufftExecC2C(p, complex(fresh()), complex(out = fresh()), CUFFT_FORWARD);
  show("only the output has a layout", out, 8);
  STATUS(cufftPlanMany(&p, 1, &two, &two, 2, 1, nullptr, 2, 1, CUFFT_C2C, 2));
  cufftExecC2C(p, complex(fresh()), complex(out = fresh()), CUFFT_FORWARD);
  show("only the input has a layout", out, 8);
  cufftPlan1d(&p, 4, CUFFT_R2C, 2);
  out = fresh();
  cufftExecR2C(p, out, complex(out));
  show("a real batch in place", out, 12);
  cufftExecR2C(p, fresh(), complex(out));
  show("and out of place", out, 12);
  cufftPlan2d(&p, 2, 3, CUFFT_C2R);
  cufftExecC2R(p, complex(upload<float>({3, 0, 1, 2, -1, 0, 4, 5})), out);
  show("back to an odd length", out, 6);
  STATUS(cufftXtExec(p, in, out, CUFFT_FORWARD));
  STATUS(cufftPlanMany(&p, 1, &four, &four, 1, 0, &four, 1, 0, CUFFT_C2C, 1));
  cufftCreate(&p);
  STATUS(cufftGetSize(p, &size));
  STATUS(cufftMakePlan1d(p, 8, CUFFT_C2C, 1, nullptr));
  cufftCreate(&p);
  STATUS(cufftMakePlanMany(p, 1, &four, nullptr, 1, 0, nullptr, 1, 0, CUFFT_C2C, 1, nullptr));
  cufftCreate(&p);
  STATUS(cufftXtMakePlanMany(p, 1, &six, nullptr, 1, 0, CUDA_C_32F, nullptr, 1, 0, CUDA_C_32F, 1, nullptr, CUDA_C_32F));
  cufftPlan1d(&p, 8, CUFFT_C2R, 1);
  cufftExecC2R(p, complex(fresh()), out);
  show("from ends that are not real", out, 8);
}
