/* Hashing an array in blocks, with XXH3 from the system's libxxhash.

   Blocks lie on a grid of addresses, so that copies of different sections can be compared. Helper
   threads hash a large array while its thread is still copying it. */

/* Below SHARED_BYTES, waking a helper disturbs the program more than it saves. */
enum { SHARED_BYTES = 4 << 20, SHARE_SHIFT = 16, MOST_HELPERS = 3, SPIN_NANOSECONDS = 100000 };

static uint64_t (*library_xxh3)(const void *data, size_t bytes);

static uint64_t xxh3(const void *data, size_t bytes) {
    uint64_t hash = library_xxh3(data, bytes);
#ifdef __x86_64__
    /* Version 0.8.1 leaves the wide registers in use, which slows all later SSE code severalfold. */
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper");
#endif
    return hash;
}

static void find_xxh3(void) {
    void *library = dlopen("libxxhash.so.0", RTLD_NOW);
    if (library && !(library_xxh3 = dlsym(library, "XXH3_64bits_dispatch")))
        library_xxh3 = dlsym(library, "XXH3_64bits");
    if (library_xxh3)
        xxh3(folder, sizeof folder); /* Its first call chooses the instructions, without a lock. */
    else
        note("no-xxhash");
}

static int can_hash(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_xxh3);
    return library_xxh3 != 0;
}

/* 16 to 32 blocks, but none under 128 bytes; and from blocks of 4 KiB on, up to 512. */
static int block_shift(uint64_t extent) {
    int bits = 63 - __builtin_clzll(extent | 1);
    return bits <= 11 ? 7 : bits <= 16 ? bits - 4 : bits <= 20 ? 12 : bits - 8;
}

typedef struct {
    const char *data;
    uint64_t address, bytes;
    int shift;
    uint64_t *hashes;
    int is_shared;
} Hashing;

static int block_count(const Hashing *job) {
    return ((job->address + job->bytes - 1) >> job->shift) - (job->address >> job->shift) + 1;
}

static void hash_blocks(const Hashing *job, int first, int stop) {
    uint64_t size = (uint64_t)1 << job->shift, end = job->address + job->bytes;
    uint64_t start = (job->address & -size) + first * size;
    for (int index = first; index < stop; index++, start += size) {
        uint64_t from = start < job->address ? job->address : start;
        uint64_t to = start + size > end ? end : start + size;
        job->hashes[index] = xxh3(job->data + (from - job->address), to - from) + (from - start);
    }
}

/* One job at a time is open to the helpers. */
static struct Helpers {
    pthread_mutex_t owner, lock;
    pthread_cond_t wake;
    pthread_t threads[MOST_HELPERS];
    int are_started, count, avoided_processor;
    Hashing job;
    int blocks, blocks_per_share, shares;
    _Alignas(64) int unclaimed;
    _Alignas(64) int unfinished;
} helpers;
static cpu_set_t all_processors; /* as before OpenMP binds any thread */

static void forget_helpers(void) {
    helpers = (struct Helpers){0};
}

static void hash_shares(void) {
    for (int left = LOAD(helpers.unclaimed); left > 0;) {
        if (!__atomic_compare_exchange_n(&helpers.unclaimed, &left, left - 1, 0, __ATOMIC_ACQ_REL,
                                         __ATOMIC_ACQUIRE))
            continue;
        int first = (helpers.shares - left--) * helpers.blocks_per_share;
        int stop = first + helpers.blocks_per_share;
        hash_blocks(&helpers.job, first, stop < helpers.blocks ? stop : helpers.blocks);
        ADD(helpers.unfinished, -1);
    }
}

static void *help(void *unused) {
    for (;;) {
        hash_shares();
        /* A directive's copies follow each other closely. */
        int64_t until = nanoseconds() + SPIN_NANOSECONDS;
        while (!LOAD(helpers.unclaimed) && nanoseconds() < until)
            sched_yield();
        pthread_mutex_lock(&helpers.lock);
        while (!LOAD(helpers.unclaimed))
            pthread_cond_wait(&helpers.wake, &helpers.lock);
        pthread_mutex_unlock(&helpers.lock);
    }
    return 0;
}

/* The program's signals must never go to them. */
static void start_helpers(void) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    while (helpers.count < MOST_HELPERS && helpers.count + 1 < CPU_COUNT(&all_processors) &&
           !pthread_create(helpers.threads + helpers.count, 0, help, 0))
        pthread_detach(helpers.threads[helpers.count++]);
    pthread_sigmask(SIG_SETMASK, &previous, 0);
    helpers.are_started = 1;
    helpers.avoided_processor = -1;
}

/* Where OpenMP's idle threads spin on all the others, a helper would wake on its caller's. */
static void keep_helpers_away(void) {
    int processor = sched_getcpu();
    if (processor == helpers.avoided_processor || processor < 0)
        return;
    cpu_set_t others = all_processors;
    CPU_CLR(processor, &others);
    for (int index = 0; index < helpers.count; index++)
        pthread_setaffinity_np(helpers.threads[index], sizeof others, &others);
    helpers.avoided_processor = processor;
}

/* The data must stay as it is until the same thread calls `finish_hashing`. */
static void start_hashing(Hashing *job) {
    job->is_shared = job->bytes >= SHARED_BYTES && !pthread_mutex_trylock(&helpers.owner);
    if (!job->is_shared)
        return;
    if (!helpers.are_started)
        start_helpers();
    keep_helpers_away();
    helpers.job = *job;
    helpers.blocks = block_count(job);
    helpers.blocks_per_share = job->shift < SHARE_SHIFT ? 1 << (SHARE_SHIFT - job->shift) : 1;
    helpers.shares = (helpers.blocks - 1) / helpers.blocks_per_share + 1;
    helpers.unfinished = helpers.shares;
    pthread_mutex_lock(&helpers.lock);
    STORE(helpers.unclaimed, helpers.shares);
    pthread_mutex_unlock(&helpers.lock);
    pthread_cond_broadcast(&helpers.wake);
}

static void finish_hashing(Hashing *job) {
    if (!job->is_shared) {
        hash_blocks(job, 0, block_count(job));
        return;
    }
    hash_shares();
    while (LOAD(helpers.unfinished))
        sched_yield();
    pthread_mutex_unlock(&helpers.owner);
}

static int flags_of_hashed(const Hashing *job) {
    enum { WORD = 8, LOOKED_AT = 4096 };
    uint64_t bytes = job->bytes < LOOKED_AT ? job->bytes : LOOKED_AT;
    return HASHED | (bytes <= WORD || !memcmp(job->data, job->data + WORD, bytes - WORD)) * UNIFORM;
}
