/* Opening the device, loading the program's kernels, and copying. */

static Device device;
static void **kernels;

static void *needed(void *memory) {
    if (!memory)
        offloom_fail("the host is out of memory");
    return memory;
}

#define RANGE(start, stop) (&(Set){(Comb[]){run(start, stop)}, (stop) > (start)})

static void apply(Set *set, int operation, const Set *operand) {
    static Set scratch;
    change(set, operation, operand, &scratch);
    needed(set->broken ? 0 : set);
}

static void must(int code, const char *doing) {
    if (code == NO_ROOM)
        offloom_fail("the device is out of memory");
    if (code)
        offloom_fail("the %s driver failed with error %d while %s",
                     offloom_program.is_cuda ? "CUDA" : "OpenCL", code, doing);
}

__attribute__((noreturn)) static void lacks(const char *what, const char *remedy) {
    offloom_fail("%s.\n  %s" OTHER_REMEDY ".", what, remedy);
}

static void *function_of(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    if (!function && !(function = dlsym(device.is.library, name)))
        offloom_fail("the driver is too old: it lacks %s", name);
    return function;
}

/* The arguments must have the very types that the function takes. */
#define CALL(result, name, ...) ((result (*)())function_of(#name))(__VA_ARGS__)

static int wanted_device(const char *family) {
    const char *name = getenv("OFFLOOM_DEVICE");
    size_t length = strlen(family);
    return name && !strncmp(name, family, length) && name[length] == ':' ? atoi(name + length + 1) : 0;
}

static void open_cuda(void) {
    int own;
    void *module;
    if (!(device.is.library = dlopen("libcuda.so.1", RTLD_NOW)))
        lacks("the NVIDIA driver (libcuda.so.1) was not found", "Install it");
    if (CALL(int, cuInit, 0) || CALL(int, cuDeviceGet, &own, wanted_device("cuda")))
        lacks("the NVIDIA driver sees no such GPU", "Look at `nvidia-smi` and at OFFLOOM_DEVICE");
    must(CALL(int, cuDevicePrimaryCtxRetain, &device.is.context, own), "starting");
    must(CALL(int, cuCtxPushCurrent_v2, device.is.context), "starting");
    if (offloom_program.kernel_count &&
        (!offloom_program.cubin || CALL(int, cuModuleLoadData, &module, offloom_program.cubin)))
        must(CALL(int, cuModuleLoadData, &module, offloom_program.code),
             "loading the kernels; it may be older than the NVRTC that built them");
    for (int index = 0; index < offloom_program.kernel_count; index++)
        must(CALL(int, cuModuleGetFunction, kernels + index, module, offloom_program.kernels[index]),
             "loading the kernels");
    CALL(int, cuCtxPopCurrent_v2, &module);
    device.backend = &offloom_cuda;
    device.is.most_groups = 0x7fffffff;
}

/* GPUs come first. */
static void *find_opencl_device(int wanted) {
    enum { MOST = 64, GPU = 4, ALL_OTHERS = 2 | 8 };
    void *platforms[MOST], *found[MOST];
    unsigned platform_count = 0, count;
    CALL(int, clGetPlatformIDs, MOST, platforms, &platform_count);
    for (unsigned long type = GPU; type <= ALL_OTHERS; type += ALL_OTHERS - GPU)
        for (unsigned index = 0; index < platform_count && index < MOST; index++) {
            if (CALL(int, clGetDeviceIDs, platforms[index], type, MOST, found, &count))
                continue;
            if (wanted < (int)count)
                return found[wanted];
            wanted -= count;
        }
    lacks("there is no such OpenCL device", "Install a driver, such as `pocl-opencl-icd`");
}

