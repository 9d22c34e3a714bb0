/* This process's files. Events go into a shared mapping, so they outlive any death of the process.

   No descriptor stays open, since the program may close or reuse it. */

enum { FIRST_WINDOW = 64 << 10, LARGEST_WINDOW = 4 << 20 };

typedef struct Window { char *memory; uint64_t start, stop; struct Window *older; } Window;

/* Of the stream and all tables. It is recursive because the probe's own `free` may record. */
static pthread_mutex_t stream_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static char folder[PATH_MAX - 64], events_path[PATH_MAX];
static Header *header;
static Window *window;
static uint64_t position;
static int has_failed;

static void lock_stream(void) {
    pthread_mutex_lock(&stream_lock);
}

static void unlock_stream(void) {
    pthread_mutex_unlock(&stream_lock);
}

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Leaves an empty file, which tells the command a fact about the run. */
static void note(const char *fact) {
    char path[PATH_MAX];
    int saved = errno;
    snprintf(path, sizeof path, "%s/%s", folder, fact);
    int file = *folder ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file >= 0)
        close(file);
    errno = saved;
}

static void fail(void) {
    has_failed = 1;
    if (header)
        header->is_cut_short = 1;
    note("cut-short");
}

static uint64_t rank_plus_one(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                        "PALS_RANKID", "SLURM_PROCID"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        if (getenv(names[index]))
            return strtoull(getenv(names[index]), 0, 10) + 1;
    return 0;
}

static int open_events(void) {
    if (header)
        return open(events_path, O_RDWR | O_CLOEXEC);
    snprintf(events_path, sizeof events_path, "%s/XXXXXX.events", folder);
    return mkostemps(events_path, strlen(".events"), O_CLOEXEC);
}

/* Growing past this limit would raise a signal in the program. */
static int may_grow_to(uint64_t bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) || bytes <= limit.rlim_cur;
}

/* Windows overlap, so that an event lies within one. Old ones stay, since hashes may come late. */
static void add_window(uint64_t room) {
    uint64_t start = position - position % sysconf(_SC_PAGESIZE);
    uint64_t bytes = room + FIRST_WINDOW + (start < LARGEST_WINDOW ? start : LARGEST_WINDOW);
    int saved = errno, file = open_events();
    Window *next = malloc(sizeof(Window));
    /* The space is taken now, or a full disk would be a SIGBUS. */
    char *memory = file < 0 || !next || !may_grow_to(start + bytes) ||
                           posix_fallocate(file, start, bytes)
                       ? MAP_FAILED
                       : mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, start);
    if (memory == MAP_FAILED) {
        free(next);
        fail();
    } else {
        if (window)
            madvise(window->memory, window->stop - window->start, MADV_DONTNEED);
        *next = (Window){memory, start, start + bytes, window};
        window = next;
    }
    if (window && !header) {
        header = (Header *)memory;
        *header = (Header){getpid(), rank_plus_one()};
        position = sizeof(Header);
    }
    if (file >= 0)
        close(file);
    errno = saved;
}

/* These need the lock. */
static int has_room(uint64_t bytes) {
    if (*folder && !has_failed && (!window || position + bytes > window->stop))
        add_window(bytes);
    return *folder && !has_failed;
}

/* Returns where the event is, or null. Without a payload, its room holds zeros. */
static Event *append(const Event *event, const void *payload, uint32_t bytes) {
    uint32_t length = sizeof(Event) + (bytes + 7) / 8 * 8;
    if (!has_room(length))
        return 0;
    Event *place = (Event *)(window->memory + position - window->start);
    *place = *event;
    if (payload)
        memcpy(place + 1, payload, bytes);
    STORE(place->length, length);
    position += length;
    return place;
}

EXPORTED void offloom_define_text(uint32_t number, const char *text) {
    char path[PATH_MAX + 8];
    lock_stream();
    if (has_room(0)) {
        snprintf(path, sizeof path, "%s.texts", events_path);
        int saved = errno, file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        struct iovec parts[] = {{&number, sizeof number}, {(char *)text, strlen(text) + 1}};
        if (file < 0 || writev(file, parts, 2) != (ssize_t)(sizeof number + parts[1].iov_len))
            fail();
        if (file >= 0)
            close(file);
        errno = saved;
    }
    unlock_stream();
}

EXPORTED uint32_t offloom_add_text(const char *text) {
    static uint32_t count;
    uint32_t number = ADD(count, 1);
    offloom_define_text(number, text);
    return number;
}

/* The next event starts new files. A forked child has the lock, but under its parent's name. */
static void forget_stream(void) {
    stream_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    header = 0;
    window = 0;
    position = has_failed = 0;
}

/* An empty name ends the recording. No hashes may be outstanding. */
EXPORTED void offloom_record_in(const char *place) {
    lock_stream();
    for (Window *older; window; window = older) {
        older = window->older;
        munmap(window->memory, window->stop - window->start);
        free(window);
    }
    header = 0;
    position = has_failed = 0;
    snprintf(folder, sizeof folder, "%s", place);
    unlock_stream();
}

/* Gives the file's name, which is empty if there is none, its length, and the probe's own time. */
EXPORTED const char *offloom_stream(uint64_t numbers[2]) {
    lock_stream();
    has_room(0);
    numbers[0] = position;
    numbers[1] = header ? header->own_nanoseconds : 0;
    const char *path = header ? events_path : "";
    unlock_stream();
    return path;
}
