/* The test double's modules and launches. A library is a module that belongs to no context, and a
   CUkernel is a function of one. */
#include "../ptx/ptx.h"
#include <elf.h>

typedef struct {
    Handle handle;
    const Program *program;
    const Routine *routine;
    int registers, stack_bytes, most_dynamic_bytes;
} Function;

typedef struct { Handle handle; Program *program; Function *functions; } Module;

static const Elf64_Shdr *section(const char *cubin, const char *name) {
    const Elf64_Ehdr *header = (const void *)cubin;
    const Elf64_Shdr *sections = (const void *)(cubin + header->e_shoff);
    const char *names = cubin + sections[header->e_shstrndx].sh_offset;
    for (int n = 0; n < header->e_shnum; n++)
        if (!strcmp(names + sections[n].sh_name, name)) return &sections[n];
    return NULL;
}

/* The section ends each line with a null. */
static char *embedded_ptx(const char *cubin) {
    const Elf64_Shdr *ptx = section(cubin, ".nv_debug_ptx_txt");
    if (!ptx) return NULL;
    char *text = calloc(ptx->sh_size + 1, 1);
    for (size_t n = 0; n < ptx->sh_size; n++) text[n] = cubin[ptx->sh_offset + n] ?: '\n';
    return text;
}

/* What ptxas noted about a kernel. A note is a format, a kind and two bytes, which in format 4
   give the length of what follows: here a symbol's number and a value. */
enum { STACK_NOTE = 0x12, REGISTERS_NOTE = 0x2f };
static int noted(const char *cubin, const char *kernel, int kind) {
    const Elf64_Shdr *notes = section(cubin, ".nv.info");
    if (!notes) return 0;
    const Elf64_Sym *symbols = (const void *)(cubin + section(cubin, ".symtab")->sh_offset);
    const char *names = cubin + section(cubin, ".strtab")->sh_offset;
    const char *note = cubin + notes->sh_offset, *end = note + notes->sh_size;
    for (; note < end; note += 4 + (note[0] == 4 ? *(uint16_t *)(note + 2) : 0)) {
        const uint32_t *words = (const void *)(note + 4);
        if (note[1] == kind && !strcmp(names + symbols[words[0]].st_name, kernel)) return words[1];
    }
    return 0;
}

static int load(Module **module, const char *image, Context *context) {
    bool is_cubin = image && !strncmp(image, ELFMAG, SELFMAG);
    if (!is_cubin && !(image && strstr(image, ".version")))
        return refuse(INVALID_IMAGE, "this is neither a cubin nor PTX");
    char *text = is_cubin ? embedded_ptx(image) : strdup(image);
    if (!text) return refuse(INVALID_IMAGE, "only a cubin built with -lineinfo can be emulated");
    Program *program = parse_program(text);
    if (!program) return INVALID_PTX;
    int target = program->target;
    if (target > capability() || (is_cubin && target / 10 != capability() / 10)) {
        free_program(program);
        return refuse(NO_BINARY_FOR_GPU, "sm_%d code cannot run on sm_%d", target, capability());
    }
    Function *functions = calloc(program->routine_count, sizeof *functions);
    for (int n = 0; n < program->routine_count; n++) {
        const Routine *routine = &program->routines[n];
        functions[n] = (Function){new_handle(FUNCTION, context), program, routine,
                                  is_cubin ? noted(image, routine->name, REGISTERS_NOTE) : 32,
                                  is_cubin ? noted(image, routine->name, STACK_NOTE) : 0,
                                  (48 << 10) - routine->shared_bytes};
    }
    *module = malloc(sizeof **module);
    **module = (Module){new_handle(MODULE, context), program, functions};
    return SUCCESS;
}

static int unload(Module *module) {
    TRY(check_handle(module, MODULE));
    module->handle.kind = DESTROYED;
    for (int n = 0; n < module->program->routine_count; n++)
        module->functions[n].handle.kind = DESTROYED;
    finish_context(module->handle.context);
    free_program(module->program);
    return SUCCESS;
}

