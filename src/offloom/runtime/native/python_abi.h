/* The parts of CPython's and NumPy 2's binary interfaces that the support library uses.

   Declaring them here means that users need no development headers. The layouts are those of
   64-bit little-endian builds with a GIL, which `support_library.py` checks. */

typedef struct Object { ol_index references; struct Object *type; } Object;

typedef Object *FastFunction(Object *self, Object *const *args, ol_index count, Object *keywords);
typedef struct { const char *name; FastFunction *function; int flags; const char *doc; } MethodDef;
enum { FASTCALL_WITH_KEYWORDS = 0x82 };

extern Object PyFunction_Type, PyFloat_Type, PyLong_Type, _Py_NoneStruct;
extern Object *PyExc_AttributeError, *PyExc_LookupError, *PyExc_Exception;

void Py_IncRef(Object *);
void Py_DecRef(Object *);
int PyType_IsSubtype(Object *, Object *);
Object *PyCFunction_NewEx(MethodDef *, Object *, Object *);
Object *PyCapsule_New(void *, const char *, void *);
void *PyCapsule_GetPointer(Object *, const char *);
int PyCapsule_IsValid(Object *, const char *);
Object *PyType_GenericAlloc(Object *, ol_index);
ol_index PyGC_Collect(void);

Object *PyObject_GetAttr(Object *, Object *);
Object *PyObject_GetAttrString(Object *, const char *);
int PyObject_SetAttr(Object *, Object *, Object *);
Object *PyObject_CallMethod(Object *, const char *, const char *, ...);
Object *PyObject_CallObject(Object *, Object *);
Object *Py_BuildValue(const char *, ...);
Object *PyObject_GetItem(Object *, Object *);
ol_index PyObject_Size(Object *);
int PyObject_RichCompareBool(Object *, Object *, int);
enum { COMPARE_EQUAL = 2 };
Object *PyObject_Vectorcall(Object *, Object *const *, size_t, Object *);

Object *PyFunction_GetCode(Object *);
Object *PyFunction_GetGlobals(Object *);
Object *PyFunction_GetClosure(Object *);
Object *PyFunction_GetDefaults(Object *);
Object *PyFunction_GetKwDefaults(Object *);
Object *PyCell_Get(Object *);
int PyContextVar_Get(Object *, Object *, Object **);

Object *PyDict_GetItemWithError(Object *, Object *);
Object *PyTuple_New(ol_index);
ol_index PyTuple_Size(Object *);
Object *PyTuple_GetItem(Object *, ol_index);
int PyTuple_SetItem(Object *, ol_index, Object *);
Object *PyList_New(ol_index);
ol_index PyList_Size(Object *);
Object *PyList_GetItem(Object *, ol_index);
int PyList_Append(Object *, Object *);

Object *PyBool_FromLong(long);
Object *PyLong_FromLongLong(long long);
long long PyLong_AsLongLongAndOverflow(Object *, int *);
unsigned long long PyLong_AsUnsignedLongLongMask(Object *);
Object *PyFloat_FromDouble(double);
double PyFloat_AsDouble(Object *);
Object *PyComplex_FromDoubles(double, double);
double PyComplex_RealAsDouble(Object *);
double PyComplex_ImagAsDouble(Object *);

Object *PyErr_Occurred(void);
int PyErr_ExceptionMatches(Object *);
void PyErr_Clear(void);
Object *PyErr_NoMemory(void);
void PyErr_SetObject(Object *, Object *);
void PyErr_Fetch(Object **, Object **, Object **);
void PyErr_NormalizeException(Object **, Object **, Object **);
int PyException_SetTraceback(Object *, Object *);
int PyErr_CheckSignals(void);

unsigned long PyThread_get_thread_ident(void);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *);
int PyGILState_Ensure(void);
void PyGILState_Release(int);

/* --- NumPy --- */

typedef struct {
    Object head;
    Object *scalar_type;
    char kind, code, byte_order, unused;
    int number;
    unsigned long long flags;
    ol_index size;
} Dtype;
enum { LAST_PLAIN_DTYPE = 15, FOREIGN_BYTE_ORDER = '>' };

typedef struct {
    Object head;
    char *data;
    int ndim;
    ol_index *shape, *strides;
    Object *base;
    Dtype *dtype;
    int flags;
    Object *weak_references;
    void *buffer_info;
    Object *memory_handler;
} Array;
enum { C_CONTIGUOUS = 1, F_CONTIGUOUS = 2, OWNS_DATA = 4, ALIGNED = 0x100, WRITEABLE = 0x400 };
enum { MOST_AXES = 64, KEEP_ORDER = 2 };

typedef union { ol_index integer; float single[2]; double real[2]; } ScalarValue;
typedef struct { Object head; ScalarValue value; } Scalar;

typedef struct {
    char name[127];
    unsigned char version;
    void *state;
    void *(*allocate)(void *, size_t);
    void *(*allocate_zeroed)(void *, size_t, size_t);
    void *(*reallocate)(void *, void *, size_t);
    void (*free)(void *, void *, size_t);
} MemoryHandler;

static void **numpy_api;
#define PyArray_Type ((Object *)numpy_api[2])
#define PyArray_Scalar ((Object *(*)(void *, Dtype *, Object *))numpy_api[60])
#define PyArray_NewCopy ((Array *(*)(Array *, int))numpy_api[85])
typedef Array *NewArray(Object *, Dtype *, int, ol_index *, ol_index *, void *, int, Object *);
#define PyArray_NewFromDescr ((NewArray *)numpy_api[94])
#define PyArray_SetBaseObject ((int (*)(Array *, Object *))numpy_api[282])
