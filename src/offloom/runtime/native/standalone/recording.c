/* Events for `offloom profile`. */

static const Recorder *recorder;
static const char *site; /* of what is being done */

static uint32_t text_number(const char *text) {
    return ((uint32_t (*)(const char *))dlsym(RTLD_DEFAULT, "offloom_add_text"))(text);
}

static Event event_about(Block *block, int kind, ol_index start) {
    enum { SITES = 1024 };
    static struct { const char *text; uint32_t number; } sites[SITES];
    __auto_type known = sites + (size_t)site % SITES;
    if (known->text != site)
        known->text = site, known->number = text_number(site);
    Event event = {.kind = kind, .flags = NEEDED, .site = known->number, .start = start,
                   .duration = nanoseconds() - start};
    if (block && !block->name_text) {
        char text[256];
        snprintf(text, sizeof text, ";%.200s;;0;0;;", block->name ? block->name : "linked data");
        block->name_text = text_number(text);
    }
    if (block) {
        event.name = block->name_text, event.mapping = block->mapping;
        event.array = event.address = (uint64_t)block->start, event.bytes = block->size;
    }
    return event;
}

static void record_event(Block *block, int kind, ol_index start) {
    if (!recorder || (block && block->is_scratch))
        return;
    if (kind == ALLOCATE)
        block->mapping = recorder->new_mapping();
    Event event = event_about(block, kind, start);
    recorder->record(&event, 0, 0);
}
