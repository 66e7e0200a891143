// All that differs between CUDA C and OpenCL C. The kernels use no local memory and no barrier.

#ifdef __OPENCL_VERSION__
typedef uint u32;
typedef ulong u64;
#define KERNEL __kernel void
#define GLOBAL __global
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE __attribute__((noinline))
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define THREAD ((u32)get_global_id(0))
#define ATOMIC_ADD atomic_add
#define ATOMIC_MAX atomic_max
#else
typedef unsigned int u32;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ __launch_bounds__(BLOCK) void
#define GLOBAL
#define INLINE static __device__ __forceinline__
#define OUTLINE static __device__ __noinline__
#define ALIGNED(bytes) __align__(bytes)
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define ATOMIC_ADD atomicAdd
#define ATOMIC_MAX atomicMax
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
