// As much of CUDA as snugmap's kernels use. A block's threads are fibres, which run in turn from
// one barrier to the next: forwards in even blocks and backwards in odd ones.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#include <functional>
#include <utility>

#define __CUDACC__
#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() cpu::wait(__LINE__)

struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
static struct { unsigned x; } blockIdx, blockDim, threadIdx, gridDim;

static float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
static float __fmul_rn(float a, float b) { return a * b; }
static double __dmul_rn(double a, double b) { return a * b; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T atomicAdd(T *cell, T part) { return std::exchange(*cell, *cell + part); }
template <class T> T atomicCAS(T *cell, T seen, T wanted) {
    return std::exchange(*cell, *cell == seen ? wanted : *cell);
}

namespace cpu {
enum { MOST = 1024, STACK = 1 << 17, ENDED = -1 };
static jmp_buf scheduler, fibres[MOST];
static int stopped_at[MOST], made, fault;
static std::function<void()> work;

static void wait(int line) {
    stopped_at[threadIdx.x] = line;
    if (!_setjmp(fibres[threadIdx.x])) _longjmp(scheduler, 1);
}

static void fibre() {
    for (;;) wait(ENDED), work();
}

static void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if ((int)thread < made) _longjmp(fibres[thread], 1);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {malloc(STACK), 0, STACK};
    makecontext(&start, fibre, 0);
    made++;
    setcontext(&start);
}

// Sets `fault` for an empty grid, or if a block's threads do not all meet the same barriers.
static void launch(unsigned blocks, unsigned threads, std::function<void()> kernel) {
    gridDim.x = blocks, blockDim.x = threads, work = kernel;
    fault |= !blocks || threads > MOST;
    while (!fault && made < (int)threads) resume(made);
    for (blockIdx.x = 0; blockIdx.x < blocks && !fault; blockIdx.x++) {
        do {
            for (unsigned n = 0; n < threads; n++) resume(blockIdx.x % 2 ? threads - 1 - n : n);
            for (unsigned n = 0; n < threads; n++) fault |= stopped_at[n] != stopped_at[0];
        } while (!fault && stopped_at[0] != ENDED);
    }
}

// As the driver does, from the address of each argument. Unlike it, this checks their sizes.
template <class... A>
int call(void (*kernel)(A...), unsigned blocks, unsigned threads, void **given, size_t *sizes) {
    [&]<size_t... N>(std::index_sequence<N...>) {
        fault |= ((sizes[N] != sizeof(A)) || ...) || sizes[sizeof...(A)];
        launch(blocks, threads, [&] { kernel(*(A *)given[N]...); });
    }(std::index_sequence_for<A...>());
    return fault;
}
}  // namespace cpu

typedef int cudaError_t, cudaStream_t;
enum { cudaSuccess, cudaErrorInvalidValue };
static cudaError_t cudaGetLastError() { return cpu::fault; }
