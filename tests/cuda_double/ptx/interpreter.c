/* Runs one thread of a kernel for the test double, checking every access to memory. */
#include "machine.h"

enum { LOOP_TRIPS_IN_A_TURN = 1000 };

void fault(Machine *m, Block *block, Thread *thread, int error, const char *reason) {
    const char *text = thread->next[-1].text;
    fprintf(stderr,
            "CUDA test double: fault %d in %s, block (%lu, %lu, %lu), thread %ld: %s: %.*s\n",
            error, m->launch->kernel->name, block->index[0], block->index[1], block->index[2],
            thread - block->threads, reason, (int)strcspn(text, "\n"), text);
    longjmp(m->failure, error);
}

static char *local_memory(Machine *m, Thread *thread) {
    return (char *)(thread->r + m->launch->program->registers);
}

/* The memory that the instruction may reach around an address. It has no bytes if there is none. */
static Allocation region(Machine *m, Block *block, Thread *thread, const Instruction *i,
                         u64 address) {
    const Launch *launch = m->launch;
    u64 window = address / WINDOW_BYTES * WINDOW_BYTES;
    Space space = i->space;
    if (window == SHARED_WINDOW && (!space || space == SHARED))
        return (Allocation){window, m->shared_bytes, block->shared};
    if (window == LOCAL_WINDOW && (!space || space == LOCAL || space == PARAMETER))
        return (Allocation){window, launch->program->local_bytes, local_memory(m, thread)};
    if (window == PARAMETER_WINDOW && (!space || space == PARAMETER) && i->action == LOAD)
        return (Allocation){window, launch->kernel->parameter_bytes, (char *)launch->arguments};
    if (space && space != GLOBAL && space != CONSTANT) return (Allocation){0};
    Allocation *recent = &m->recent[(i - launch->program->instructions) % LENGTH(m->recent)];
    if (!holds(recent, address, 1)) {
        pthread_mutex_lock(&lock);
        *recent = allocation_at(address);
        pthread_mutex_unlock(&lock);
        if (recent->memory == DEVICE && recent->context != launch->context) recent->bytes = 0;
    }
    return *recent;
}

static void *locate(Machine *m, Block *block, Thread *thread, const Instruction *i, u64 address) {
    if (i->space == SHARED) address = (uint32_t)address;
    Allocation found = region(m, block, thread, i, address);
    bool inside = holds(&found, address, i->type.bits / 8);
    if (inside && !(address & (i->alignment - 1))) return found.data + (address - found.address);
    char reason[80];
    snprintf(reason, sizeof reason, "%#lx is %s", address, inside ? "misaligned" : "out of bounds");
    thread->next = i + 1;
    fault(m, block, thread, inside ? MISALIGNED_ADDRESS : ILLEGAL_ADDRESS, reason);
}

static u64 load(volatile void *at, int bits) {
    return bits == 64   ? *(volatile u64 *)at
           : bits == 32 ? *(volatile uint32_t *)at
           : bits == 16 ? *(volatile uint16_t *)at
                        : *(volatile uint8_t *)at;
}

static void store(volatile void *at, int bits, u64 value) {
    if (bits == 64) *(volatile u64 *)at = value;
    else if (bits == 32) *(volatile uint32_t *)at = value;
    else if (bits == 16) *(volatile uint16_t *)at = value;
    else *(volatile uint8_t *)at = value;
}

/* Another stream may be writing the same word. */
static bool replace(void *at, int bits, u64 old, u64 new) {
    return bits == 64   ? __sync_bool_compare_and_swap((u64 *)at, old, new)
           : bits == 32 ? __sync_bool_compare_and_swap((uint32_t *)at, old, new)
                        : __sync_bool_compare_and_swap((uint16_t *)at, old, new);
}

void run_thread(Machine *m, Block *block, Thread *thread) {
    const Program *program = m->launch->program;
    const Instruction *next = thread->next;
    u64 *r = thread->r;
    for (int trips = 0; trips < LOOP_TRIPS_IN_A_TURN;) {
        const Instruction *i = next++;
        if (!(value_of(i->guard, r) & 1)) continue;
        u64 a = value_of(i->a, r), b = value_of(i->b, r), c = value_of(i->c, r);
        if (i->action == COMPUTE) {
            r[i->result] = i->operation(i, r, a, b, c);
            continue;
        }
        int bits = i->type.bits;
        switch (i->action) {
        case LOAD:
            r[i->result] = extend(load(locate(m, block, thread, i, a), bits), i->type);
            break;
        case STORE: store(locate(m, block, thread, i, a), bits, b); break;
        case ATOMIC: {
            void *at = locate(m, block, thread, i, a);
            bool shared = i->space == SHARED || a - SHARED_WINDOW < WINDOW_BYTES;
            Operation *operation = shared ? i->unadjusted : i->operation;
            u64 old;
            do old = load(at, bits);
            while (!replace(at, bits, old, operation(i, r, old, b, c)));
            r[i->result] = old;
            break;
        }
        case COPY: memcpy(local_memory(m, thread) + a, local_memory(m, thread) + b, c); break;
        case BRANCH:
            next = program->instructions + i->target + (uint32_t)a;
            trips += next <= i;
            break;
        case CALL:
            thread->next = next;
            for (int n = 0; n < thread->depth; n++)
                if (thread->calls[n]->target == i->target || n + 1 == LENGTH(thread->calls))
                    fault(m, block, thread, LAUNCH_FAILED, "the calls are recursive or too deep");
            thread->calls[thread->depth++] = i;
            next = program->instructions + program->routines[i->target].start;
            break;
        case RETURN:
            if (thread->depth) {
                next = thread->calls[--thread->depth] + 1;
                break;
            }
            /* fall through */
        case EXIT: thread->state = EXITED; return;
        case TRAP: thread->next = next; fault(m, block, thread, LAUNCH_FAILED, "a trap");
        default: thread->next = next; thread->state = WAITING; return;
        }
    }
    thread->next = next;
}
