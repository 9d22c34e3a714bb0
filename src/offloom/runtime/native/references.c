/* Counting references. Each context lists its live buffers, so nothing leaks however it ends. */

static void discard(Context *context, Buffer *buffer);

static void enlist(Context *context, Buffer *buffer) {
    buffer->context = context;
    buffer->references = 1;
    buffer->next = context->live;
    buffer->link = &context->live;
    if (buffer->next)
        buffer->next->link = &buffer->next;
    context->live = buffer;
}

static void delist(Buffer *buffer) {
    *buffer->link = buffer->next;
    if (buffer->next)
        buffer->next->link = buffer->link;
}

static void discard_all(Context *context) {
    while (context->live)
        discard(context, context->live);
}

static void serve_retain(ol_context *visible, ol_buffer *handle) {
    Buffer *buffer = (Buffer *)handle;
    if (buffer && buffer->context == (Context *)visible)
        buffer->references++;
}

static void serve_release(ol_context *visible, ol_buffer *handle) {
    Buffer *buffer = (Buffer *)handle;
    if (buffer && buffer->context == (Context *)visible && --buffer->references == 0)
        discard(buffer->context, buffer);
}