static int find_function(Function **function, Module *module, const char *name) {
    TRY(check_handle(module, MODULE));
    for (int n = 0; n < module->program->routine_count; n++) {
        const Routine *routine = module->functions[n].routine;
        if (routine->is_kernel && !strcmp(routine->name, name)) {
            *function = &module->functions[n];
            return SUCCESS;
        }
    }
    return NOT_FOUND;
}

API cuModuleLoadData(Module **module, const void *image) {
    ENTER(NEEDS_CONTEXT);
    return load(module, image, current());
}

/* The options that follow are for a compiler, and are ignored. */
API cuModuleLoadDataEx(Module **module, const void *image) {
    return cuModuleLoadData(module, image);
}

API cuLibraryLoadData(Module **library, const void *image) {
    ENTER(NEEDS_INIT);
    return load(library, image, NULL);
}

API cuModuleUnload(Module *module) { ENTER(NEEDS_CONTEXT); return unload(module); }
API cuLibraryUnload(Module *library) { ENTER(NEEDS_INIT); return unload(library); }

API cuModuleGetFunction(Function **function, Module *module, const char *name) {
    ENTER(NEEDS_CONTEXT);
    return find_function(function, module, name);
}

API cuLibraryGetKernel(Function **kernel, Module *library, const char *name) {
    ENTER(NEEDS_INIT);
    return find_function(kernel, library, name);
}

API cuLibraryGetModule(Module **module, Module *library) {
    ENTER(NEEDS_CONTEXT);
    *module = library;
    return check_handle(library, MODULE);
}

API cuKernelGetFunction(Function **function, Function *kernel) {
    ENTER(NEEDS_CONTEXT);
    *function = kernel;
    return check_handle(kernel, FUNCTION);
}

API cuKernelGetParamInfo(Function *kernel, size_t index, size_t *offset, size_t *bytes) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(kernel, FUNCTION));
    if (index >= kernel->routine->parameter_count) return INVALID_VALUE;
    *offset = kernel->routine->parameters[index].address - PARAMETER_WINDOW;
    if (bytes) *bytes = kernel->routine->parameters[index].bytes;
    return SUCCESS;
}

/* Each quarter of a multiprocessor has 16384 registers, and gives them to warps 256 at a time. */
static int threads_with_registers(const Function *function) {
    return 16384 / (round_up(function->registers ?: 1, 8) * 32) * 4 * 32;
}

static int least(int a, int b) { return a < b ? a : b; }

static int get_attribute(int *value, int attribute, Function *function) {
    TRY(check_handle(function, FUNCTION));
    const int attributes[16] = {
        least(function->routine->most_threads, threads_with_registers(function)),
        function->routine->shared_bytes,
        [3] = function->stack_bytes, function->registers,
        [5] = function->program->target, function->program->target,
        [8] = function->most_dynamic_bytes,
    };
    if (attribute < 0 || attribute >= LENGTH(attributes)) return INVALID_VALUE;
    *value = attributes[attribute];
    return SUCCESS;
}

API cuFuncGetAttribute(int *value, int attribute, Function *function) {
    ENTER(NEEDS_CONTEXT);
    return get_attribute(value, attribute, function);
}

API cuKernelGetAttribute(int *value, int attribute, Function *kernel, int device) {
    ENTER(NEEDS_INIT);
    TRY(check_device(device));
    return get_attribute(value, attribute, kernel);
}

API cuFuncSetAttribute(Function *function, int attribute, int value) {
    ENTER(NEEDS_INIT);
    TRY(check_handle(function, FUNCTION));
    if (attribute != 8) return SUCCESS;
    if (value + function->routine->shared_bytes > 227 << 10) return INVALID_VALUE;
    function->most_dynamic_bytes = value;
    return SUCCESS;
}

API cuKernelSetAttribute(int attribute, int value, Function *kernel, int device) {
    return cuFuncSetAttribute(kernel, attribute, value);
}

API cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Function *function, int threads,
                                                size_t dynamic_bytes) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_handle(function, FUNCTION));
    if (threads < 1) return INVALID_VALUE;
    int by_threads = least(2048, threads_with_registers(function)) / round_up(threads, 32);
    int by_memory = (228 << 10) / (function->routine->shared_bytes + dynamic_bytes + 1024);
    *blocks = least(32, least(by_threads, by_memory));
    return SUCCESS;
}

static void run(void *argument) {
    Launch *launch = argument;
    int error = run_kernel(launch);
    if (!error) return;
    pthread_mutex_lock(&lock);
    count("faults", 1);
    launch->context->error = error;
    pthread_mutex_unlock(&lock);
}

/* `extra` is a list of keys and values, which gives all the arguments in one buffer. */
static int pack_arguments(Launch *launch, void **arguments, void **extra) {
    const Routine *kernel = launch->kernel;
    if (!kernel->parameter_count) return SUCCESS;
    if (!arguments == !extra) return refuse(INVALID_VALUE, "give the arguments in exactly one way");
    if (extra) {
        void *values[3] = {0};
        for (; *extra; extra += 2) values[(uintptr_t)extra[0] % 3] = extra[1];
        if (!values[1] || !values[2] || *(size_t *)values[2] != kernel->parameter_bytes)
            return refuse(INVALID_VALUE, "the arguments take %d bytes", kernel->parameter_bytes);
        memcpy(launch->arguments, values[1], kernel->parameter_bytes);
        return SUCCESS;
    }
    for (int n = 0; n < kernel->parameter_count; n++)
        memcpy(launch->arguments + (kernel->parameters[n].address - PARAMETER_WINDOW), arguments[n],
               kernel->parameters[n].bytes);
    return SUCCESS;
}

API cuLaunchKernel(Function *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                   unsigned by, unsigned bz, unsigned dynamic_bytes, Stream *stream,
                   void **arguments, void **extra) {
    ENTER(NEEDS_CONTEXT);
    TRY(resolve_stream(&stream));
    TRY(check_handle(function, FUNCTION));
    if (function->handle.context && function->handle.context != current())
        return refuse(INVALID_HANDLE, "the function belongs to another context");
    const Routine *kernel = function->routine;
    if (!gx || !gy || !gz || gx > INT32_MAX || gy > 65535 || gz > 65535)
        return refuse(INVALID_VALUE, "a grid cannot be %u x %u x %u", gx, gy, gz);
    if (!bx || !by || !bz || bx > 1024 || by > 1024 || bz > 64 ||
        bx * by * bz > kernel->most_threads)
        return refuse(INVALID_VALUE, "a block of %s cannot be %u x %u x %u; it may have %d threads",
                      kernel->name, bx, by, bz, kernel->most_threads);
    if (bx * by * bz > threads_with_registers(function))
        return refuse(LAUNCH_OUT_OF_RESOURCES, "a thread has %d registers", function->registers);
    if ((int64_t)dynamic_bytes > function->most_dynamic_bytes)
        return refuse(INVALID_VALUE, "%u bytes of shared memory are too many", dynamic_bytes);

    Launch *launch = malloc(sizeof *launch + kernel->parameter_bytes);
    *launch = (Launch){current(), function->program, kernel, {gx, gy, gz}, {bx, by, bz},
                       dynamic_bytes};
    int error = pack_arguments(launch, arguments, extra);
    if (error) free(launch);
    else enqueue(stream, run, launch);
    return error;
}

typedef struct { unsigned grid[3], block[3], dynamic_bytes; Stream *stream; } Configuration;

API cuLaunchKernelEx(const Configuration *c, Function *function, void **arguments, void **extra) {
    return cuLaunchKernel(function, c->grid[0], c->grid[1], c->grid[2], c->block[0], c->block[1],
                          c->block[2], c->dynamic_bytes, c->stream, arguments, extra);
}
