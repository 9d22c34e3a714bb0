/* What PTX's arithmetic computes, for the test double. Approximate instructions are as exact as
   the C library, which is within what the manual allows them. */
#include "ptx.h"
#include <fenv.h>
#include <float.h>
#include <tgmath.h>

/* The linker gathers these into a table. */
typedef struct { const char *name; Operation *operation; } Entry;
extern const Entry __start_operations[], __stop_operations[];
#define OPERATION(name)                                                                            \
    static Operation name;                                                                         \
    __attribute__((used, section("operations"))) static const Entry name##_entry = {#name, name};  \
    static u64 name(const Instruction *i, u64 *r, u64 a, u64 b, u64 c)

/* --- Bits and integers. A, B and C are the operands, extended as their type says. */

#define ANY(name, expression) OPERATION(any_##name) { return expression; }
#define INTEGER(name, expression) OPERATION(integer_##name) { return expression; }
#define A extend(a, i->source)
#define B extend(b, i->source)
#define C extend(c, i->source)
#define BITS (i->source.bits)
#define SIGNED (i->source.kind == 's')
#define EXACT(value) (SIGNED ? (__int128)(int64_t)(value) : (__int128)(value))
#define HIGH ((u64)((unsigned __int128)EXACT(A) * EXACT(B) >> BITS))
#define BELOW(x, y) (SIGNED ? (int64_t)(x) < (int64_t)(y) : (x) < (y))

static u64 ones(u64 bits) { return bits >= 64 ? -1 : (1ul << bits) - 1; }
static u64 at_most(u64 value, u64 limit) { return value < limit ? value : limit; }

static u64 clamp(__int128 value, Type type) {
    __int128 most = ones(type.bits - (type.kind == 's')), least = type.kind == 's' ? -most - 1 : 0;
    return value < least ? least : value > most ? most : value;
}

ANY(mov, a)
ANY(selp, c & 1 ? a : b)
ANY(exch, b)
INTEGER(cas, A == B ? c : a)
INTEGER(inc, A >= B ? 0 : a + 1)
INTEGER(dec, !A || A > B ? b : a - 1)
INTEGER(add, i->saturates ? clamp(EXACT(A) + EXACT(B), i->type) : a + b)
INTEGER(sub, i->saturates ? clamp(EXACT(A) - EXACT(B), i->type) : a - b)
INTEGER(neg, -a)
INTEGER(abs, (int64_t)A < 0 ? -a : a)
INTEGER(min, BELOW(A, B) ? a : b)
INTEGER(max, BELOW(A, B) ? b : a)
INTEGER(mul_lo, a * b)
INTEGER(mul_hi, HIGH)
INTEGER(mul_wide, A * B)
INTEGER(mad_lo, a * b + c)
INTEGER(mad_hi, HIGH + c)
INTEGER(mad_wide, A * B + c)
INTEGER(sad, (BELOW(A, B) ? b - a : a - b) + c)
/* Division by zero gives some value, and no fault. */
INTEGER(div, !B ? -1 : !SIGNED ? A / B : B == -1 ? -a : (int64_t)A / (int64_t)B)
INTEGER(rem, !B ? -1 : !SIGNED ? A % B : B == -1 ? 0 : (int64_t)A % (int64_t)B)
INTEGER(and, a & b)
INTEGER(or, a | b)
INTEGER(xor, a ^ b)
INTEGER(not, ~a)
INTEGER(cnot, !A)
INTEGER(shl, (uint32_t)b < 64 ? a << (uint32_t)b : 0)
INTEGER(shr, EXACT(A) >> at_most((uint32_t)b, 64))
INTEGER(shf_l_wrap, (B << 32 | A) << (c & 31) >> 32)
INTEGER(shf_r_wrap, (B << 32 | A) >> (c & 31))
INTEGER(shf_l_clamp, (B << 32 | A) << at_most(C, 32) >> 32)
INTEGER(shf_r_clamp, (B << 32 | A) >> at_most(C, 32))
INTEGER(popc, __builtin_popcountl(A))
INTEGER(clz, A ? __builtin_clzl(A) - (64 - BITS) : BITS)
INTEGER(setp, (i->relations & (A == B ? EQUAL : BELOW(A, B) ? LESS : GREATER)) != 0)

static u64 add_carrying(const Instruction *i, u64 *r, u64 a, u64 b, u64 carry) {
    r[CARRY] = ((__int128)(a & ones(BITS)) + (b & ones(BITS)) + carry) >> BITS;
    return a + b + carry;
}

static u64 subtract_borrowing(const Instruction *i, u64 *r, u64 a, u64 b, u64 borrow) {
    r[CARRY] = (a & ones(BITS)) < (__int128)(b & ones(BITS)) + borrow;
    return a - b - borrow;
}

