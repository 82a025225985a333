// The operations of machine.py. Each has some result for any operands, and sets a flag where the
// user's language gives it none. A flag is only a suspicion, which the interpreter then settles.
//
// With `quick` they are forms that a vectoriser can use, which also flag operands that are large.

typedef int snugmap_i32;
typedef unsigned snugmap_u32;
typedef long long snugmap_i64;
typedef unsigned long long snugmap_u64;
typedef float snugmap_f32;
typedef double snugmap_f64;

typedef struct {
    bool quick;
    snugmap_u32 flags;
    snugmap_u64 wide_flags;  // apart, so that vectors need not be packed
    int rounds;
} snugmap_call;

#define OPERATION(T, name, ...) SNUGMAP_INLINE snugmap_##T snugmap_do_##name##_##T(snugmap_call *call, __VA_ARGS__)
#define UNARY(T, name) OPERATION(T, name, snugmap_##T a)
#define BINARY(T, name) OPERATION(T, name, snugmap_##T a, snugmap_##T b)
#define BITS(T) (8 * (int)sizeof(snugmap_##T))
#define FLAG(T, test) (BITS(T) == 32 ? (call->flags |= (test)) : (call->wide_flags |= (test)))
#define FLAG_SIGN(T, U, x) FLAG(T, (snugmap_##U)(x) >> (BITS(T) - 1))
// In quick code, flags an integer that a signed one of so many bits cannot hold.
#define FLAG_BEYOND(x, bits) (call->wide_flags |= ((snugmap_u64)(x) + (1ull << (bits - 1))) >> bits)

SNUGMAP_INLINE bool snugmap_do_demand_bool(snugmap_call *call, bool test) {
    call->flags |= !test;
    return test;
}

SNUGMAP_INLINE bool snugmap_do_again_bool(snugmap_call *call, bool test) {
    if (test && ++call->rounds > SNUGMAP_ROUNDS) call->flags = 1;
    return test && !call->flags && !call->wide_flags;
}

