/* What a program without Python tells the code that opens its device. */

extern const struct offloom_program {
    int is_cpu, is_cuda, stores_pointers, kernel_count;
    const char *const *kernels; /* their names */
    const char *code;           /* OpenCL C, or PTX */
    const char *cubin;          /* for the GPU of the machine that linked it, or null */
} offloom_program;

__attribute__((noreturn)) void offloom_fail(const char *format, ...);
