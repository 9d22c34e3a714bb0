/* Decides which of a kernel's threads the test double runs next, and lets them meet. The order is
   repeatable but awkward: a thread runs as far ahead as it can, the direction through a block keeps
   changing, and blocks start in descending runs. */
#include "machine.h"

enum { RESIDENT_BLOCKS = 16, BLOCKS_IN_A_RUN = 4, PASSES_IN_A_TURN = 256 };

static const Instruction *awaited(const Thread *thread) {
    return thread->state == WAITING ? thread->next - 1 : NULL;
}

/* --- Warps */

static uint32_t members(const Thread *thread) {
    const Instruction *i = awaited(thread);
    Operand mask = i->action == WARP_BARRIER ? i->a : i->action <= BALLOT ? i->b : i->d;
    return value_of(mask, thread->r);
}

/* The lane that a shuffle reads, or -1 if that is outside the lane's segment. */
static int source_lane(const Instruction *i, const u64 *r, int lane) {
    int b = value_of(i->b, r) & 31, c = value_of(i->c, r), segment = c >> 8 & 31;
    int limit = (lane & segment) | (c & 31 & ~segment);
    if (i->action == SHUFFLE_UP) return lane - b >= limit ? lane - b : -1;
    int source = i->action == SHUFFLE_DOWN        ? lane + b
                 : i->action == SHUFFLE_BUTTERFLY ? lane ^ b
                                                  : (lane & segment) | (b & ~segment);
    return source <= limit ? source : -1;
}

static void exchange(Thread *warp, uint32_t present) {
    u64 offered[32];
    memset(offered, GARBAGE, sizeof offered);
    uint32_t ballot = 0;
    for (int lane = 0; lane < 32; lane++) {
        if (!(present >> lane & 1)) continue;
        offered[lane] = value_of(awaited(&warp[lane])->a, warp[lane].r);
        ballot |= (offered[lane] & 1) << lane;
    }
    for (int lane = 0; lane < 32; lane++) {
        if (!(present >> lane & 1)) continue;
        const Instruction *i = awaited(&warp[lane]);
        u64 *r = warp[lane].r;
        switch (i->action) {
        case WARP_BARRIER: break;
        case ACTIVE_MASK: r[i->result] = present; break;
        case VOTE_ALL: r[i->result] = ballot == present; break;
        case VOTE_ANY: r[i->result] = ballot != 0; break;
        case VOTE_UNIFORM: r[i->result] = !ballot || ballot == present; break;
        case BALLOT: r[i->result] = ballot; break;
        default: {
            int source = source_lane(i, r, lane);
            r[i->result] = offered[source < 0 ? lane : source];
            r[i->second_result] = source >= 0;
        }
        }
        warp[lane].state = READY;
    }
}

/* Lets a thread's instruction for the warp go ahead, if all whom it names have come or exited. */
static bool meet_in_warp(Machine *m, Block *block, int number) {
    Thread *thread = &block->threads[number], *warp = thread - number % 32;
    const Instruction *i = awaited(thread);
    uint32_t named = i->action == ACTIVE_MASK ? -1 : members(thread), present = 0;
    if (!(named >> number % 32 & 1))
        fault(m, block, thread, LAUNCH_FAILED, "the thread is not in its own mask");
    for (int lane = 0; lane < 32; lane++) {
        if (!(named >> lane & 1) || warp[lane].state == EXITED) continue;
        const Instruction *other = awaited(&warp[lane]);
        if (i->action == ACTIVE_MASK) present |= (uint32_t)(other == i) << lane;
        else if (other && other->action == i->action && members(&warp[lane]) == named)
            present |= 1u << lane;
        else return false;
    }
    exchange(warp, present);
    return true;
}

/* --- Blocks */

/* Nothing else can move, so every live thread must be at one barrier. */
static void meet_in_block(Machine *m, Block *block) {
    Thread *end = block->threads + m->block_threads;
    const Instruction *i = NULL;
    int votes = 0;
    for (Thread *thread = block->threads; thread < end; thread++) {
        if (thread->state == EXITED) continue;
        i = i ?: awaited(thread);
        if (awaited(thread) != i || i->action >= ACTIVE_MASK)
            fault(m, block, thread, LAUNCH_FAILED, "other threads wait at a different barrier");
        votes += value_of(i->b, thread->r) & 1;
    }
    for (Thread *thread = block->threads; thread < end; thread++) {
        if (thread->state == EXITED) continue;
        thread->r[i->result] = i->action == BARRIER_AND  ? votes == block->live
                               : i->action == BARRIER_OR ? votes > 0
                                                         : votes;
        thread->state = READY;
    }
}

static void split(u64 number, const u64 extents[3], u64 index[3]) {
    index[0] = number % extents[0];
    index[1] = number / extents[0] % extents[1];
    index[2] = number / extents[0] / extents[1];
}