static void open_opencl(void) {
    enum { SINGLE_CONFIG = 0x101B, CORRECTLY_ROUNDED = 1 << 7, BUILD_LOG = 0x1183 };
    if (!(device.is.library = dlopen("libOpenCL.so.1", RTLD_NOW)))
        lacks("libOpenCL.so.1 was not found", "Install a driver, such as `pocl-opencl-icd`");
    void *own = find_opencl_device(wanted_device("opencl")), *none = 0;
    int code;
    device.is.context = CALL(void *, clCreateContext, none, 1, &own, none, none, &code);
    must(code, "starting");
    device.is.queue = CALL(void *, clCreateCommandQueue, device.is.context, own, 0UL, &code);
    must(code, "starting");
    device.backend = &offloom_opencl;
    device.is.most_groups = 0x7fffffff / 1024;
    if (!offloom_program.kernel_count)
        return;

    unsigned long floats = 0;
    CALL(int, clGetDeviceInfo, own, SINGLE_CONFIG, sizeof floats, &floats, none);
    const char *options = floats & CORRECTLY_ROUNDED
                              ? "-cl-std=CL1.2 -w -DWIDE -cl-fp32-correctly-rounded-divide-sqrt"
                              : "-cl-std=CL1.2 -w -DWIDE";
    void *program = CALL(void *, clCreateProgramWithSource, device.is.context, 1,
                         &offloom_program.code, none, &code);
    must(code, "loading the kernels");
    if (CALL(int, clBuildProgram, program, 1, &own, options, none, none)) {
        static char log[1 << 16];
        CALL(int, clGetProgramBuildInfo, program, own, BUILD_LOG, sizeof log - 1, log, none);
        offloom_fail("the OpenCL compiler did not build the kernels:\n%.800s", log);
    }
    for (int index = 0; index < offloom_program.kernel_count; index++) {
        kernels[index] = CALL(void *, clCreateKernel, program, offloom_program.kernels[index], &code);
        must(code, "loading the kernels");
    }
}

static void open_device(void) {
    kernels = needed(calloc(offloom_program.kernel_count + 1, sizeof *kernels));
    offloom_program.is_cuda ? open_cuda() : open_opencl();
    const char *missing = device.backend->bind(device.is.library);
    if (missing)
        offloom_fail("the driver is too old: it lacks %s", missing);
}

static ol_index nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void finish(void) {
    static void *marker;
    int code;
    ol_index start = nanoseconds();
    must(device.backend->mark(&device, &marker), "waiting");
    while ((code = device.backend->reach(&device, marker, nanoseconds() - start)) == PENDING) {}
    must(code, "running a kernel or a copy");
}

static void start_copy(int side, char *host, void *memory, ol_index place, Comb comb) {
    Side near = {host, comb.start, {comb.pitch}}, far = {memory, place + comb.start, {comb.pitch}};
    Box box = {side, comb.width, {comb.count, 1}, side ? far : near, side ? near : far};
    int code = device.backend->copy(&device, &box);
    for (ol_index row = 0; code == TOO_INTRICATE && row < comb.count; row++) {
        ol_index start = comb.start + row * comb.pitch;
        start_copy(side, host, memory, place, run(start, start + comb.width));
    }
    must(code == TOO_INTRICATE ? 0 : code, "copying");
}

/* Each argument that is an array lies at its place. */
static void start_kernel(const ol_grid *grid, void *status, int count, const ol_argument *arguments,
                         const Side *places) {
    ol_index first = 0;
    void *values[2 + 2 * count];
    size_t sizes[2 + 2 * count];
    int passed = 0;
#define PASS(value, size) (values[passed] = (void *)&(value), sizes[passed++] = size)
    PASS(status, sizeof status);
    PASS(first, sizeof first);
    for (int index = 0; index < count; index++)
        if (arguments[index].is_array) {
            PASS(places[index].memory, sizeof(void *));
            PASS(places[index].offset, sizeof(ol_index));
        } else {
            PASS(arguments[index].value, arguments[index].bytes);
        }
#undef PASS
    KernelCall call = {kernels[grid->kernel], 0, grid->lanes_x, grid->lanes_y, passed, values, sizes};
    for (; first < grid->groups; first += call.groups) {
        call.groups = least(grid->groups - first, device.is.most_groups);
        must(device.backend->launch(&device, &call), "launching a kernel");
    }
}
