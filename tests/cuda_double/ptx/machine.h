/* The state of a kernel that the test double is running. */
#pragma once
#include "ptx.h"
#include <setjmp.h>

typedef enum { UNSTARTED, READY, WAITING, EXITED } State;

typedef struct {
    State state;
    int depth;
    const Instruction *next; /* a waiting thread waits at the one before */
    u64 *r;                  /* its registers, which its local memory follows */
    const Instruction *calls[8];
} Thread;

typedef struct { u64 index[3]; Thread *threads; char *shared; int live; bool descending; } Block;

typedef struct {
    const Launch *launch;
    int block_threads, shared_bytes;
    Allocation recent[64]; /* what instructions last touched, by their addresses */
    u64 *spare_registers;  /* of threads that have exited, linked through SINK */
    jmp_buf failure;
} Machine;

/* Runs a thread until it exits, waits for others, or has had its turn. */
void run_thread(Machine *machine, Block *block, Thread *thread);
/* Reports what went wrong at the thread's last instruction, and abandons the kernel. */
_Noreturn void fault(Machine *machine, Block *block, Thread *thread, int error, const char *reason);