#define ANY_INTEGER(T, U) \
    BINARY(T, and) { return a & b; } \
    BINARY(T, or) { return a | b; } \
    BINARY(T, xor) { return a ^ b; } \
    BINARY(T, min) { return a < b ? a : b; } \
    BINARY(T, max) { return a > b ? a : b; } \
    BINARY(T, shr) { FLAG(T, (snugmap_##U)b >= BITS(T)); return a >> (b & (BITS(T) - 1)); } \
    SNUGMAP_INLINE snugmap_##T snugmap_divisor_##T(snugmap_call *call, snugmap_##T a, snugmap_##T b) { \
        const bool traps = b == 0 || ((snugmap_##T)-1 < 0 && b == -1 && (snugmap_##U)a == (snugmap_##U)1 << (BITS(T) - 1)); \
        FLAG(T, traps); \
        return traps ? 1 : b; \
    } \
    BINARY(T, quot) { return a / snugmap_divisor_##T(call, a, b); } \
    BINARY(T, rem) { return a % snugmap_divisor_##T(call, a, b); }

#define SHIFT_LEFT(T, U) \
    BINARY(T, shl) { FLAG(T, (snugmap_##U)b >= BITS(T)); return (snugmap_##U)a << (b & (BITS(T) - 1)); }

#define UNSIGNED(T) ANY_INTEGER(T, T) SHIFT_LEFT(T, T) \
    BINARY(T, add) { return a + b; } \
    BINARY(T, sub) { return a - b; } \
    BINARY(T, mul) { return a * b; } \
    UNARY(T, abs) { return a; } \
    UNARY(T, popcount) { return __builtin_popcountll(a); } \
    UNARY(T, bit_length) { return a ? 64 - __builtin_clzll(a) : 0; }

#define SIGNED(T, U) ANY_INTEGER(T, U) \
    BINARY(T, add) { \
        const snugmap_##T sum = (snugmap_##U)a + (snugmap_##U)b; \
        FLAG_SIGN(T, U, (a ^ sum) & (b ^ sum)); \
        return sum; \
    } \
    BINARY(T, sub) { \
        const snugmap_##T gap = (snugmap_##U)a - (snugmap_##U)b; \
        FLAG_SIGN(T, U, (a ^ b) & (a ^ gap)); \
        return gap; \
    } \
    BINARY(T, mul) { \
        snugmap_##T product = (snugmap_##U)a * (snugmap_##U)b; \
        if (!call->quick || BITS(T) > 64) FLAG(T, __builtin_mul_overflow(a, b, &product)); \
        else if (BITS(T) == 32) FLAG(T, fabsf((float)a * (float)b) > 2147480000.0f); \
        else if (__builtin_constant_p(a) && a >= -1024 && a <= 1024) FLAG_BEYOND(b, 53); \
        else if (__builtin_constant_p(b) && b >= -1024 && b <= 1024) FLAG_BEYOND(a, 53); \
        else FLAG_BEYOND(a, 32), FLAG_BEYOND(b, 32), product = (snugmap_i64)(int)a * (int)b; \
        return product; \
    } \
    UNARY(T, abs) { \
        const snugmap_##T size = a < 0 ? -(snugmap_##U)a : (snugmap_##U)a; \
        FLAG_SIGN(T, U, size); \
        return size; \
    }

UNSIGNED(u32) UNSIGNED(u64)
SIGNED(i32, u32) SHIFT_LEFT(i32, u32) SIGNED(i64, u64) SHIFT_LEFT(i64, u64)
UNARY(i32, int8) { return (signed char)a; }
UNARY(i32, uint8) { return (unsigned char)a; }
UNARY(i32, int16) { return (short)a; }
UNARY(i32, uint16) { return (unsigned short)a; }

// An integer as a double. Adding 1.5 * 2^52 to a small one puts it in the low bits.
#define TO_REAL(T, R) OPERATION(R, of_##T, snugmap_##T a) { \
        if (!call->quick || BITS(T) != 64) return a; \
        if ((snugmap_##T)-1 < 0) FLAG_BEYOND(a, 52); else FLAG(T, (snugmap_u64)a >> 51); \
        union { snugmap_u64 bits; double real; } sum = {(snugmap_u64)a + 0x4338000000000000ull}; \
        return sum.real - 0x1.8p52; \
    }

#define FROM_REAL(T, R) OPERATION(T, of_##R, snugmap_##R a) { \
        const bool is_signed = (snugmap_##T)-1 < 0; \
        const snugmap_##R limit = call->quick ? 0x1p31 : ldexp(1, BITS(T) - is_signed); \
        const bool inside = (a < limit) & (is_signed ? a >= -limit : a > -1); \
        FLAG(R, !inside); \
        return call->quick ? (snugmap_##T)(int)a : inside ? (snugmap_##T)a : 0; \
    }

#define CONVERSIONS(T) TO_REAL(T, f32) TO_REAL(T, f64) FROM_REAL(T, f32) FROM_REAL(T, f64)
CONVERSIONS(i32) CONVERSIONS(u32) CONVERSIONS(i64) CONVERSIONS(u64) CONVERSIONS(wide)

// Python's numbers. `wide` stands for its integers, so an overflow here is none of the code's.
SIGNED(wide, unsigned_wide)

OPERATION(i64, of_wide, snugmap_wide a) { FLAG(wide, a != (snugmap_i64)a); return a; }

BINARY(wide, floormod) {
    if (__builtin_constant_p(b) && b > 0 && !(b & (b - 1))) return a & (b - 1);
    const snugmap_wide rest = snugmap_do_rem_wide(call, a, b);
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
}

BINARY(wide, floordiv) {
    if (__builtin_constant_p(b) && b > 0 && b == (int)b && !(b & (b - 1))) return a >> __builtin_ctz(b);
    const snugmap_wide rest = snugmap_do_rem_wide(call, a, b);
    return snugmap_do_quot_wide(call, a, b) - (rest != 0 && (rest ^ b) < 0);
}

BINARY(wide, shl) {
    const snugmap_wide shifted = (snugmap_unsigned_wide)a << (b & (BITS(wide) - 1));
    FLAG(wide, snugmap_do_shr_wide(call, shifted, b) != a);
    return shifted;
}

BINARY(wide, power) {
    snugmap_wide result = 1;
    for (FLAG(wide, b < 0); b > 0; b >>= 1) {
        if (b & 1) result = snugmap_do_mul_wide(call, result, a);
        if (b > 1) a = snugmap_do_mul_wide(call, a, a);
    }
    return result;
}

UNARY(wide, isqrt) {
    const bool inside = a >= 0 && a < (snugmap_wide)1 << (BITS(wide) == 64 ? 62 : 100);
    FLAG(wide, !inside);
    const snugmap_wide guess = snugmap_do_of_f64_wide(call, sqrt(snugmap_do_of_wide_f64(call, inside ? a : 0)));
    return guess - (guess * guess > a) + ((guess + 1) * (guess + 1) <= a);
}

UNARY(wide, icbrt) {
    const bool inside = a >= 0 && a < (snugmap_wide)1 << (BITS(wide) == 64 ? 62 : 100);
    FLAG(wide, !inside);
    const snugmap_wide guess = (snugmap_i64)(cbrt(inside ? (double)a : 0) + 0.5);
    return guess - (guess * guess * guess > a);
}

UNARY(wide, popcount) { return __builtin_popcountll(a) + __builtin_popcountll(a >> 32 >> 32); }

UNARY(wide, bit_length) {
    const snugmap_u64 upper = a >> 32 >> 32;
    return upper ? 64 + snugmap_do_bit_length_u64(call, upper) : snugmap_do_bit_length_u64(call, a);
}

// int / int is rounded once. The lowest bit of a long quotient records any remainder.
OPERATION(f64, ratio, snugmap_wide a, snugmap_wide b) {
    FLAG(wide, b == 0);
    const double top = snugmap_do_of_wide_f64(call, a), bottom = snugmap_do_of_wide_f64(call, b);
    if (call->quick || !a || !b || (fabs(top) < 0x1p53 && fabs(bottom) < 0x1p53)) return top / bottom;
    const snugmap_wide size = snugmap_do_abs_wide(call, a), divisor = snugmap_do_abs_wide(call, b);
    const int shift = 128 - snugmap_do_bit_length_wide(call, size);
    const unsigned __int128 raised = (unsigned __int128)size << shift;
    FLAG(wide, fabs(bottom) > 0x1p70);
    return copysign(ldexp((double)(raised / divisor | (raised % divisor != 0)), -shift), top / bottom);
}

// Python compares an int with a float exactly.
OPERATION(f64, exactly, snugmap_wide a) {
    const double real = snugmap_do_of_wide_f64(call, a);
    if (!call->quick) FLAG(wide, snugmap_do_of_f64_wide(call, real) != a);
    return real;
}

UNARY(f64, finite) { FLAG(f64, !(fabs(a) < INFINITY)); return a; }

BINARY(f64, floormod) {
    const double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

BINARY(f64, floordiv) {
    const double whole = floor(a / b);
    FLAG(f64, !(fabs(whole) < 0x1p50));
    return whole - (fma(-whole, b, a) * b < 0);
}
