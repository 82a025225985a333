// As $_map, for a caller that has the point before.
SNUGMAP_INLINE $_point $_onto(const $_domain *domain, $_index index, $_point before) {
    @onto@
}

// Consecutive points at equal steps, so that a loop over them is plain, and vectorises:
//   for ($_strip s = $_first_strip(&d, first, n); s.length; s = $_next_strip(&d, s))
//       for (int t = 0; t < s.length; t++) use(s.index + t, $_along(s, t));
typedef struct { $_index index, end; $_point point; int length; } $_strip;

SNUGMAP_INLINE $_point $_along($_strip strip, int t) {
    @along@
    return strip.point;
}

SNUGMAP_INLINE $_strip $_strip_at(const $_domain *domain, $_index index, $_index end, $_point point) {
    @length@
    const $_strip strip = {index, end, point, (int)(length < end - index ? length : end - index)};
    return strip;
}

// Starts a walk over n indices from `first`, or as many of them as there are.
SNUGMAP_INLINE $_strip $_first_strip(const $_domain *domain, unsigned long long first, unsigned long long n) {
    const $_strip none = {0, 0, {@zeros@}, 0};
    if (first >= domain->count || n == 0) return none;
    const $_index end = n < domain->count - first ? ($_index)(first + n) : domain->count;
    return $_strip_at(domain, ($_index)first, end, $_map(domain, ($_index)first));
}

SNUGMAP_INLINE $_strip $_next_strip(const $_domain *domain, $_strip strip) {
    const $_index index = strip.index + ($_index)strip.length;
    const $_strip none = {index, index, strip.point, 0};
    if (index == strip.end) return none;
    // The strip was not cut short. Given its length as a formula, a compiler knows where it ends.
    const $_point point = strip.point;
    @length@
    return $_strip_at(domain, index, strip.end, $_onto(domain, index, $_along(strip, (int)length - 1)));
}

// The blocks for a launch of $_for_each<chunk>: at least 1, and within CUDA's and ROCm's limits.
SNUGMAP_INLINE unsigned $_grid(const $_domain *domain, unsigned threads, unsigned chunk) {
    const unsigned long long share = (unsigned long long)threads * chunk;
    const unsigned long long blocks = domain->count ? (domain->count - 1) / share + 1 : 1;
    const unsigned most = threads > 1 ? 4294967295u / threads : 2147483647u;
    return blocks < most ? (unsigned)blocks : most;
}

#if defined(__CUDACC__) || defined(__HIP__)
#if defined(__HIP__) && !defined(__HIPCC_RTC__)
#include <hip/hip_runtime.h>
#endif
// Calls visit(index, point) once a point, from any 1-D grid. A thread takes `chunk` at a time.
extern "C++" {
template <unsigned chunk = 1, typename Visit>
__device__ inline void $_for_each(const $_domain &domain, Visit visit) {
    const unsigned long long thread = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned long long stride = (unsigned long long)gridDim.x * blockDim.x * chunk;
    for (unsigned long long first = thread * chunk; first < domain.count; first += stride) {
        $_point point = $_map(&domain, ($_index)first);
        visit(($_index)first, point);
        for (unsigned t = 1; t < chunk && t < domain.count - ($_index)first; t++) {
            point = $_onto(&domain, ($_index)first + t, point);
            visit(($_index)first + t, point);
        }
    }
}
}
#endif