INTEGER(add_cc, add_carrying(i, r, a, b, 0))
INTEGER(addc_cc, add_carrying(i, r, a, b, r[CARRY]))
INTEGER(addc, a + b + r[CARRY])
INTEGER(sub_cc, subtract_borrowing(i, r, a, b, 0))
INTEGER(subc_cc, subtract_borrowing(i, r, a, b, r[CARRY]))
INTEGER(subc, a - b - r[CARRY])
INTEGER(mad_lo_cc, add_carrying(i, r, a * b, c, 0))
INTEGER(mad_hi_cc, add_carrying(i, r, HIGH, c, 0))
INTEGER(madc_lo_cc, add_carrying(i, r, a * b, c, r[CARRY]))
INTEGER(madc_hi_cc, add_carrying(i, r, HIGH, c, r[CARRY]))
INTEGER(madc_lo, a * b + c + r[CARRY])
INTEGER(madc_hi, HIGH + c + r[CARRY])

OPERATION(integer_bfe) {
    Type field = {i->source.kind, at_most(c & 255, 64)};
    return field.bits ? extend(EXACT(A) >> at_most(b & 255, 64), field) : 0;
}

OPERATION(integer_bfi) {
    if ((c &= 255) >= BITS) return b;
    u64 field = ones(value_of(i->d, r) & 255) << c;
    return (b & ~field) | (a << c & field);
}

OPERATION(integer_bfind) {
    u64 bits = SIGNED && (int64_t)A < 0 ? ~A : A;
    return bits ? 63 - __builtin_clzl(bits) : -1;
}

OPERATION(integer_bfind_shiftamt) {
    u64 place = integer_bfind(i, r, a, b, c);
    return place == -1 ? place : BITS - 1 - place;
}

OPERATION(integer_brev) {
    u64 result = 0;
    for (int n = 0; n < BITS; n++) result = result << 1 | (a >> n & 1);
    return result;
}

OPERATION(integer_prmt) {
    u64 result = 0;
    for (int n = 0; n < 4; n++, c >>= 4) {
        int8_t byte = (B << 32 | A) >> 8 * (c & 7);
        result |= (u64)(uint8_t)(c & 8 ? byte >> 7 : byte) << 8 * n;
    }
    return result;
}

/* Sums of the products of A's parts with bytes of B. The first type is A's. */
static u64 dot_product(const Instruction *i, u64 a, u64 b, u64 c, int parts) {
    for (int n = 0; n < parts; n++)
        c += extend(a >> n * 32 / parts, (Type){i->type.kind, 32 / parts}) *
             extend(b >> n * 8, (Type){i->source.kind, 8});
    return c;
}

INTEGER(dp4a, dot_product(i, a, b, c, 4))
INTEGER(dp2a_lo, dot_product(i, a, b, c, 2))
INTEGER(dp2a_hi, dot_product(i, a, b >> 16, c, 2))

OPERATION(integer_lop3) {
    u64 result = 0;
    for (int n = 0; n < 8; n++)
        if (value_of(i->d, r) >> n & 1)
            result |= (n & 4 ? a : ~a) & (n & 2 ? b : ~b) & (n & 1 ? c : ~c);
    return result;
}

/* --- Floats. x, y and z are the operands. */

typedef union { uint32_t bits; float value; } Single;
typedef union { u64 bits; double value; } Double;
static float f32(u64 bits) { return (Single){bits}.value; }
static double f64(u64 bits) { return (Double){bits}.value; }
/* Single precision has one NaN for all results. */
static u64 from_f32(float x) { return x != x ? 0x7fffffff : (Single){.value = x}.bits; }
static u64 from_f64(double x) { return (Double){.value = x}.bits; }
static u64 as_is(u64 bits) { return bits; }

#define TYPED(type, name, encode, expression)                                                      \
    OPERATION(type##_##name) {                                                                     \
        __attribute__((unused)) __typeof__(type(0)) x = type(a), y = type(b), z = type(c);         \
        return encode(expression);                                                                 \
    }
#define SINGLE(name, expression) TYPED(f32, name, from_f32, expression)
#define FLOAT(name, expression) SINGLE(name, expression) TYPED(f64, name, from_f64, expression)
#define FLOAT_BITS(name, bits) TYPED(f32, name, as_is, bits) TYPED(f64, name, as_is, bits)
#define SIGN (1ul << (BITS - 1))

