/* A manifest as `tables.py` links it. Every field is one 64-bit word, and Python keeps alive
   whatever a word points to. */

enum { FUNCTION, ARGUMENT, GLOBAL, CELL, ATTRIBUTE, ITEM, TYPE };
enum { DENSE, ROWS, STRIDED, OVERLAPPING };

/* A test may refuse an object of the right kind: Python then links the manifest again. */
enum {
    IS_WITNESS,     /* the very object */
    EQUALS_WITNESS, /* a string or an int */
    HAS_CODE,       /* a function whose code is the witness */
    HAS_TYPE,
    HAS_LENGTH,
    ASK_PYTHON, /* `detail(object)` gives None, or the arrays to pass */
    PYTHON_INT,
    PYTHON_FLOAT,
    PYTHON_COMPLEX,
    NUMPY_NUMBER,
    NUMPY_ARRAY,
    RESIDENT_ARRAY, /* an `ol.Array` or another library's, whose phantom is passed */
};

typedef struct {
    ol_index ndim, layout, writeable, written, resident;
    struct Device *home; /* of a resident array that is not in the host's memory */
    ol_index order[];
} ArrayKind;

typedef struct {
    ol_index route, source;
    union { ol_index position; Object *key; };
    Object *globals, *builtins; /* the built-ins that go with these globals */
    ol_index test;
    Object *type, *witness; /* the witness of NumPy's numbers and arrays is their dtype */
    union { ol_index length; Object *detail; const ArrayKind *array; };
} Step;

/* Of positions among the arrays that are passed. */
typedef struct { ol_index first, second, overlap; } Pair;

enum { CONSTANT, REACHED, PYTHON_NUMBER, NUMPY_SCALAR, ARRAY, TUPLE, APPLY, CHOICE };

typedef struct Template {
    ol_index form;
    ol_index slots;  /* how many it consumes */
    Object *object;  /* the constant, the dtype, or the keywords of APPLY */
    ol_index number; /* the register, the axes of ARRAY, or how many keywords APPLY has */
    ol_index writeable, resident;
    ol_index count; /* of parts; the first part of APPLY is the function */
    const struct Template *parts;
} Template;

typedef struct {
    ol_index raises;
    const Template *template;
    Object *place;   /* gives an exception the user's line */
    Object *results; /* turns what a call gave into ints, floats and arrays; may be null */
} Outcome;

typedef struct {
    int (*main)(ol_context *, const ol_value *);
    ol_index in_slots, out_slots, array_count, threads;
    ol_index step_count;
    const Step *steps;
    ol_index pair_count;
    const Pair *pairs;
    const Outcome *outcomes;
    Object *chooser, *choice; /* a context variable or null, and the value that it must have */
    const struct DeviceHooks *hooks; /* null if no device and no resident array takes part */
    struct Device *device;           /* null on the CPU */
    struct Module *module;
    Object *phantom_type; /* of new resident arrays */
} Version;

typedef struct {
    Object *function, *code, *fallback;
    ol_index variadic, positional_only, positional, parameters;
    Object *const *names;
    ol_index version_count;
    const Version *const *versions;
} Dispatch;
