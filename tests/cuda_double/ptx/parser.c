/* Reads PTX for the test double: the part of the language that NVRTC writes for scalar C++.
   Vectors, calls and compound comparisons become several simple instructions. */
#include "ptx.h"
#include <ctype.h>
#include <fenv.h>
#include <setjmp.h>

typedef struct { const char *start; int length; } Word;
/* `family` is the N of `%r<N>`. */
typedef struct { Word name; Operand value; int bytes, family; } Symbol;
typedef struct { Word name; int instruction; } Label;

/* The driver's lock lets one text be read at a time. */
static Program *program;
static Routine *routine;
static Word token;
static const char *statement_start;
static jmp_buf failure;
static Symbol *symbols;
static Label *labels, *jumps;
static int symbol_count, label_count, jump_count, module_shared_bytes;

/* A list doubles its room whenever its length reaches a power of two. */
#define APPEND(list, length, ...)                                                                  \
    ({                                                                                             \
        if (!((length) & ((length) - 1))) list = realloc(list, (2 * (length) + 1) * sizeof *list); \
        list[length] = __VA_ARGS__;                                                                \
        &list[(length)++];                                                                         \
    })

static _Noreturn void fail(const char *reason) {
    refuse(INVALID_PTX, "%s: %.*s", reason, (int)strcspn(statement_start, "\n"), statement_start);
    longjmp(failure, 1);
}

/* --- Words */

static bool in_word(char c) { return isalnum(c) || c == '_' || c == '.' || c == '%' || c == '$'; }

static Word take(void) {
    Word taken = token;
    if (!*taken.start) fail("the text ends early");
    const char *at = token.start + token.length;
    while (isspace(*at) || (at[0] == '/' && at[1] == '/')) at += *at == '/' ? strcspn(at, "\n") : 1;
    token = (Word){at, *at != 0};
    if (in_word(*at))
        while (in_word(at[token.length])) token.length++;
    return taken;
}

static bool same(Word a, Word b) {
    return a.length == b.length && !memcmp(a.start, b.start, a.length);
}

static bool is(Word word, const char *text) { return same(word, (Word){text, strlen(text)}); }
static bool accept(const char *text) { return is(token, text) && take().length; }

static void expect(const char *text) {
    if (!accept(text)) fail("this syntax is not emulated");
}

/* The place of a word, counting from 1, in a list that has a space after each. */
static int place(Word word, const char *list) {
    for (int n = 1; *list; n++, list = strchr(list, ' ') + 1)
        if (!strncmp(list, word.start, word.length) && list[word.length] == ' ') return n;
    return 0;
}

static u64 number(void) {
    if (accept("-")) return -number();
    Word word = take();
    bool is_float = word.start[0] == '0' && strchr("fFdD", word.start[1]);
    char *end;
    u64 value = is_float ? strtoull(word.start + 2, &end, 16) : strtoull(word.start, &end, 0);
    if (end + (*end == 'U') != word.start + word.length) fail("a number was expected");
    return value;
}

static Type type_named(Word word) {
    if (is(word, ".pred")) return (Type){'p', 1};
    if (!place(word, ".b32 .b64 .u32 .u64 .s32 .s64 .f32 .f64 .b16 .u16 .s16 .b8 .u8 .s8 "))
        return (Type){0};
    return (Type){word.start[1], atoi(word.start + 2)};
}

static Space space_named(Word word) { return place(word, ".global .shared .local .param .const "); }

/* A comparison's place in these lists is the set of relations for which it holds. */
static int relations_named(Word word) {
    return place(word, ".lt .eq .le .gt .ne .ge .num .nan .ltu .equ .leu .gtu .neu .geu ")
               ?: place(word, ".lo - .ls .hi - .hs ");
}

/* --- Names */

static Symbol *define(Word name, Operand value, int bytes, int family) {
    return APPEND(symbols, symbol_count, (Symbol){name, value, bytes, family});
}

