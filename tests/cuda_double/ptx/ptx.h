/* The test double's form of a PTX program, decoded once so that it is quick to interpret. */
#pragma once
#include "../driver/driver.h"

/* Every address is generic: the spaces other than global memory are windows at low addresses.
   The parameters of functions, unlike those of kernels, are in local memory. */
enum { WINDOW_BYTES = 1 << 24 };
enum { SHARED_WINDOW = 1 << 24, LOCAL_WINDOW = 2 << 24, PARAMETER_WINDOW = 3 << 24 };
typedef enum { GENERIC, GLOBAL, SHARED, LOCAL, PARAMETER, CONSTANT } Space;

/* A register has 64 bits, and those above its type's width are arbitrary. Nothing recurses, so each
   function has registers of its own, after these. A kernel's have negative numbers. */
enum {
    ZERO, SINK, SCRATCH, CARRY, DYNAMIC_SHARED, LANE, WARP,
    THREAD_INDEX, BLOCK_EXTENT = THREAD_INDEX + 3, BLOCK_INDEX = BLOCK_EXTENT + 3,
    GRID_EXTENT = BLOCK_INDEX + 3, FIXED_REGISTERS = GRID_EXTENT + 3
};

/* A register plus a constant, which also serves for a literal, an address, and `!predicate`. */
typedef struct { int reg; u64 plus; } Operand;

typedef struct { char kind; uint8_t bits; } Type; /* `kind` is b, u, s, f, or p for predicates */
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef enum {
    COMPUTE, LOAD, STORE, ATOMIC, COPY, BRANCH, CALL, RETURN, EXIT, TRAP,
    /* The rest wait for other threads: first those of the block, then those of the warp. */
    BARRIER, BARRIER_AND, BARRIER_OR, BARRIER_COUNT,
    ACTIVE_MASK, WARP_BARRIER, VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, BALLOT,
    SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX,
} Action;

typedef struct Instruction Instruction;
typedef u64 Operation(const Instruction *i, u64 *r, u64 a, u64 b, u64 c);

struct Instruction {
    Action action;
    int result, second_result;
    int target; /* an instruction to branch to, or a routine to call */
    Operation *operation, *unadjusted;
    Type type, source; /* of the result and of the operands */
    uint8_t space, alignment, relations;
    bool flushes, saturates, integral;
    int rounding;
    Operand guard, a, b, c, d;
    const char *text;
};

typedef struct { u64 address; int bytes; } Variable;

typedef struct {
    char *name;
    bool is_kernel;
    int start; /* negative until it is defined */
    Variable *parameters, returned;
    int parameter_count, parameter_bytes, registers, shared_bytes, most_threads;
} Routine;

typedef struct {
    char *text;
    int target, registers, local_bytes;
    Instruction *instructions;
    Routine *routines;
    u64 *globals;
    int instruction_count, routine_count, global_count;
} Program;

typedef struct {
    Context *context;
    const Program *program;
    const Routine *kernel;
    u64 grid[3], block[3], dynamic_bytes;
    char arguments[];
} Launch;

/* Takes over the text. Says why, and returns null, if it holds anything that is not emulated. */
Program *parse_program(char *text);
void free_program(Program *program);
/* Gives the instruction the operation of that name (`mul_hi`) for its types, if there is one. */
bool choose_operation(Instruction *i, const char *name);
/* Returns the error that the context is left with. */
int run_kernel(const Launch *launch);

static inline u64 round_up(u64 value, u64 unit) { return (value + unit - 1) / unit * unit; }
static inline u64 value_of(Operand operand, const u64 *r) { return r[operand.reg] + operand.plus; }

static inline u64 extend(u64 value, Type type) {
    int spare = 64 - type.bits;
    return type.kind == 's' ? (u64)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}
