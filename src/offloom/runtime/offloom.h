/* What generated code and the support library know of each other. It includes no header,
   because headers would double the time that a small kernel takes to compile. */

typedef __INT64_TYPE__ ol_index;
#ifdef __SIZEOF_INT128__
typedef __int128 ol_wide;
typedef unsigned __int128 ol_unsigned_wide;
#elif defined __BITINT_MAXWIDTH__
typedef _BitInt(128) ol_wide;
typedef unsigned _BitInt(128) ol_unsigned_wide;
#endif

/* One slot of a parameter or result list. Integers and bools travel in `i`, both kinds of float
   in `f` (`single` is for a kernel's arguments). An array takes 2 + 2 * ndim slots: buffer, first
   element, extents, strides (which count elements). */
typedef union { ol_index i; double f; float single; void *p; } ol_value;

/* A counted reference to memory. Generated code sees only `data`. */
typedef struct { void *data; } ol_buffer;

/* A function ends with the number of an outcome, whose values are in `out`, or with one of these.
   OL_AGAIN says that it has had Python move its arguments, and has done nothing else. */
enum { OL_DECLINED = -1, OL_STOPPED = -2, OL_DONE = -3, OL_AGAIN = -4 };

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
    /* In a part of a launch: the buffer, unless it is null, now belongs to the launch's context. */
    void (*give)(ol_context *context, ol_buffer *buffer);
} ol_services;

/* --- Code for a device. An array's address is always a host address, though there may be no
   memory behind it; the runtime knows which device memory mirrors it, and what is stale where. --- */

enum { OL_HOST, OL_DEVICE };
/* OL_WRITE alone promises that every element of the section is overwritten. */
enum { OL_READ = 1, OL_WRITE = 2 };
/* What a new buffer holds. OL_NUMBERS is nothing yet, and says that kernels will leave numbers
   there, such as a reduction's result: a profile counts its traffic apart from that of arrays. */
enum { OL_UNSET, OL_ZEROS, OL_NUMBERS };

/* Of a section: the indices from `first` to `last`, as far as they lie within the extent. */
typedef struct { ol_index first, last, extent, stride; } ol_axis;

/* A number of `bytes` bytes, or an array whose elements have that size and start at `value.p`.
   A kernel receives an array as two arguments: device memory, and an int64 offset in bytes. */
typedef struct { ol_value value; int bytes, is_array; ol_buffer *buffer; } ol_argument;

/* Groups are numbered along one axis, and their lanes along two. The kernel is the module's
   `kernel_N`. Its first two arguments are the status words, and the int64 that it must add to its
   group's number.

   The status words are 2 + offloom_out_slots `ol_value`s in device memory. The first int32 is zero
   while all is well. A lane that fails swaps 1 in, and if it was the first, stores its
   outcome in the second word and the outcome's values after that. The host stores -1 to stop a
   kernel, and long loops look at the word now and then. */
typedef struct {
    int kernel, may_fail;
    /* The module must be built with WIDE defined, as it must be for an array that reaches over
       2^31 elements or more. Otherwise kernels compute addresses in 32 bits. */
    int wide;
    ol_index groups, lanes_x, lanes_y;
} ol_grid;

/* Each returns nonzero if the function must stop. A kernel's failure is noticed some time later,
   at the latest before the host reads a result or calls Python, and takes the place of whatever
   outcome the function then ends with. All ignore null buffers. */
typedef struct {
    /* Declares that a new buffer holds nothing yet, or zeros, so that nothing need be sent. Its
       device memory has `bytes` bytes, even if it was allocated with none on the host. Any other
       buffer starts out valid where it came from. */
    int (*fresh)(ol_context *context, ol_buffer *buffer, ol_index bytes, int contents);
    /* Makes a section fit to be used on one side, moving what is stale there if it is to be read,
       and marks it stale on the other side if it is to be written. */
    int (*use)(ol_context *context, ol_buffer *buffer, const void *data, ol_index element_bytes,
               int ndim, const ol_axis *axes, int side, int mode);
    /* Starts a kernel, unless there are no groups, and does not wait for it. */
    int (*enqueue)(ol_context *context, const ol_grid *grid, int count,
                   const ol_argument *arguments);
} ol_device_services;

/* The support library's own fields follow these. */
struct ol_context {
    const ol_services *services;
    const ol_device_services *device; /* null on the CPU, and inside the tasks of a launch */
    ol_value *out; /* room for `offloom_out_slots` */
    ol_index fuel; /* simple steps until the next poll */
    ol_index threads;
};

/* A compiled library exports:
       const int offloom_out_slots;
       int offloom_main(ol_context *context, const ol_value *in); */
