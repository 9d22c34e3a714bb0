/* The directive that a thread is carrying out: its place in the source, and its list items. These
   are the records that clang passes to libomptarget. */

enum {
    IS_TO = 0x1, IS_FROM = 0x2, IS_POINTEE = 0x10, IS_PARAMETER = 0x20, IS_RETURN = 0x40,
    IS_PRIVATE = 0x80, IS_LITERAL = 0x100, IS_IMPLICIT = 0x200,
    MEMBER_SHIFT = 48,
};
#define IS_STRIDED ((int64_t)1 << 44)

typedef struct { int32_t reserved[4]; const char *text; } Location;

typedef struct {
    int32_t count;
    char **bases, **starts;
    int64_t *sizes, *types;
    const char **names; /* null without -g */
    void **mappers;
} Items;

typedef struct Directive {
    Items items;
    uint32_t site;
    int device;      /* once the runtime has told */
    int is_nowait, is_between_devices;
    uint64_t serial; /* tells it from all other executions */
    int64_t last_end;
    Event **arrivals; /* fetches that can be hashed only once it has waited for the device */
    int arrival_count;
    struct Directive *outer;
} Directive;

static __thread Directive *directive;

/* --- Texts are written once, and then known by their addresses. --- */

typedef struct { const void *text, *detail; uint32_t number; } Known;

static void *known_texts;

static void forget_texts(void) {
    known_texts = 0;
}

static int by_addresses(const void *first, const void *second) {
    const Known *one = first, *other = second;
    return one->text != other->text ? (one->text > other->text) - (one->text < other->text)
                                    : (one->detail > other->detail) - (one->detail < other->detail);
}

static uint32_t known_number(const void *text, const void *detail) {
    lock_stream();
    Known **found = tfind(&(Known){text, detail}, &known_texts, by_addresses);
    uint32_t number = found ? (*found)->number : 0;
    unlock_stream();
    return number;
}

static uint32_t add_known(const void *text, const void *detail, const char *written) {
    Known *known = malloc(sizeof(Known));
    if (!known)
        return 0;
    *known = (Known){text, detail, offloom_add_text(written)};
    lock_stream();
    tsearch(known, &known_texts, by_addresses);
    unlock_stream();
    return known->number;
}

/* Clang's text, the binary, and the address in it that a debugger would look up. */
static uint32_t site_number(const Location *location, const char *code) {
    const char *text = location && location->text ? location->text : "";
    uint32_t number = known_number(text, code);
    if (number)
        return number;
    char written[3 * PATH_MAX], path[PATH_MAX] = "";
    Dl_info symbol;
    struct { uint64_t bias; const char *name; } *module = 0; /* the start of a link_map */
    int saved = errno;
    if (dladdr1(code, &symbol, (void **)&module, RTLD_DL_LINKMAP) && module)
        (void)!realpath(*module->name ? module->name : "/proc/self/exe", path);
    errno = saved;
    snprintf(written, sizeof written, "%s\n%s\n%llx", text, path,
             (unsigned long long)code - 1 - (module ? module->bias : 0));
    return add_known(text, code, written);
}

static int is_named(const Items *items, int index) {
    return items->names && items->names[index] && strncmp(items->names[index], ";unknown;", 9);
}

/* A struct has no name of its own. It gets that of its first member, after a caret. */
static uint32_t name_number(const Items *items, int index) {
    int is_holder = !is_named(items, index) && index + 1 < items->count &&
                    (uint64_t)items->types[index + 1] >> MEMBER_SHIFT == (uint64_t)index + 1;
    if (!is_named(items, index + is_holder))
        return 0;
    const char *text = items->names[index + is_holder], *mark = is_holder ? "^" : "";
    uint32_t number = known_number(text, mark);
    if (number)
        return number;
    char written[2 * PATH_MAX];
    snprintf(written, sizeof written, "%s%s", mark, text);
    return add_known(text, mark, written);
}

/* --- Items --- */

static int has_data(const Items *items, int index) {
    return !(items->types[index] & (IS_LITERAL | IS_STRIDED));
}

/* The smallest that holds these bytes, or -1. */
static int item_around(const Items *items, const char *start, uint64_t bytes) {
    int best = -1;
    for (int index = 0; index < items->count; index++)
        if (has_data(items, index) && items->starts[index] <= start &&
            start + bytes <= items->starts[index] + items->sizes[index] &&
            (best < 0 || items->sizes[index] <= items->sizes[best]))
            best = index;
    return best;
}

/* The largest that starts here, or -1. */
static int item_at(const Items *items, const char *start) {
    int best = -1;
    for (int index = 0; index < items->count; index++)
        if (has_data(items, index) && items->starts[index] == start && items->sizes[index] > 0 &&
            (best < 0 || items->sizes[index] > items->sizes[best]))
            best = index;
    return best;
}

static int item_of_type(const Items *items, int64_t type) {
    for (int index = 0; index < items->count; index++)
        if (items->types[index] & type)
            return index;
    return -1;
}

static int item_with_mapper(const Items *items) {
    for (int index = 0; items->mappers && index < items->count; index++)
        if (items->mappers[index])
            return index;
    return -1;
}

static const char *array_of_item(const Items *items, int index) {
    return items->types[index] & IS_POINTEE ? *(char **)items->bases[index] : items->bases[index];
}