static Symbol look_up(Word name) {
    Word stem = name;
    while (stem.length && isdigit(stem.start[stem.length - 1])) stem.length--;
    int index = stem.length < name.length ? atoi(name.start + stem.length) : INT32_MAX;
    for (int n = symbol_count; n--;) {
        Symbol symbol = symbols[n];
        if (!symbol.family && same(symbol.name, name)) return symbol;
        if (index < symbol.family && same(symbol.name, stem)) {
            symbol.value.reg += index;
            return symbol;
        }
    }
    int special = place(name, "%laneid %warpid %tid.x %tid.y %tid.z %ntid.x %ntid.y %ntid.z "
                              "%ctaid.x %ctaid.y %ctaid.z %nctaid.x %nctaid.y %nctaid.z ");
    if (special) return (Symbol){name, {LANE + special - 1}};
    if (is(name, "WARP_SZ")) return (Symbol){name, {ZERO, 32}};
    if (is(name, "_")) return (Symbol){name, {SINK}};
    fail("a name is unknown or not emulated");
}

static Routine *routine_named(Word name) {
    for (int n = 0; n < program->routine_count; n++)
        if (is(name, program->routines[n].name)) return &program->routines[n];
    return NULL;
}

static Operand operand(void) {
    if (isdigit(*token.start) || is(token, "-")) return (Operand){ZERO, number()};
    if (accept("!")) return (Operand){operand().reg, 1};
    Operand value;
    if (accept("[")) value = operand(), expect("]");
    else if (accept("generic")) expect("("), value = operand(), expect(")");
    else value = look_up(take()).value;
    if (accept("+")) value.plus += number();
    return value;
}

/* One operand, or up to eight in braces. Returns how many. */
static int vector(Operand *parts) {
    if (!accept("{")) return parts[0] = operand(), 1;
    int length = 0;
    do parts[length++] = operand();
    while (length < 8 && accept(","));
    expect("}");
    return length;
}

/* --- Instructions */

static Instruction *emit(Instruction i) {
    return APPEND(program->instructions, program->instruction_count, i);
}

static Instruction blank(Action action, Operand guard) {
    return (Instruction){action, SINK, SINK, .rounding = FE_TONEAREST, .guard = guard,
                         .text = statement_start};
}

static const Operand ALWAYS = {ZERO, 1};
static Operand literal(u64 value) { return (Operand){ZERO, value}; }

static void emit_operation(Instruction i, const char *name) {
    if (!i.type.bits || !choose_operation(&i, name)) fail("this instruction is not emulated");
    emit(i);
}

/* A step of a larger instruction, which works on whole registers. */
static void emit_step(Operand guard, const char *name, int result, Operand a, Operand b, Operand c,
                      Operand d) {
    Instruction i = blank(COMPUTE, guard);
    i.type = i.source = (Type){'b', 64};
    i.result = result, i.a = a, i.b = b, i.c = c, i.d = d;
    emit_operation(i, name);
}

static const Operand NONE = {ZERO}, SCRATCHED = {SCRATCH};

static void emit_jump(Instruction i, Word label) {
    APPEND(jumps, jump_count, (Label){label, program->instruction_count});
    i.action = BRANCH;
    emit(i);
}

/* Notes the modifiers that many instructions share. The others stay in the name, as in `mul_hi`,
   so that an unknown one makes the instruction unknown. */
