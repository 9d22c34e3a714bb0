// Lets Python run a kernel in OCCA's OpenMP mode, on NumPy's memory.
#include <occa.hpp>
#include <vector>

static occa::device device;
static std::vector<occa::memory> wrapped;

extern "C" {
occa::kernel *build(const char *file, const char *name, const char *settings) {
    if (!device.isInitialized())
        device.setup({{"mode", "OpenMP"}});
    occa::json properties = occa::json::parse(settings);
    properties["type_validation"] = false;
    return new occa::kernel(device.buildKernel(file, name, properties));
}
void pass_int(occa::kernel *kernel, int value) { kernel->pushArg(value); }
void pass_double(occa::kernel *kernel, double value) { kernel->pushArg(value); }
void pass_array(occa::kernel *kernel, void *data, long bytes) {
    wrapped.push_back(device.wrapMemory<void>(data, bytes));
    kernel->pushArg(wrapped.back());
}
void run(occa::kernel *kernel) { kernel->run(); }
}
