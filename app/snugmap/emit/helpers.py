"""The small C functions that rendered code calls. `$` stands for the map's name."""

from snugmap.ir.expr import Op, Table, Type

MAX_ORDER = 7  # of a binomial coefficient

C_TYPES = {
    Type.BOOL: "bool",
    Type.I32: "int",
    Type.U32: "unsigned",
    Type.I64: "long long",
    Type.U64: "unsigned long long",
    Type.WIDE: "$_wide",
    Type.F32: "float",
    Type.F64: "double",
}

_ONE_LINERS = {
    Op.MIN: "a < b ? a : b",
    Op.MAX: "a > b ? a : b",
    Op.ABS: "a < 0 ? -a : a",
    Op.DIV: "a / b - (a % b < 0)",
    Op.MOD: "a % b + (a % b < 0 ? b : 0)",
}

_SQRT_F32 = """\
// Relative error below 2^-20.
SNUGMAP_INLINE float $_sqrt_f32(float x) {
#ifdef __CUDA_ARCH__
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x));
    return root;
#else
    return sqrtf(x);
#endif
}"""

_DIVIDE_F32 = """\
// Relative error below 2^-22.
SNUGMAP_INLINE float $_divide_f32(float a, float b) {
#ifdef __CUDA_ARCH__
    float quotient;
    asm("div.approx.ftz.f32 %0, %1, %2;" : "=f"(quotient) : "f"(a), "f"(b));
    return quotient;
#else
    return a / b;
#endif
}"""

_SCALED_F32 = """\
// x * factor. A CPU's vectors convert only signed integers, so there the top bit is added apart.
SNUGMAP_INLINE float $_scaled_f32(unsigned x, float factor) {
#ifdef __CUDA_ARCH__
    return (float)x * factor;
#else
    union { float real; int bits; } top;
    top.real = 4294967296.0f * factor;
    top.bits &= (int)x >> 31;
    return (float)(int)x * factor + top.real;
#endif
}"""

_CHOOSE2_U32 = """\
// C(t, 2) modulo 2^32. A CPU's vectors stay in 32 bits by halving the even factor.
SNUGMAP_INLINE unsigned $_choose2_u32(int t) {{
#ifdef __CUDA_ARCH__
    return (unsigned)((long long)t * (t - 1) >> 1);
#else
    return {};
#endif
}}"""

_SQRT_F64 = "SNUGMAP_INLINE double $_sqrt_f64(double x) { return sqrt(x); }"

_INVERSE_CBRT = """\
#ifndef __CUDA_ARCH__
// x^(-1/3): a third of the exponent, then two Newton steps. Nothing here stops a vectoriser.
SNUGMAP_INLINE float $_inverse_cbrt(float x) {
    union { float real; unsigned bits; } y;
    y.real = x;
    y.bits = 0x54a2fa8cu - y.bits / 3u;
    const float third = x * 0.333333343f;
    const float better = y.real * (1.33333337f - third * y.real * y.real * y.real);
    return better * (1.33333337f - third * better * better * better);
}
#endif"""

_CBRT_F32 = """\
// Relative error below 2^-14.
SNUGMAP_INLINE float $_cbrt_f32(float x) {
#ifdef __CUDA_ARCH__
    float power, root;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(power * 0.333333343f));
    return root;
#else
    const float y = $_inverse_cbrt(x);
    return x * y * y;
#endif
}"""

_CBRT_F64 = """\
// Relative error below 2^-21.
SNUGMAP_INLINE double $_cbrt_f64(double x) {
#ifdef __CUDA_ARCH__
    return cbrtf((float)x);
#else
    const double rough = $_inverse_cbrt((float)x);
    const double y = rough * (4.0 / 3.0 - x * (1.0 / 3.0) * rough * rough * rough);
    return x * y * y;
#endif
}"""

_TO_DOUBLE = """\
// Exact below 2^52. On a CPU it goes through the bits, which vectorises where a cast does not.
SNUGMAP_INLINE double $_to_double(unsigned long long x) {
#if defined(__CUDA_ARCH__) || defined(__FAST_MATH__)
    return (double)x;
#else
    union { double real; unsigned long long bits; } sum;
    sum.bits = x | 0x4330000000000000ull;
    return sum.real - 4503599627370496.0;
#endif
}"""