static void read_opcode(Instruction *i, char name[static 64]) {
    static const int roundings[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    Word opcode = take();
    if (opcode.length >= 64) fail("this instruction is not emulated");
    *name = 0;
    for (const char *at = opcode.start, *end = at + opcode.length; at < end;) {
        Word part = {at, 1};
        while (++at < end && *at != '.') part.length++;
        int n;
        if (!*name) {
            strncat(name, part.start, part.length);
        } else if (type_named(part).bits) {
            i->source = type_named(part);
            if (!i->type.bits) i->type = i->source;
        } else if (space_named(part)) {
            i->space = space_named(part);
        } else if ((n = place(part, ".rn .rz .rm .rp .rni .rzi .rmi .rpi "))) {
            i->rounding = roundings[(n - 1) % 4];
            i->integral = n > 4;
        } else if (!strncmp(name, "set", 3) && relations_named(part)) {
            i->relations = relations_named(part);
        } else if (is(part, ".ftz")) {
            i->flushes = true;
        } else if (is(part, ".sat")) {
            i->saturates = true;
        } else if (!place(part, ".v2 .v4 .uni .to .sync .aligned .volatile .nc .ca .cg .cs .lu .cv "
                                ".wb .wt .weak .relaxed .acquire .release .acq_rel .sc .cta .gpu "
                                ".gl .sys ")) {
            strncat(strcat(name, "_"), part.start + 1, part.length - 1);
        }
    }
}

static void read_sources(Instruction *i) {
    Operand *sources[] = {&i->a, &i->b, &i->c, &i->d};
    for (int n = 0; n < 4 && !is(token, ";"); n++) *sources[n] = operand(), accept(",");
}

static void read_operands(Instruction *i) {
    i->result = operand().reg;
    if (accept("|")) i->second_result = operand().reg;
    accept(",");
    read_sources(i);
}

static void access_memory(Instruction i, Action action) {
    Operand parts[8], address;
    int length;
    if (action == LOAD) length = vector(parts), expect(","), address = operand();
    else address = operand(), expect(","), length = vector(parts);
    if (i.type.bits < 8) fail("this instruction is not emulated");
    if (action == LOAD && length > 1) { /* an early part may overwrite the address */
        emit_step(i.guard, "mov", SCRATCH, address, NONE, NONE, NONE);
        address = SCRATCHED;
    }
    i.action = action;
    for (int n = 0, bytes = i.type.bits / 8; n < length; n++, address.plus += bytes) {
        i.alignment = n ? bytes : bytes * length;
        i.a = address, i.b = parts[n], i.result = parts[n].reg;
        emit(i);
    }
}

static void move(Instruction i) {
    Operand to[8], from[8];
    int results = vector(to), sources = (expect(","), vector(from));
    int bits = i.type.bits / (results * sources);
    for (int n = 1; n < sources; n++) {
        emit_step(i.guard, "bfi", SCRATCH, from[n], from[0], literal(n * bits), literal(bits));
        from[0] = SCRATCHED;
    }
    for (int n = 0; n < results; n++)
        emit_step(i.guard, n ? "shr" : "mov", to[n].reg, from[0], literal(n * bits), NONE, NONE);
}

/* `combination` is empty, or `_and` and the like. */
static void compare(Instruction i, const char *combination, bool gives_predicate) {
    read_operands(&i);
    Instruction test = i;
    test.type = (Type){'p', 1};
    if (gives_predicate && !*combination && i.second_result == SINK)
        return emit_operation(test, "setp");
    test.result = SCRATCH;
    emit_operation(test, "setp");
    const char *name = *combination ? combination + 1 : "mov";
    emit_step(i.guard, name, i.second_result, (Operand){SCRATCH, 1}, i.c, NONE, NONE);
    emit_step(i.guard, name, i.result, SCRATCHED, i.c, NONE, NONE);
    if (gives_predicate) return;
    Operand truth = literal(i.type.kind == 'f' ? 0x3f800000 : -1);
    emit_step(i.guard, "selp", i.result, truth, NONE, (Operand){i.result}, NONE);
}

static void atomic(Instruction i, const char *name, bool has_result) {
    (has_result ? read_operands : read_sources)(&i);
    i.action = ATOMIC;
    i.alignment = i.type.bits / 8;
    /* On global memory, that is; the interpreter leaves this out for shared memory. */
    i.flushes = i.type.kind == 'f' && i.type.bits == 32;
    emit_operation(i, name);
}

static void emit_copy(Operand guard, u64 to, u64 from, int bytes) {
    Instruction i = blank(COPY, guard);
    i.a = literal(to - LOCAL_WINDOW), i.b = literal(from - LOCAL_WINDOW), i.c = literal(bytes);
    emit(i);
}

static void call(Instruction i) {
    u64 result = 0;
    if (accept("(")) result = operand().plus, expect(")"), expect(",");
    const Routine *callee = routine_named(take());
    if (!callee) fail("indirect calls are not emulated");
    if (accept(",")) {
        expect("(");
        for (int n = 0; n < callee->parameter_count; n++, accept(",")) {
            Variable parameter = callee->parameters[n];
            emit_copy(i.guard, parameter.address, operand().plus, parameter.bytes);
        }
        expect(")");
    }
    i.action = CALL;
    i.target = callee - program->routines;
    emit(i);
    if (result) emit_copy(i.guard, result, callee->returned.address, callee->returned.bytes);
}

static void instruction(void) {
    Instruction i = blank(COMPUTE, accept("@") ? operand() : ALWAYS);
    char name[64];
    read_opcode(&i, name);
    if (!strncmp(name, "barrier", 7)) memmove(name + 3, name + 7, strlen(name + 7) + 1);
    Word word = {name, strlen(name)};
    /* In the order of the actions from RETURN on. `.sync` and `.uni` have been dropped. */
    int control = place(word, "ret exit trap bar bar_red_and bar_red_or bar_red_popc activemask "
                              "bar_warp vote_all vote_any vote vote_ballot "
                              "shfl_up shfl_down shfl_bfly shfl_idx ");
    if (control) {
        i.action = RETURN + control - 1;
        (i.type.bits ? read_operands : read_sources)(&i);
        Operand thread_count = i.action == BARRIER ? i.b : i.c;
        if (i.action < ACTIVE_MASK && (thread_count.reg || thread_count.plus))
            fail("barriers for part of a block are not emulated");
        emit(i);
    } else if (place(word, "ld ldu ")) access_memory(i, LOAD);
    else if (is(word, "st")) access_memory(i, STORE);
    else if (place(word, "mov cvta ")) move(i);
    else if (is(word, "bra")) emit_jump(i, take());
    else if (is(word, "brx_idx")) i.a = operand(), i.a.plus++, expect(","), emit_jump(i, take());
    else if (is(word, "call")) call(i);
    else if (!strncmp(name, "setp", 4)) compare(i, name + 4, true);
    else if (!strncmp(name, "set", 3)) compare(i, name + 3, false);
    else if (!strncmp(name, "atom_", 5)) atomic(i, name + 5, true);
    else if (!strncmp(name, "red_", 4)) atomic(i, name + 4, false);
    else if (place(word, "membar fence nanosleep ")) read_sources(&i); /* threads take turns */
    else read_operands(&i), emit_operation(i, name);
    expect(";");
}

/* --- Declarations */

static void declare_registers(void) {
    if (!type_named(take()).bits) fail("this type is not emulated");
    do {
        Word name = take();
        int family = 0;
        if (accept("<")) family = number(), expect(">");
        int length = family ?: 1;
        int first = routine->is_kernel ? -(routine->registers += length)
                                       : (program->registers += length) - length;
        define(name, (Operand){first}, 0, family);
    } while (accept(","));
    expect(";");
}

static u64 reserve(int *used, int bytes, int alignment) {
    return (*used = round_up(*used, alignment) + bytes) - bytes;
}

static u64 new_global(int bytes, int element_bytes) {
    Allocation allocation = allocate(bytes, MODULE_DATA, NULL);
    if (!allocation.bytes) fail("a variable cannot be allocated");
    APPEND(program->globals, program->global_count, allocation.address);
    memset(allocation.data, 0, bytes);
    if (accept("=")) {
        bool braced = accept("{");
        int offset = 0;
        do memcpy(allocation.data + offset, &(u64){operand().plus}, element_bytes);
        while ((offset += element_bytes) < bytes && accept(","));
        if (braced) expect("}");
    }
    return allocation.address;
}

static Symbol *declare_variable(bool of_kernel) {
    Space space = space_named(take());
    int alignment = accept(".align") ? number() : 0, element_bytes = type_named(take()).bits / 8;
    if (!space || !element_bytes) fail("this declaration is not emulated");
    if (accept(".ptr")) { /* hints about what a parameter points to */
        if (space_named(token)) take();
        if (accept(".align")) number();
    }
    Word name = take();
    int bytes = element_bytes;
    for (; accept("["); expect("]")) bytes *= is(token, "]") ? 0 : number();
    alignment = alignment ?: element_bytes;
    int *shared = routine && routine->is_kernel ? &routine->shared_bytes : &module_shared_bytes;
    Operand address = {ZERO};
    if (space == GLOBAL || space == CONSTANT) address.plus = new_global(bytes, element_bytes);
    else if (space == SHARED && !bytes) address.reg = DYNAMIC_SHARED;
    else if (space == SHARED) address.plus = SHARED_WINDOW + reserve(shared, bytes, alignment);
    else if (of_kernel)
        address.plus = PARAMETER_WINDOW + reserve(&routine->parameter_bytes, bytes, alignment);
    else address.plus = LOCAL_WINDOW + reserve(&program->local_bytes, bytes, alignment);
    return define(name, address, bytes, 0);
}

/* Skips what only a debugger or an optimiser needs. */
static bool skip_annotation(void) {
    if (!place(token, ".loc .file .pragma .version .address_size .section ")) return false;
    if (is(token, ".section")) token.length = strcspn(token.start, "}") + 1;
    else token.length = strcspn(token.start, "\n");
    take();
    return true;
}

static void resolve_jumps(int first_jump, int first_label) {
    int unresolved = first_jump;
    for (int n = first_jump; n < jump_count; n++) {
        int label = first_label;
        while (label < label_count && !same(labels[label].name, jumps[n].name)) label++;
        if (label == label_count) jumps[unresolved++] = jumps[n];
        else program->instructions[jumps[n].instruction].target = labels[label].instruction;
    }
    jump_count = unresolved;
    label_count = first_label;
}

/* A table is a row of jumps, behind one that leads around it. */
static void branch_targets(void) {
    int around = program->instruction_count;
    emit(blank(BRANCH, ALWAYS));
    do emit_jump(blank(BRANCH, ALWAYS), take());
    while (accept(","));
    expect(";");
    program->instructions[around].target = program->instruction_count;
}

static void block(void) {
    int outer_symbols = symbol_count, first_label = label_count, first_jump = jump_count;
    for (expect("{"); !accept("}");) {
        statement_start = token.start;
        if (is(token, "{")) block();
        else if (accept(".reg")) declare_registers();
        else if (accept(".branchtargets")) branch_targets();
        else if (*token.start == '.' && skip_annotation()) continue;
        else if (*token.start == '.') declare_variable(false), expect(";");
        else if (token.start[token.length] == ':' && token.start[token.length + 1] != ':')
            APPEND(labels, label_count, (Label){take(), program->instruction_count}), take();
        else instruction();
    }
    resolve_jumps(first_jump, first_label);
    symbol_count = outer_symbols;
}

/* A definition keeps the places that its prototype chose, since calls may already use them. */
static void bind(Variable *variable, Symbol *symbol) {
    if (!variable->address) *variable = (Variable){symbol->value.plus, symbol->bytes};
    symbol->value.plus = variable->address;
}

static void define_routine(bool is_kernel) {
    int outer_symbols = symbol_count;
    Symbol *returned = NULL;
    if (accept("(")) returned = declare_variable(false), expect(")");
    Word name = take();
    routine = routine_named(name)
        ?: APPEND(program->routines, program->routine_count,
                  (Routine){strndup(name.start, name.length), is_kernel, .start = -1,
                            .shared_bytes = module_shared_bytes, .most_threads = 1024});
    if (returned) bind(&routine->returned, returned);
    if (accept("("))
        for (int n = 0; !accept(")"); n++, accept(",")) {
            if (n == routine->parameter_count)
                APPEND(routine->parameters, routine->parameter_count, (Variable){0});
            bind(&routine->parameters[n], declare_variable(is_kernel));
        }
    while (place(token, ".maxntid .minnctapersm .maxnreg .noreturn ")) {
        bool bounds_threads = is(take(), ".maxntid");
        int product = 1;
        for (; isdigit(*token.start); accept(",")) product *= number();
        if (bounds_threads && product < 1024) routine->most_threads = product;
    }
    if (!accept(";")) {
        routine->start = program->instruction_count;
        block();
        emit(blank(RETURN, ALWAYS));
        if (jump_count) fail("a label is missing");
    }
    symbol_count = outer_symbols;
    routine = NULL;
}

Program *parse_program(char *text) {
    program = malloc(sizeof *program);
    *program = (Program){text, .registers = FIXED_REGISTERS};
    routine = NULL;
    symbol_count = label_count = jump_count = module_shared_bytes = 0;
    token = (Word){statement_start = text, 0};
    if (setjmp(failure)) {
        free_program(program);
        return NULL;
    }
    for (take(); token.length;) {
        statement_start = token.start;
        if (skip_annotation()) continue;
        if (place(token, ".visible .extern .weak ")) take();
        else if (accept(".target")) program->target = atoi(take().start + strlen("sm_"));
        else if (is(token, ".entry") || is(token, ".func")) define_routine(is(take(), ".entry"));
        else declare_variable(false), expect(";");
    }
    for (int n = 0; n < program->instruction_count; n++) {
        const Instruction *i = &program->instructions[n];
        if (i->action != CALL || program->routines[i->target].start >= 0) continue;
        statement_start = program->routines[i->target].name;
        fail("a function is not emulated");
    }
    return program;
}

void free_program(Program *dead) {
    for (int n = 0; n < dead->global_count; n++) release(dead->globals[n]);
    for (int n = 0; n < dead->routine_count; n++) {
        free(dead->routines[n].name);
        free(dead->routines[n].parameters);
    }
    free(dead->globals);
    free(dead->routines);
    free(dead->instructions);
    free(dead->text);
    free(dead);
}
