// All that differs between CUDA C and OpenCL C. The kernels use no local memory and no barrier.

#ifdef __OPENCL_VERSION__
typedef uint u32;
typedef ulong u64;
#define KERNEL __kernel void
#define CAPPED_KERNEL KERNEL
#define GLOBAL __global
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE __attribute__((noinline))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define THREAD ((u32)get_global_id(0))
#define ATOMIC_MAX atomic_max

// Adds one to a count, and returns what it was.
INLINE u32 take_rank(GLOBAL u32 *counts, u32 bucket) { return atomic_inc(counts + bucket); }
#else
typedef unsigned int u32;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ __launch_bounds__(BLOCK) void
// The compiler keeps to as few registers as let a multiprocessor hold RESIDENT_BLOCKS of these.
#define CAPPED_KERNEL extern "C" __global__ __launch_bounds__(BLOCK, RESIDENT_BLOCKS) void
#define GLOBAL
#define INLINE static __device__ __forceinline__
#define OUTLINE static __device__ __noinline__
#define ALIGNED(bytes) __align__(bytes)
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define ATOMIC_MAX atomicMax

// The same. Atomics on one word take turns, which would make equal scalars slow. So the first thread
// of a warp counts for all the others that have its bucket.
INLINE u32 take_rank(u32 *counts, u32 bucket) {
    u32 active = __activemask(), first = __ffs(active) - 1, self = threadIdx.x % 32, rank = 0;
    bool alike = bucket == __shfl_sync(active, bucket, first);
    u32 peers = __ballot_sync(active, alike);
    if (!alike || self == first) rank = atomicAdd(counts + bucket, alike ? __popc(peers) : 1);
    u32 shared = __shfl_sync(active, rank, first);
    return alike ? shared + __popc(peers & ((1u << self) - 1)) : rank;
}
#endif

// Inlining a wide or repeated multiplication costs minutes of compiling and overflows the
// instruction cache.
#if COMPACT
#define LARGE OUTLINE
#else
#define LARGE INLINE
#endif

// An element of Fp in Montgomery form, always below p. The alignment allows vector loads.
typedef struct ALIGNED(ALIGNMENT) {
    u32 limb[LIMBS];
} fp;

// A product under way: its even words, its odd words and one more.
typedef struct {
    u32 limb[2 * LIMBS - 1];
} total;
