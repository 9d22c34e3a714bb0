/* What generated code and the support library know of each other. It includes no header,
   because headers would double the time that a small kernel takes to compile. */

typedef __INT64_TYPE__ ol_index;

/* One slot of a parameter or result list. Integers and bools travel in `i`, both kinds of float
   in `f`. An array takes 2 + 2 * ndim slots: buffer, first element, extents, strides (which count
   elements). */
typedef union { ol_index i; double f; void *p; } ol_value;

/* A counted reference to memory. Generated code sees only `data`. */
typedef struct { void *data; } ol_buffer;

/* A function ends with the number of an outcome, whose values are in `out`, or with one of these. */
enum { OL_DECLINED = -1, OL_STOPPED = -2, OL_DONE = -3 };

typedef struct ol_context ol_context;

/* One part of a launch. Returns OL_DONE, OL_STOPPED or an outcome. */
typedef int ol_task(ol_context *context, const void *captured, ol_index part);

typedef struct {
    /* Memory aligned to 64 bytes, with one reference; null if there is too little. Whatever is
       still held when the function or the task ends is freed then. */
    ol_buffer *(*allocate)(ol_context *context, ol_index bytes, int zeroed);
    /* Both ignore null, and buffers that belong to another context or to an argument. */
    void (*retain)(ol_context *context, ol_buffer *buffer);
    void (*release)(ol_context *context, ol_buffer *buffer);
    /* Runs every part, each thread with a context of its own whose `threads` is 1. Returns OL_DONE,
       or what a failed part returned, with that part's values in `out`. */
    int (*launch)(ol_context *context, ol_task *task, const void *captured, ol_index parts);
    /* Called when `fuel` has run out. Refills it; returns nonzero if the function must stop. */
    int (*poll)(ol_context *context);
    /* Performs a "call" outcome on the values in `out` and leaves its results there, each array
       with one reference. Returns nonzero if the function must stop. */
    int (*call)(ol_context *context, int outcome);
} ol_services;

/* The support library's own fields follow these. */
struct ol_context {
    const ol_services *services;
    ol_value *out; /* room for `offloom_out_slots` */
    ol_index fuel; /* simple steps until the next poll */
    ol_index threads;
};

/* A compiled library exports:
       const int offloom_out_slots;
       int offloom_main(ol_context *context, const ol_value *in); */
