/* What every OpenCL program needs: a device, its kernels, buffers that last, and launches. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(status) check(status, __FILE__, __LINE__)
#define SET(kernel, index, value) CHECK(clSetKernelArg(kernel, index, sizeof value, &value))

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int status;

static void check(cl_int code, const char *file, int line) {
  if (code == CL_SUCCESS) return;
  fprintf(stderr, "%s:%d: OpenCL error %d\n", file, line, code);
  exit(1);
}

/* On the first GPU, else the first device, as offloom chooses. Files are found in FOLDER. */
static void build(const char *source) {
  cl_platform_id platforms[16];
  cl_uint count;
  CHECK(clGetPlatformIDs(16, platforms, &count));
  for (cl_uint i = 0; i < 2 * count && !device; i++)
    clGetDeviceIDs(platforms[i % count], i < count ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_ALL, 1,
                   &device, NULL);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, &status), CHECK(status);
  queue = clCreateCommandQueue(context, device, 0, &status), CHECK(status);
  program = clCreateProgramWithSource(context, 1, &source, NULL, &status), CHECK(status);
  CHECK(clBuildProgram(program, 1, &device, "-I " FOLDER, NULL, NULL));
}

static cl_kernel kernel_named(const char *name) {
  cl_kernel kernel = clCreateKernel(program, name, &status);
  CHECK(status);
  return kernel;
}

/* A slot keeps its buffer, with a vector to spare, between calls. `data`, if given, is copied in. */
static cl_mem buffer(int slot, size_t bytes, const void *data) {
  static cl_mem buffers[3];
  static size_t sizes[3];
  if (sizes[slot] < bytes) {
    if (buffers[slot]) clReleaseMemObject(buffers[slot]);
    buffers[slot] = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes + 128, NULL, &status);
    CHECK(status);
    sizes[slot] = bytes;
  }
  if (data) CHECK(clEnqueueWriteBuffer(queue, buffers[slot], CL_FALSE, 0, bytes, data, 0, 0, 0));
  return buffers[slot];
}

/* Enough groups of `x` by `y` items to cover `width` by `height`. */
static void launch(cl_kernel kernel, size_t width, size_t height, size_t x, size_t y) {
  size_t local[] = {x, y}, global[] = {(width + x - 1) / x * x, (height + y - 1) / y * y};
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global, local, 0, NULL, NULL));
}

static void fetch(cl_mem from, size_t bytes, void *to) {
  CHECK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}