FLOAT(add, x + y)
FLOAT(sub, x - y)
FLOAT(mul, x * y)
FLOAT(div, x / y)
FLOAT(fma, fma(x, y, z))
FLOAT(mad, fma(x, y, z))
FLOAT(rcp, 1 / x)
FLOAT(sqrt, sqrt(x))
FLOAT(min, y != y || x < y || (x == y && signbit(x)) ? x : y)
FLOAT(max, y != y || x > y || (x == y && signbit(y)) ? x : y)
SINGLE(min_NaN, isunordered(x, y) ? NAN : f32(f32_min(i, r, a, b, c)))
SINGLE(max_NaN, isunordered(x, y) ? NAN : f32(f32_max(i, r, a, b, c)))
SINGLE(div_full, x / y)
SINGLE(div_approx, fabs(y) > 0x1p126f ? x * copysign(0.0f, y) : x / y)
SINGLE(rcp_approx, 1 / x)
SINGLE(sqrt_approx, sqrt(x))
SINGLE(rsqrt_approx, 1 / sqrt((double)x))
SINGLE(ex2_approx, exp2(x))
SINGLE(lg2_approx, log2(x))
SINGLE(sin_approx, sin(x))
SINGLE(cos_approx, cos(x))
SINGLE(tanh_approx, tanh(x))
FLOAT_BITS(neg, a ^ SIGN)
FLOAT_BITS(abs, a & ~SIGN)
FLOAT_BITS(copysign, (a & SIGN) | (b & ~SIGN))
FLOAT_BITS(setp, !!(i->relations & (x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED)))
FLOAT_BITS(testp_finite, !!isfinite(x))
FLOAT_BITS(testp_infinite, !!isinf(x))
FLOAT_BITS(testp_number, x == x)
FLOAT_BITS(testp_notanumber, x != x)

/* The seeds of double precision's iterations read and write only the upper word. */
static double coarse(double x) {
    return fabs(x) < DBL_MIN ? copysign(0.0, x) : f64(from_f64(x) >> 32 << 32);
}
TYPED(f64, rcp_approx, from_f64, coarse(1 / coarse(x)))
TYPED(f64, rsqrt_approx, from_f64, i->flushes ? coarse(1 / sqrt(coarse(x))) : 1 / sqrt(x))

/* --- Conversions */

OPERATION(integer_cvt) {
    if (i->type.kind != 'f') return extend(i->saturates ? clamp(EXACT(A), i->type) : A, i->type);
    if (i->type.bits == 32) return from_f32(SIGNED ? (float)(int64_t)A : (float)A);
    return from_f64(SIGNED ? (double)(int64_t)A : (double)A);
}

static u64 convert(const Instruction *i, double x) {
    if (i->integral)
        x = i->rounding == FE_TOWARDZERO ? trunc(x)
            : i->rounding == FE_DOWNWARD ? floor(x)
            : i->rounding == FE_UPWARD   ? ceil(x)
                                         : rint(x);
    if (i->type.kind == 'f') return i->type.bits == 32 ? from_f32(x) : from_f64(x);
    bool wide = BITS == 64 || i->type.bits == 64;
    if (x != x) return wide ? extend(1ul << (i->type.bits - 1), i->type) : 0;
    return clamp(fmax(-0x1p65, fmin(x, 0x1p65)), i->type);
}
FLOAT_BITS(cvt, convert(i, x))

/* --- Rounding modes, .ftz and .sat, which are rare enough to be wrapped around an operation. */

static u64 flush(u64 bits, Type type) {
    return type.kind == 'f' && type.bits == 32 && !(bits & 0x7f800000) ? bits & 0x80000000 : bits;
}

static u64 adjusted(const Instruction *i, u64 *r, u64 a, u64 b, u64 c) {
    if (i->flushes) a = flush(a, i->source), b = flush(b, i->source), c = flush(c, i->source);
    if (i->rounding != FE_TONEAREST) fesetround(i->rounding);
    u64 result = i->unadjusted(i, r, a, b, c);
    if (i->rounding != FE_TONEAREST) fesetround(FE_TONEAREST);
    if (i->flushes) result = flush(result, i->type);
    if (!i->saturates || i->type.kind != 'f') return result;
    double x = i->type.bits == 32 ? f32(result) : f64(result);
    x = x > 1 ? 1 : x > 0 ? x : 0;
    return i->type.bits == 32 ? from_f32(x) : from_f64(x);
}

static Operation *find(const char *family, const char *name) {
    size_t length = strlen(family);
    for (const Entry *entry = __start_operations; entry < __stop_operations; entry++)
        if (entry->name[0] == family[0] && !strncmp(entry->name, family, length) &&
            !strcmp(entry->name + length, name))
            return entry->operation;
    return NULL;
}

bool choose_operation(Instruction *i, const char *name) {
    const char *family = i->source.kind != 'f' ? "integer_" : BITS == 32 ? "f32_" : "f64_";
    i->unadjusted = find("any_", name) ?: find(family, name);
    bool plain = !i->flushes && !i->saturates && (i->integral || i->rounding == FE_TONEAREST);
    i->operation = plain ? i->unadjusted : adjusted;
    return i->unadjusted;
}