_UPPER_HALF = {
    Type.U32: """\
SNUGMAP_INLINE unsigned $_upper_half_u32(unsigned a, unsigned b) {
    return (unsigned)((unsigned long long)a * b >> 32);
}""",
    Type.U64: """\
SNUGMAP_INLINE unsigned long long $_upper_half_u64(unsigned long long a, unsigned long long b) {
#ifdef __CUDA_ARCH__
    return __umul64hi(a, b);
#else
    const unsigned long long low = 0xffffffffull;
    const unsigned long long middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
    const unsigned long long carry = ((a & low) * (b >> 32) + (middle & low)) >> 32;
    return (a >> 32) * (b >> 32) + (middle >> 32) + carry;
#endif
}""",
}

_WIDE = """\
#ifndef SNUGMAP_CALLED
#if defined(__CUDACC_RTC__)
#define SNUGMAP_CALLED __device__ inline
#elif defined(__CUDACC__) || defined(__HIP__)
#define SNUGMAP_CALLED static __host__ __device__ __attribute__((noinline, unused))
#elif defined(__GNUC__)
#define SNUGMAP_CALLED static __attribute__((noinline, unused))
#else
#define SNUGMAP_CALLED static inline
#endif
#endif

// 256-bit two's complement, so that init can refuse a size whose count would overflow 64 bits.
typedef struct { unsigned limb[8]; } $_wide;

SNUGMAP_CALLED $_wide $_widen(long long x) {
    $_wide result;
    for (int n = 0; n < 8; n++) result.limb[n] = (unsigned)(x >> (n < 2 ? 32 * n : 63));
    return result;
}

SNUGMAP_CALLED $_wide $_widen_unsigned(unsigned long long x) {
    $_wide result = $_widen((long long)x);
    for (int n = 2; n < 8; n++) result.limb[n] = 0;
    return result;
}

SNUGMAP_INLINE unsigned long long $_narrow($_wide x) {
    return (unsigned long long)x.limb[1] << 32 | x.limb[0];
}

// a * b + c
SNUGMAP_CALLED $_wide $_wide_fma($_wide a, $_wide b, $_wide c) {
    for (int m = 0; m < 8; m++) {
        unsigned long long carry = 0;
        for (int n = m; n < 8; n++) {
            carry += (unsigned long long)a.limb[m] * b.limb[n - m] + c.limb[n];
            c.limb[n] = (unsigned)carry;
            carry >>= 32;
        }
    }
    return c;
}

SNUGMAP_INLINE int $_wide_compare($_wide a, $_wide b) {
    a.limb[7] ^= 0x80000000u;
    b.limb[7] ^= 0x80000000u;
    for (int n = 7; n >= 0; n--)
        if (a.limb[n] != b.limb[n]) return a.limb[n] < b.limb[n] ? -1 : 1;
    return 0;
}

// C(top, order), for an order up to 7: the factorial is cancelled factor by factor.
SNUGMAP_CALLED $_wide $_wide_choose(long long top, int order) {
    $_wide result = $_widen(1);
    int divisor = 1;
    for (int n = 2; n <= order; n++) divisor *= n;
    for (int n = 0; n < order; n++) {
        long long factor = top - n;
        for (int prime = 2; prime <= order; prime++)
            for (; divisor % prime == 0 && factor % prime == 0; divisor /= prime) factor /= prime;
        result = $_wide_fma(result, $_widen(factor), $_widen(0));
    }
    return result;
}"""


def literal(value: int, type: Type) -> str:
    if type.wraps:
        return f"{value % (type.high + 1)}{'u' if type is Type.U32 else 'ull'}"
    if value == type.low:
        return f"({literal(value + 1, type)} - 1)"
    return f"{value}{'' if type is Type.I32 else 'll'}"


