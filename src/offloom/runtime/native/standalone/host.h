/* What the host's code calls. It goes in front of preprocessed text, so it has no directives.

   A site is a place in the source, written as the profiler reads it. */

enum { offloom_read = 1, offloom_write = 2, offloom_keep = 4, offloom_backwards = 8 };
enum { offloom_to = 1, offloom_from = 2, offloom_always = 4, offloom_delete = 8 };
enum { offloom_scalar = 1, offloom_constant = 2 };

/* Memory that one place in the code need not ask about again, until the epoch changes. */
typedef struct { unsigned long epoch, start, size; } offloom_seen;
extern unsigned long offloom_epoch;
/* This thread's. gcc allows no thread-local variable in what a `target` region calls. */
__attribute__((const)) offloom_seen *offloom_caches(void);

void offloom_prepare(offloom_seen *seen, const volatile void *address, unsigned long bytes,
                     int mode, const char *site);

/* Comes before an access. With no bytes it is for the whole block. */
static __inline__ void offloom_touch(offloom_seen *seen, const volatile void *address,
                                     unsigned long bytes, int mode, const char *site) {
    if (__builtin_expect(seen->epoch != offloom_epoch ||
                         (unsigned long)address - seen->start >= seen->size, 0))
        offloom_prepare(seen, address, bytes, mode, site);
}

void offloom_touch_all(const char *site);
/* Before a call of a library, which may use all that it has been given to `keep`. */
void offloom_touch_kept(const char *site);

/* A variable. If it has a guard, it lasts until `offloom_end_scope` is called with that. */
char offloom_declare(const volatile void *start, unsigned long bytes, int flags, const char *name,
                     void *guard);
void offloom_end_scope(void *guard);
void offloom_declare_extent(const volatile void *start, long bytes, const char *name);

/* Whether a construct with this `device` clause, or -1 without one, is for the device. */
int offloom_is_device(long number);
void offloom_enter(const volatile void *start, long bytes, int type, const char *name,
                   const char *site);
void offloom_exit(const volatile void *start, long bytes, int type, const char *site);
void offloom_update(const volatile void *start, long bytes, int type, const char *site);

/* Around a `target` region, whose items come after the first. */
void offloom_begin_target(void);
void offloom_target_item(const volatile void *start, long bytes, int type, const char *name,
                         const char *site);
void offloom_target_on_host(const char *site);
void offloom_end_target(const char *site);
/* While the sum of the changes is positive, this thread's regions run on the host. */
void offloom_stay(int change);
