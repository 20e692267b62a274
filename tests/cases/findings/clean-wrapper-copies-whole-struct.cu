// A wrapper copies a whole struct, whose first member has the same name as the wrapper's own pointer.
// expect: clean
#include <cstdio>

struct Particle {
  float data[3];
  int id;
};

template <class T>
struct OnDevice {
  void set(const T& value) { cudaMemcpy(this->data, &value, sizeof(T), cudaMemcpyHostToDevice); }
  void get(T& value) const { cudaMemcpy(&value, this->data, sizeof(T), cudaMemcpyDeviceToHost); }
  T* data;
};

__global__ void renumber(Particle* particle) { ++particle->id; }

int main() {
  OnDevice<Particle> device;
  cudaMalloc(&device.data, sizeof(Particle));
  Particle in{{1, 2, 3}, 4}, out;
  device.set(in);
  renumber<<<1, 1>>>(device.data);
  device.get(out);
  printf("%d\n", out.id);
  cudaFree(device.data);
}
