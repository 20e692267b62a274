#include "problem.h"

static const char* const kSource = R"(
static inline float normal_cdf(float d) {
  float k = 1.0f / (1.0f + 0.2316419f * fabs(d));
  float series = -1.821255978f + k * 1.330274429f;
  series = k * (0.319381530f + k * (-0.356563782f + k * (1.781477937f + k * series)));
  float tail = 0.398942280f * exp(-0.5f * d * d) * series;
  return d > 0.0f ? 1.0f - tail : tail;
}

kernel void black_scholes(int n, float rate, float volatility, global const float* spot,
                          global const float* strike, global const float* years, global float* call,
                          global float* put) {
  int i = get_global_id(0);
  if (i >= n) return;
  float s = spot[i], x = strike[i], t = years[i];
  float spread = volatility * sqrt(t);
  float d1 = (log(s / x) + (rate + 0.5f * volatility * volatility) * t) / spread;
  float n1 = normal_cdf(d1), n2 = normal_cdf(d1 - spread);
  float discounted = x * exp(-rate * t);
  call[i] = s * n1 - discounted * n2;
  put[i] = discounted * (1.0f - n2) - s * (1.0f - n1);
}
)";

int main(int argc, char** argv) {
  const Problem p(bench::parse_size(argc, argv));
  bench::Kernel black_scholes(kSource, "black_scholes");
  bench::Buffer<float> spot(p.spot), strike(p.strike), years(p.years), call(p.n), put(p.n);
  auto reset = [&] {
    call.fill(bench::kPoison);
    put.fill(bench::kPoison);
  };
  auto run = [&] {
    black_scholes.launch((p.n + 255) / 256, 256, p.n, p.rate, p.volatility, spot.get(), strike.get(), years.get(),
                         call.get(), put.get());
  };
  const bench::Timing timing = bench::measure(reset, run);
  return bench::report(p, timing, p.check(call.download(), put.download()));
}
