// What the kernels of a benchmark share, on a CPU or a GPU.

typedef unsigned long long snugmap_u64;
// NVRTC ignores an alignment that follows the brace, and then moves one word at a time.
typedef struct SNUGMAP_ALIGNED(16) { float x, y, z, unused; } snugmap_body;

// A group of lanes is a block of threads, or one CPU thread.
#ifdef __CUDACC__
#define SNUGMAP_GROUP blockIdx.x
#define SNUGMAP_GROUPS gridDim.x
#define SNUGMAP_LANE threadIdx.x
#define SNUGMAP_LANES blockDim.x
#else
#define SNUGMAP_GROUP worker
#define SNUGMAP_GROUPS workers
#define SNUGMAP_LANE 0
#define SNUGMAP_LANES 1
#endif

#define SNUGMAP_TASK(name) \
    SNUGMAP_KERNEL(name)(const $_domain *__restrict__ size, const unsigned *__restrict__ in, \
                         const unsigned *__restrict__ table, unsigned *__restrict__ out SNUGMAP_WORKER_ARGUMENTS)
#define SNUGMAP_SHARE(k, end) for (snugmap_u64 k = SNUGMAP_WORKER; k < (end); k += SNUGMAP_WORKERS)

SNUGMAP_INLINE snugmap_u64 snugmap_hash(snugmap_u64 k) {
    k = (k + 1) * 0x9e3779b97f4a7c15ull;
    k = (k ^ k >> 29) * 0xd1342543de82ef95ull;
    return k ^ k >> 32;
}

SNUGMAP_INLINE unsigned snugmap_bits(float real) {
    union { float real; unsigned bits; } word;
    word.real = real;
    return word.bits;
}