def table_rows(table: Table, indent: int, suffix: str = "") -> str:
    across = max(1, 92 // (len(str(table.high)) + 2))
    rows = (table.entries[n : n + across] for n in range(0, len(table.entries), across))
    return "\n".join(" " * indent + " ".join(f"{e}{suffix}," for e in row) for row in rows)


class Helpers:
    """Collects the definitions that are asked for, each after those that it calls."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def _define(self, name: str, text: str) -> str:
        self.definitions.setdefault(name, text)
        return name

    def _function(self, name: str, type: Type, arguments: str, result: str, note: str = "") -> str:
        if name == "$_choose2_u32":
            return self._define(name, _CHOOSE2_U32.format(result))
        head = f"SNUGMAP_INLINE {C_TYPES[type]} {name}({arguments})"
        return self._define(name, f"{note}{head} {{\n    return {result};\n}}")

    def cast(self, text: str, type: Type) -> str:
        return f"({C_TYPES[type]})" + (text if text.isalnum() else f"({text})")

    def literal(self, value: int, type: Type) -> str:
        return literal(value, type)

    def arithmetic(self, op: Op, type: Type) -> str:
        stem = f"floor_{op.value}" if op in (Op.DIV, Op.MOD) else op.value
        arguments = ", ".join(f"{C_TYPES[type]} {name}" for name in ("a" if op is Op.ABS else "ab"))
        result = "a" if op is Op.ABS and type.wraps else _ONE_LINERS[op]
        return self._function(f"$_{stem}_{type.name.lower()}", type, arguments, result)

    def choose(self, order: int, top: Type, type: Type) -> str:
        """C(t, order) modulo the type's range, with no division: odd divisors are inverted."""

        def over(divisor: int) -> str:
            return self.literal(pow(divisor, -1, type.high + 1), type)

        cast = self.cast
        if order == 2 and (top, type) == (Type.I32, Type.U64):
            value = cast(f"{cast('t >> 1', Type.I64)} * ((t - 1) | 1)", type)
        elif order == 2:
            value = f"{cast('t >> 1', type)} * {cast('(t - 1) | 1', type)}"
        elif order == 4:
            pairs = f"{cast('(t - 1) >> 1', Type.I64)} * ((t - 2) | 1)"
            value = f"{self.choose(2, Type.I64, type)}({pairs}) * {over(3)}"
        elif order == 6:
            four, two = self.choose(4, top, type), self.choose(2, top, type)
            value = f"{four}(t) * {two}(t - 4) * {over(15)}"
        else:
            fewer = self.choose(order - 1, top, type)
            value = f"{fewer}(t - 1) * {cast('t', type)} * {over(order)}"
        how = "halving the even factor" if order == 2 else "dividing by a modular inverse"
        name = f"$_choose{order}_{type.name.lower()}{'' if top is Type.I32 else '_long'}"
        note = f"// C(t, {order}) modulo 2^{type.bits}, {how}.\n"
        return self._function(name, type, f"{C_TYPES[top]} t", value, note)

    def root(self, degree: int, type: Type) -> str:
        single = type is Type.F32
        if degree == 2:
            return self._define(f"$_sqrt_{type.name.lower()}", _SQRT_F32 if single else _SQRT_F64)
        self._define("$_inverse_cbrt", _INVERSE_CBRT)
        return self._define(f"$_cbrt_{type.name.lower()}", _CBRT_F32 if single else _CBRT_F64)

    def divide(self) -> str:
        return self._define("$_divide_f32", _DIVIDE_F32)

    def scaled(self) -> str:
        return self._define("$_scaled_f32", _SCALED_F32)

    def to_double(self) -> str:
        return self._define("$_to_double", _TO_DOUBLE)

    def upper_half(self, type: Type) -> str:
        """Of the product of two unsigned values."""
        return self._define(f"$_upper_half_{type.name.lower()}", _UPPER_HALF[type])

    def wide(self) -> None:
        self._define("$_wide", _WIDE)

    def table(self, table: Table, type: Type) -> str:
        name = f"$_{table.name}"
        if name in self.definitions:
            return name
        entries = table_rows(table, 8, "ull" if table.high > Type.I64.high else "")
        return self._define(
            name,
            f"SNUGMAP_INLINE {C_TYPES[type]} {name}(int position) {{\n"
            f"    static const {C_TYPES[type]} entries[{len(table.entries)}] = {{\n"
            f"{entries}\n    }};\n    return entries[position];\n}}",
        )
