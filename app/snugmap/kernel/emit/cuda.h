#ifndef SNUGMAP_DIALECT
#define SNUGMAP_DIALECT
#ifdef __CUDACC_RTC__
#define SNUGMAP_STEP(name, threads) extern "C" __global__ void __launch_bounds__(threads, 1) name
#else
#define SNUGMAP_STEP(name, threads) static __global__ __attribute__((unused)) void __launch_bounds__(threads, 1) name
#endif
#define SNUGMAP_PLAN(type) const type plan
#define SNUGMAP_TAKE_PLAN(type)
#define SNUGMAP_DEVICE static __device__ __forceinline__ __attribute__((unused))
#define SNUGMAP_GLOBAL
#define SNUGMAP_RESTRICT __restrict__
#define SNUGMAP_LOCAL
#define SNUGMAP_SHARED __shared__ __align__(16)
#define SNUGMAP_BARRIER() __syncthreads()
#define SNUGMAP_THREAD ((int)threadIdx.x)
#define SNUGMAP_BLOCK ((long long)blockIdx.x)
#define SNUGMAP_BLOCKS ((long long)gridDim.x)
#define SNUGMAP_UNROLL _Pragma("unroll")
#define SNUGMAP_UNROLL_SOME _Pragma("unroll 2")
#define SNUGMAP_INFINITY __int_as_float(0x7f800000)
#define SNUGMAP_NAN __int_as_float(0x7fc00000)
#define SNUGMAP_SWAP32 atomicCAS
#define SNUGMAP_SWAP64 atomicCAS
#define SNUGMAP_ADD_REAL(suffix, cell, part) atomicAdd(cell, part)

SNUGMAP_DEVICE float snugmap_load_f16(long long at, const unsigned short *array) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(array[at]));
    return value;
}

SNUGMAP_DEVICE void snugmap_store_f16(float value, long long at, unsigned short *array) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(array[at]) : "f"(value));
}
#endif
