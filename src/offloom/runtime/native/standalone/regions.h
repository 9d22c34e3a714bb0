/* What the code that is generated for regions and the runtime know of each other. */

#include "program.h"

typedef int offloom_version(ol_context *context, const ol_value *in);

enum { OFFLOOM_WRITTEN = 1, OFFLOOM_DEEP = 2 };
typedef struct { char *address; ol_buffer *block; } offloom_root;

/* Returns zero if the region must run on the host. Otherwise `offloom_run` must follow. */
int offloom_begin(const char *site, int is_target);
void *offloom_pointer_at(char *address);
/* `bytes` is the size of a variable, or zero for what a pointer leads to. */
offloom_root offloom_find(char *address, ol_index bytes, int flags, const char *name);
/* These fill an array's slots. The first gives the index of the root's own address. */
ol_index offloom_window(ol_value *slots, offloom_root root, ol_index element_bytes);
void offloom_heap(ol_value *slots, ol_index element_bytes, int flags);
void offloom_table(ol_value *slots, int is_of_places);
void offloom_log(ol_value *slots);
/* The region runs on the host if it might write this variable, of which it is given the value. */
void offloom_keep_fixed(const char *address);
/* Tries each that is not null, until one does not decline. */
int offloom_run(offloom_version *first, offloom_version *second, const ol_value *in);

ol_index offloom_block(long address);
void offloom_drain(void);
int omp_get_max_threads(void);

extern const int offloom_out_slots;
void offloom_outcome(int outcome, const ol_value *out);
