#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define SNUGMAP_INLINE static inline __attribute__((always_inline, unused))
#define SNUGMAP_STEP(name, threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void name
#define SNUGMAP_PLAN(type) __global const type *given_plan
#define SNUGMAP_TAKE_PLAN(type) const type plan = *given_plan;
#define SNUGMAP_DEVICE SNUGMAP_INLINE
#define SNUGMAP_GLOBAL __global
#define SNUGMAP_RESTRICT restrict
#define SNUGMAP_LOCAL __local
#define SNUGMAP_SHARED __local __attribute__((aligned(16)))
#define SNUGMAP_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define SNUGMAP_THREAD ((int)get_local_id(0))
#define SNUGMAP_BLOCK ((long)get_group_id(0))
#define SNUGMAP_BLOCKS ((long)get_num_groups(0))
#define SNUGMAP_UNROLL
#define SNUGMAP_UNROLL_SOME
#define SNUGMAP_INFINITY INFINITY
#define SNUGMAP_NAN NAN
#define SNUGMAP_SWAP32 atomic_cmpxchg
#define SNUGMAP_SWAP64 atom_cmpxchg
#define SNUGMAP_ADD_REAL(suffix, cell, part) snugmap_swap_add_##suffix(cell, part)
#define snugmap_load_f16(at, array) vload_half(at, (__global const half *)(array))
#define snugmap_store_f16(value, at, array) vstore_half(value, at, (__global half *)(array))
