// What kernel.cu needs of a GPU beyond plain CUDA C, as inline PTX, so that NVRTC needs no headers.

typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE __device__ __forceinline__
#define KERNEL extern "C" __global__ __launch_bounds__(1024, 1)
#define SHARED(Type, name) __shared__ Type name

DEVICE u64 acquire_from_host(const u64* place) {
    u64 value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(place) : "memory");
    return value;
}

DEVICE void release_to_host(u32* place, u32 value) {
    asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(place), "r"(value) : "memory");
}

DEVICE u64 acquire_from_device(const u64* place) {
    u64 value;
    asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(place) : "memory");
    return value;
}

DEVICE void release_to_device(u64* place, u64 value) {
    asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(place), "l"(value) : "memory");
}

// Reads the host's memory, past every cache.
DEVICE uint4 load_from_host(const uint4* place) { return __ldcv(place); }
DEVICE float load_from_host(const float* place) { return __ldcv(place); }

// Reads what is used once a frame, and is the first to leave the cache.
DEVICE uint4 load_streaming(const uint4* place) { return __ldcs(place); }

// Reads what should stay in the L2 cache.
DEVICE uint4 load_kept(const uint4* place) { return __ldcg(place); }

// The low and the high half of a word, each a 16-bit float.
DEVICE void widen(u32 halves, float& low, float& high) {
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(low), "=f"(high)
        : "r"(halves));
}

DEVICE u64 clock_ns() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}