static u64 *new_registers(Machine *m) {
    const Launch *launch = m->launch;
    int below = launch->kernel->registers, above = launch->program->registers;
    size_t bytes = (below + above) * sizeof(u64) + launch->program->local_bytes;
    u64 *r = (u64 *)memset(malloc(bytes), GARBAGE, bytes) + below;
    r[ZERO] = 0;
    r[DYNAMIC_SHARED] = SHARED_WINDOW + m->shared_bytes - launch->dynamic_bytes;
    memcpy(r + BLOCK_EXTENT, launch->block, sizeof launch->block);
    memcpy(r + GRID_EXTENT, launch->grid, sizeof launch->grid);
    return r;
}

static void start_thread(Machine *m, Block *block, int number) {
    const Launch *launch = m->launch;
    u64 *r = m->spare_registers;
    if (r) m->spare_registers = (u64 *)r[SINK];
    else r = new_registers(m);
    r[LANE] = number % 32;
    r[WARP] = number / 32;
    split(number, launch->block, r + THREAD_INDEX);
    memcpy(r + BLOCK_INDEX, block->index, sizeof block->index);
    Thread *thread = &block->threads[number];
    thread->state = READY;
    thread->depth = 0;
    thread->next = launch->program->instructions + launch->kernel->start;
    thread->r = r;
}

static void retire_thread(Machine *m, Thread *thread) {
    thread->r[SINK] = (u64)m->spare_registers;
    m->spare_registers = thread->r;
    thread->r = NULL;
}

static void start_block(Machine *m, Block *block, u64 number) {
    int whole_warps = round_up(m->block_threads, 32);
    if (!block->threads) {
        block->threads = calloc(whole_warps, sizeof(Thread));
        block->shared = malloc(m->shared_bytes);
    }
    for (int n = 0; n < whole_warps; n++)
        block->threads[n].state = n < m->block_threads ? UNSTARTED : EXITED;
    memset(block->shared, GARBAGE, m->shared_bytes);
    split(number, m->launch->grid, block->index);
    block->live = m->block_threads;
    block->descending = number % 2 == 0;
}

/* Runs a block until it is finished, or has taken so long that it may be waiting for another. */
static void run_block(Machine *m, Block *block) {
    bool slow = false;
    for (int pass = 0; block->live && !slow && pass < PASSES_IN_A_TURN; pass++) {
        for (int n = 0; n < m->block_threads; n++) {
            int number = block->descending ? m->block_threads - 1 - n : n;
            Thread *thread = &block->threads[number];
            if (thread->state == UNSTARTED) start_thread(m, block, number);
            if (thread->state != READY) continue;
            run_thread(m, block, thread);
            slow |= thread->state == READY;
            if (thread->state == EXITED) retire_thread(m, thread), block->live--;
        }
        block->descending ^= true;
        bool moving = slow || !block->live;
        for (int n = 0; block->live && n < m->block_threads; n++) {
            const Instruction *i = awaited(&block->threads[n]);
            if (i && i->action >= ACTIVE_MASK) moving |= meet_in_warp(m, block, n);
        }
        if (!moving) meet_in_block(m, block);
    }
}

static u64 block_to_start(u64 started, u64 total) {
    u64 first = started - started % BLOCKS_IN_A_RUN;
    u64 end = first + BLOCKS_IN_A_RUN < total ? first + BLOCKS_IN_A_RUN : total;
    return end - 1 - (started - first);
}

static void run_grid(Machine *m, Block *blocks) {
    const u64 *grid = m->launch->grid;
    u64 total = grid[0] * grid[1] * grid[2], started = 0;
    for (bool busy = true; busy;) {
        busy = false;
        for (Block *block = blocks; block < blocks + RESIDENT_BLOCKS; block++) {
            do {
                if (m->launch->context->error) return;
                if (!block->live && started < total)
                    start_block(m, block, block_to_start(started++, total));
                run_block(m, block);
            } while (!block->live && started < total);
            busy |= block->live;
        }
    }
}

/* Apart from its caller, whose variables a `longjmp` would otherwise leave indeterminate. */
__attribute__((noinline)) static int run_until_fault(Machine *m, Block *blocks) {
    int error = setjmp(m->failure);
    if (!error) run_grid(m, blocks);
    return error;
}

int run_kernel(const Launch *launch) {
    int fixed = launch->kernel->shared_bytes;
    Machine m = {launch, launch->block[0] * launch->block[1] * launch->block[2],
                 launch->dynamic_bytes ? round_up(fixed, 16) + launch->dynamic_bytes : fixed};
    Block blocks[RESIDENT_BLOCKS] = {0};
    int error = run_until_fault(&m, blocks);
    for (Block *block = blocks; block < blocks + RESIDENT_BLOCKS; block++) {
        for (int n = 0; block->threads && n < m.block_threads; n++)
            if (block->threads[n].r) retire_thread(&m, &block->threads[n]);
        free(block->threads);
        free(block->shared);
    }
    for (u64 *r; (r = m.spare_registers); free(r - launch->kernel->registers))
        m.spare_registers = (u64 *)r[SINK];
    return error;
}
