/* A test double of cuBLAS: matrix products only, on the driver double's memory and streams. */
#include "driver/driver.h"
#include <complex.h>

EXPORT void *double_contents(u64 address, size_t bytes);
API double_enqueue(const char *call, Stream *stream, void (*run)(void *), void *argument);
API cuCtxGetCurrent(Context **context);

enum { STATUS_NOT_INITIALIZED = 1, STATUS_INVALID_VALUE = 7, STATUS_EXECUTION_FAILED = 13 };
enum { PLAIN, TRANSPOSED, CONJUGATED };

typedef struct { Context *context; Stream *stream; } Blas;
typedef struct { int form; u64 address; int64_t leading; void *data; } Matrix;
typedef struct { int64_t m, n, k; Matrix a, b, c; double complex alpha, beta; } Product;

static int complain(int status, const char *reason) {
    fprintf(stderr, "cuBLAS test double: status %d: %s\n", status, reason);
    return status;
}

API cublasCreate_v2(Blas **blas) {
    Context *context;
    if (cuCtxGetCurrent(&context) || !context)
        return complain(STATUS_NOT_INITIALIZED, "this thread has no current context");
    *blas = malloc(sizeof **blas);
    **blas = (Blas){context};
    return SUCCESS;
}

API cublasDestroy_v2(Blas *blas) {
    if (!blas || !blas->context) return STATUS_NOT_INITIALIZED;
    blas->context = NULL;
    return SUCCESS;
}

API cublasSetStream_v2(Blas *blas, Stream *stream) {
    if (!blas || !blas->context) return STATUS_NOT_INITIALIZED;
    blas->stream = stream;
    return SUCCESS;
}

API cublasSetMathMode(Blas *blas, int mode) {
    return blas && blas->context ? SUCCESS : STATUS_NOT_INITIALIZED;
}

/* `rows` and `columns` are those of the matrix once its form has been applied. */
static int locate(Matrix *matrix, int64_t rows, int64_t columns, size_t size) {
    int64_t inner = matrix->form ? columns : rows, outer = matrix->form ? rows : columns;
    if (matrix->form < PLAIN || matrix->form > CONJUGATED || rows < 0 || columns < 0)
        return complain(STATUS_INVALID_VALUE, "an operation or an extent is illegal");
    if (matrix->leading < 1 || matrix->leading < inner)
        return complain(STATUS_INVALID_VALUE, "a leading dimension is too small");
    if (!rows || !columns) return SUCCESS;
    matrix->data = double_contents(matrix->address, ((outer - 1) * matrix->leading + inner) * size);
    if (matrix->data && matrix->address % size == 0) return SUCCESS;
    return complain(STATUS_EXECUTION_FAILED, "a matrix is misaligned or not all in device memory");
}

static int start(const char *call, Blas *blas, Product p, size_t size, void (*run)(void *)) {
    Context *context;
    if (!blas || cuCtxGetCurrent(&context) || !context || context != blas->context)
        return complain(STATUS_NOT_INITIALIZED, "the handle's context is not current");
    TRY(locate(&p.a, p.m, p.k, size));
    TRY(locate(&p.b, p.k, p.n, size));
    TRY(locate(&p.c, p.m, p.n, size));
    Product *work = memcpy(malloc(sizeof p), &p, sizeof p);
    if (!double_enqueue(call, blas->stream, run, work)) return SUCCESS;
    free(work);
    return STATUS_EXECUTION_FAILED;
}

#define GEMM_ENTRY(letter, T, suffix, Index)                                                       \
    API cublas##letter##gemm##suffix(Blas *blas, int form_a, int form_b, Index m, Index n,         \
                                     Index k, const T *alpha, u64 a, Index lda, u64 b, Index ldb,  \
                                     const T *beta, u64 c, Index ldc) {                            \
        Product p = {m, n, k, {form_a, a, lda}, {form_b, b, ldb}, {PLAIN, c, ldc}, *alpha, *beta}; \
        return start(__func__, blas, p, sizeof(T), multiply_##letter);                             \
    }

/* Matrices are stored by columns. C is not read if beta is zero. */
#define GEMM(letter, T)                                                                            \
    static T element_##letter(const Matrix *x, int64_t row, int64_t column) {                      \
        T value = ((T *)x->data)[x->form ? column + row * x->leading : row + column * x->leading]; \
        return x->form == CONJUGATED ? conj(value) : value;                                        \
    }                                                                                              \
    static void multiply_##letter(void *argument) {                                                \
        Product *p = argument;                                                                     \
        for (int64_t j = 0; j < p->n; j++)                                                         \
            for (int64_t i = 0; i < p->m; i++) {                                                   \
                T sum = 0, *c = (T *)p->c.data + i + j * p->c.leading;                             \
                for (int64_t k = 0; k < p->k; k++)                                                 \
                    sum += element_##letter(&p->a, i, k) * element_##letter(&p->b, k, j);          \
                *c = (T)p->alpha * sum + (p->beta == 0 ? 0 : (T)p->beta * *c);                     \
            }                                                                                      \
    }                                                                                              \
    GEMM_ENTRY(letter, T, _v2, int)                                                                \
    GEMM_ENTRY(letter, T, _v2_64, int64_t)

GEMM(S, float)
GEMM(D, double)
GEMM(C, float complex)
GEMM(Z, double complex)
