/* Hand-written CUDA for some of the workloads. Build it with -DWORKLOAD='"name.c"' -Dname_by_hand.

   The workload's own `prepare` and `checksum` work on managed memory, and its `run` is replaced.
   A first run moves the data, as it does in offloom's build. */
#include <stdlib.h>

static void *managed(size_t bytes) {
  void *memory;
  if (cudaMallocManaged(&memory, bytes)) abort();
  return memory;
}

#define malloc managed
#define BY_HAND
#include WORKLOAD

static unsigned blocks(long count, int size) { return (count + size - 1) / size; }

template <class T> __device__ T block_sum(T value) {
  __shared__ T parts[8];
  for (int far = 16; far; far /= 2) value += __shfl_down_sync(~0u, value, far);
  if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
  __syncthreads();
  T total = 0;
  for (int warp = 0; warp < 8; warp++) total += parts[warp];
  return total;
}

#if defined black_scholes_by_hand
__global__ void kernel(int n, const double *__restrict__ price, const double *__restrict__ strike,
                       const double *__restrict__ years, double *__restrict__ call) {
  int i = blockIdx.x * 256 + threadIdx.x;
  if (i >= n) return;
  double spread = 0.2 * sqrt(years[i]), root = 0.7071067811865476;
  double d = (log(price[i] / strike[i]) + 0.1 * years[i]) / spread + 0.5 * spread;
  call[i] = price[i] * (0.5 + 0.5 * erf(d * root)) -
            strike[i] * exp(-0.1 * years[i]) * (0.5 + 0.5 * erf((d - spread) * root));
}

static void launch(void) { kernel<<<blocks(n, 256), 256>>>(n, price, strike, years, call); }

#elif defined jacobi_by_hand
__global__ void kernel(int n, const double *__restrict__ u, double *__restrict__ v) {
  int j = blockIdx.x * 64 + threadIdx.x, i = blockIdx.y * 4 + threadIdx.y, at = i * n + j;
  if (i > 0 && j > 0 && i < n - 1 && j < n - 1)
    v[at] = 0.25 * (u[at - n] + u[at + n] + u[at - 1] + u[at + 1]);
}

static void launch(void) {
  for (int t = 0; t < 100; t++)
    kernel<<<dim3(blocks(n, 64), blocks(n, 4)), dim3(64, 4)>>>(n, t % 2 ? v : u, t % 2 ? u : v);
}

#elif defined matrix_product_by_hand
__global__ void kernel(int n, const double *__restrict__ a, const double *__restrict__ b,
                       double *__restrict__ c) {
  __shared__ double left[16][65], right[16][64];
  int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 64, first = blockIdx.x * 64;
  double sums[4][4] = {};
  for (int k = 0; k < n; k += 16) {
    for (int part = 0; part < 64; part += 16) {
      int i = top + part + y, j = first + part + x;
      left[x][part + y] = i < n && k + x < n ? a[i * n + k + x] : 0;
      right[y][part + x] = j < n && k + y < n ? b[(k + y) * n + j] : 0;
    }
    __syncthreads();
    for (int step = 0; step < 16; step++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sums[i][j] += left[step][16 * i + y] * right[step][16 * j + x];
    __syncthreads();
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++)
      if (top + 16 * i + y < n && first + 16 * j + x < n)
        c[(top + 16 * i + y) * n + first + 16 * j + x] = sums[i][j];
}

static void launch(void) { kernel<<<dim3(blocks(n, 64), blocks(n, 64)), dim3(16, 16)>>>(n, a, b, c); }

#elif defined pi_by_hand
__device__ double total;

__global__ void kernel(int n) {
  double step = 1.0 / n, sum = 0;
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) {
    double x = (i + 0.5) * step;
    sum += 4 / (1 + x * x);
  }
  sum = block_sum(sum);
  if (!threadIdx.x) atomicAdd(&total, sum * step);
}

static void launch(void) {
  pi = 0;
  cudaMemcpyToSymbolAsync(total, &pi, sizeof pi);
  kernel<<<2048, 256>>>(n);
  cudaMemcpyFromSymbol(&pi, total, sizeof pi);
}

#elif defined n_body_by_hand
__global__ void kernel(int n, const Body *__restrict__ bodies, double *__restrict__ forces) {
  Body own = bodies[blockIdx.x];
  double pulls[3] = {};
  for (int j = threadIdx.x; j < n; j += 256) {
    double x = bodies[j].x - own.x, y = bodies[j].y - own.y, z = bodies[j].z - own.z;
    double inverse = rsqrt(x * x + y * y + z * z + 0.01);
    double pull = bodies[j].mass * inverse * inverse * inverse;
    pulls[0] += pull * x, pulls[1] += pull * y, pulls[2] += pull * z;
  }
  for (int axis = 0; axis < 3; axis++) {
    forces[3 * blockIdx.x + axis] = block_sum(pulls[axis]);
    __syncthreads();
  }
}

static void launch(void) { kernel<<<n, 256>>>(n, bodies, forces); }

#elif defined mandelbrot_by_hand
__global__ void kernel(int n, int *counts) {
  int j = blockIdx.x * 16 + threadIdx.x, i = blockIdx.y * 16 + threadIdx.y, count = 0;
  if (i >= n || j >= n) return;
  double cx = -2 + 2.5 * j / n, cy = -1.25 + 2.5 * i / n, x = 0, y = 0;
  for (; count < 200 && x * x + y * y <= 4; count++) {
    double next = x * x - y * y + cx;
    y = 2 * x * y + cy, x = next;
  }
  counts[i * n + j] = count;
}

static void launch(void) { kernel<<<dim3(blocks(n, 16), blocks(n, 16)), dim3(16, 16)>>>(n, counts); }
#endif

static void run_by_hand(void) {
  launch();
  if (cudaDeviceSynchronize() || cudaGetLastError()) abort();
}
