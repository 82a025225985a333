#ifndef SNUGMAP_KERNEL_HELPERS
#define SNUGMAP_KERNEL_HELPERS
#define SNUGMAP_EACH(n, end) SNUGMAP_UNROLL for (int n = 0; n < end; n++)
#define SNUGMAP_LOOP(n, end) SNUGMAP_UNROLL_SOME for (int n = 0; n < end; n++)
#define SNUGMAP_HUGE (1ll << 56)

// One wide access. `space` is SNUGMAP_GLOBAL or SNUGMAP_LOCAL.
#define SNUGMAP_READ2(to, space, from) { const float2 both_ = *(const space float2 *)(from); (to)[0] = both_.x; (to)[1] = both_.y; }
#define SNUGMAP_READ4(to, space, from) { const float4 all_ = *(const space float4 *)(from); (to)[0] = all_.x; (to)[1] = all_.y; (to)[2] = all_.z; (to)[3] = all_.w; }
#define SNUGMAP_WRITE2(to, from) { float2 both_; both_.x = (from)[0]; both_.y = (from)[1]; *(SNUGMAP_LOCAL float2 *)(to) = both_; }
#define SNUGMAP_WRITE4(to, from) { float4 all_; all_.x = (from)[0]; all_.y = (from)[1]; all_.z = (from)[2]; all_.w = (from)[3]; *(SNUGMAP_LOCAL float4 *)(to) = all_; }

// Folds `part` into a cell that other blocks also write.
#define SNUGMAP_SWAPPING(fold, suffix, type, word, swap) \
    SNUGMAP_DEVICE void snugmap_swap_##fold##_##suffix(SNUGMAP_GLOBAL type *cell, type part) { \
        union { type number; word bits; } seen, wanted; \
        seen.bits = *(volatile SNUGMAP_GLOBAL word *)cell; \
        for (;;) { \
            const word before = seen.bits; \
            wanted.number = snugmap_##fold##_##suffix(seen.number, part); \
            if (wanted.bits == before) return; \
            seen.bits = swap((SNUGMAP_GLOBAL word *)cell, before, wanted.bits); \
            if (seen.bits == before) return; \
        } \
    }

// A snugmap_product is never fused with a sum, so that it is the same wherever it is computed.
#ifdef __OPENCL_VERSION__
#define SNUGMAP_ADD_LONG(cell, part) atom_add(cell, (long long)(part))
SNUGMAP_DEVICE float snugmap_product_f32(float a, float b) { return a * b; }
#ifdef cl_khr_fp64
SNUGMAP_DEVICE double snugmap_product_f64(double a, double b) { return a * b; }
#endif
#else
#define SNUGMAP_ADD_LONG(cell, part) atomicAdd((unsigned long long *)(cell), (unsigned long long)(long long)(part))
#define snugmap_product_f32 __fmul_rn
#define snugmap_product_f64 __dmul_rn
#endif

// As in NumPy, a NaN wins a maximum and a minimum.
#define SNUGMAP_FOLDS(suffix, type, word, swap, is_nan) \
    SNUGMAP_INLINE type snugmap_add_##suffix(type a, type b) { return a + b; } \
    SNUGMAP_INLINE type snugmap_max_##suffix(type a, type b) { return a > b || is_nan ? a : b; } \
    SNUGMAP_INLINE type snugmap_min_##suffix(type a, type b) { return a < b || is_nan ? a : b; } \
    SNUGMAP_SWAPPING(add, suffix, type, word, swap) \
    SNUGMAP_SWAPPING(max, suffix, type, word, swap) \
    SNUGMAP_SWAPPING(min, suffix, type, word, swap)

SNUGMAP_FOLDS(i32, int, unsigned, SNUGMAP_SWAP32, false)
SNUGMAP_FOLDS(i64, long long, unsigned long long, SNUGMAP_SWAP64, false)
SNUGMAP_FOLDS(f32, float, unsigned, SNUGMAP_SWAP32, a != a)
#if !defined(__OPENCL_VERSION__) || defined(cl_khr_fp64)
SNUGMAP_FOLDS(f64, double, unsigned long long, SNUGMAP_SWAP64, a != a)
#endif

SNUGMAP_INLINE long long snugmap_abs(long long a) { return a < 0 ? -a : a; }
SNUGMAP_INLINE long long snugmap_div(long long a, long long b) { return a / b - (a % b < 0); }
SNUGMAP_INLINE long long snugmap_mod(long long a, long long b) { return a % b + (a % b < 0 ? b : 0); }
SNUGMAP_INLINE int snugmap_swizzle(int at, int shift, int mask) { return at ^ (at >> shift & mask); }

// A product of lengths, which stops at SNUGMAP_HUGE.
SNUGMAP_INLINE long long snugmap_times(long long a, long long b) {
    return a <= 0 || b <= 0 ? 0 : b > SNUGMAP_HUGE / a ? SNUGMAP_HUGE : a * b;
}
#endif
