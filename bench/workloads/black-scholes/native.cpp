#include "problem.h"

static inline float normal_cdf(float d) {
  float k = 1.0f / (1.0f + 0.2316419f * std::fabs(d));
  float series = -1.821255978f + k * 1.330274429f;
  series = k * (0.319381530f + k * (-0.356563782f + k * (1.781477937f + k * series)));
  float tail = 0.398942280f * std::exp(-0.5f * d * d) * series;
  return d > 0.0f ? 1.0f - tail : tail;
}

static void black_scholes(int n, float rate, float volatility, const float* spot, const float* strike,
                          const float* years, float* call, float* put) {
#pragma omp parallel for simd
  for (int i = 0; i < n; ++i) {
    float s = spot[i], x = strike[i], t = years[i];
    float spread = volatility * std::sqrt(t);
    float d1 = (std::log(s / x) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
    float discounted = x * std::exp(-rate * t);
    call[i] = s * n1 - discounted * n2;
    put[i] = discounted * (1.0f - n2) - s * (1.0f - n1);
  }
}

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  std::vector<float> call(p.n), put(p.n);
  auto reset = [&] {
    bench::poison(call);
    bench::poison(put);
  };
  auto run = [&] {
    black_scholes(p.n, p.rate, p.volatility, p.spot.data(), p.strike.data(), p.years.data(), call.data(), put.data());
  };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(call, put));
}
