/* Calls that may write the same array take turns.

   A transfer may carry elements that the call left as they were, and so would undo what another
   thread's call has written there meanwhile. The GIL guards the list. */

static Call *claimants;

static int claims_meet(const Call *first, const Call *second) {
    EACH_ARGUMENT(one, first)
        EACH_ARGUMENT(other, second)
            if (one->claim[0] < other->claim[1] && other->claim[0] < one->claim[1])
                return 1;
    return 0;
}

static int must_wait(const Call *call) {
    for (const Call *other = claimants; other; other = other->next_claimant)
        if (other->thread != call->thread && claims_meet(call, other))
            return 1;
    return 0;
}

static int claim_arguments(Call *call) {
    enum { NAP = 100000 };
    EACH_ARGUMENT(argument, call) {
        int is_written = argument->kind && argument->kind->written;
        Bounds span = is_written ? bounds(argument->buffer.owner) : (Bounds){0};
        argument->claim[0] = span.start;
        argument->claim[1] = span.stop;
    }
    call->thread = PyThread_get_thread_ident();
    while (must_wait(call)) {
        yield_to_python(call);
        nanosleep(&(struct timespec){0, NAP}, 0);
        take_gil(call);
        if (call->error)
            return 1;
    }
    call->next_claimant = claimants;
    claimants = call;
    return 0;
}

static void give_up_claims(Call *call) {
    Call **link = &claimants;
    while (*link && *link != call)
        link = &(*link)->next_claimant;
    if (*link)
        *link = call->next_claimant;
}
