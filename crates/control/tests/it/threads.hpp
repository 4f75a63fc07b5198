// Stands in for ptx.cuh, so that kernel.cu runs with one CPU thread for each of a GPU's.

#include <atomic>
#include <barrier>
#include <bit>
#include <chrono>
#include <cmath>
#include <thread>
#include <vector>

typedef unsigned int u32;
typedef unsigned long long u64;
struct alignas(16) uint4 { u32 x, y, z, w; };
struct Index { u32 x; };

static thread_local Index threadIdx, blockIdx, blockDim;
static thread_local std::barrier<>* block_barrier;
static thread_local void* block_memory;

#define DEVICE inline
#define KERNEL static
#define SHARED(Type, name) Type& name = *(Type*)block_memory

inline void __syncthreads() { block_barrier->arrive_and_wait(); }
inline float __uint_as_float(u32 bits) { return std::bit_cast<float>(bits); }

inline u64 acquire_from_host(const u64* place) {
    std::this_thread::yield();
    return __atomic_load_n(place, __ATOMIC_ACQUIRE);
}
inline u64 acquire_from_device(const u64* place) { return acquire_from_host(place); }
inline void release_to_host(u32* place, u32 value) { __atomic_store_n(place, value, __ATOMIC_RELEASE); }
inline void release_to_device(u64* place, u64 value) { __atomic_store_n(place, value, __ATOMIC_RELEASE); }

template <class T> T load_from_host(const T* place) { return *place; }
inline uint4 load_streaming(const uint4* place) { return *place; }
inline uint4 load_kept(const uint4* place) { return *place; }

inline float from_half(u32 bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent ? std::ldexp(float(1024 + fraction), exponent - 25) : std::ldexp(float(fraction), -24);
    return bits & 0x8000 ? -size : size;
}
inline void widen(u32 halves, float& low, float& high) { low = from_half(halves), high = from_half(halves >> 16); }

inline u64 clock_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

#include "../../src/engine/gpu/kernel.cu"

// Returns when the kernel has ended.
extern "C" void run(const Launch* launch, u32 blocks, u32 threads) {
    std::vector<std::jthread> grid;
    for (u32 block = 0; block < blocks; block++) {
        grid.emplace_back([=] {
            std::barrier<> barrier(threads);
            Block memory;
            std::vector<std::jthread> team;
            for (u32 thread = 0; thread < threads; thread++) {
                team.emplace_back([&, thread] {
                    threadIdx.x = thread, blockIdx.x = block, blockDim.x = threads;
                    block_barrier = &barrier, block_memory = &memory;
                    persistent(*launch);
                });
            }
        });
    }
}
