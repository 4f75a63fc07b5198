// The persistent kernel: c <- (1 - leak) c - gain M s for frame after frame, with no launch or copy call.
//
// Block 0 is the gateway. It alone polls the host, copies each new piece of input across the bus
// once, and passes the count on. Every other block owns some rows, stored by columns, so that its
// threads read one unbroken stream and keep their sums in registers until the frame is whole.
//
// A progress word holds a frame's number over a count. A new number drops an unfinished frame.

// The start of the mapped memory. The host writes all but `has_ended`.
struct Mailbox {
    u64 progress;  // counts slopes, or raw pixels
    u64 stop;
    uint4 settings;  // gain, leak, which matrix
    u32 has_ended;
};

// What the gateway passes on, in the device's memory.
struct Relay {
    u64 progress;  // counts slopes
    float per_flux;  // one over the last whole frame's mean flux in a pyramid's four pupils
    uint4 settings;
};

// The twin of `Launch` in device.rs.
struct Launch {
    Mailbox* mailbox;
    const uint4* input;  // mapped: slopes, or raw pixels
    const float* reference;  // mapped: for raw pixels
    const float* last_commands;  // mapped
    float* commands;  // mapped
    u32* finished;  // mapped: each worker's last whole frame
    Relay* relay;
    float* slopes;
    const uint4* matrices[2];
    const float* row_scales[2];
    unsigned short* pixels;  // null unless the input is raw pixels
    const float* dark;
    const float* per_flat;
    const uint4* quads;  // the four pixels behind each pair of slopes
    const u32* pairs_by_row;  // the pairs that so many whole rows of pixels give; all only with the last
    u64 start;  // progress that needs no work
    u64 idle_ns;
    u32 rows, columns, block_rows, kept_every, width, is_half;
};

constexpr u64 STOP = ~0ull;
// Slopes staged at once, and then the threads' sums: at most 8 for each of 1024.
constexpr u32 SCRATCH = 10240;
// Loads that each thread keeps in flight.
constexpr u32 DEPTH = 4;

struct Block {
    float scratch[SCRATCH];
    u64 progress;
};

DEVICE u32 frame_of(u64 progress) { return u32(progress >> 32); }

// Gives every thread the progress that the first one has found.
DEVICE u64 broadcast(Block& block, u64 progress) {
    if (threadIdx.x == 0) block.progress = progress;
    __syncthreads();
    progress = block.progress;
    __syncthreads();
    return progress;
}

DEVICE u64 poll_host(const Launch& launch, u64 seen) {
    const u64 since = clock_ns();
    // Each look crosses the bus, so the stop flag gets few of them.
    for (u32 looks = 1;; looks++) {
        const u64 progress = acquire_from_host(&launch.mailbox->progress);
        if (progress != seen) return progress;
        if (looks % 256 == 0 && (acquire_from_host(&launch.mailbox->stop) || clock_ns() - since > launch.idle_ns)) {
            return STOP;
        }
    }
}

// Copies the 16-byte vectors that hold the bytes from `first` to `end`.
DEVICE void copy_from_host(const uint4* from, uint4* to, u32 first, u32 end) {
    const u32 last = (end + 15) / 16;
    for (u32 at = first / 16 + threadIdx.x; at < last; at += 4 * blockDim.x) {
        uint4 vectors[4];
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            if (at + i * blockDim.x < last) vectors[i] = load_from_host(from + at + i * blockDim.x);
        }
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            if (at + i * blockDim.x < last) to[at + i * blockDim.x] = vectors[i];
        }
    }
}

DEVICE float light(const Launch& launch, u32 pixel) {
    const float value = (launch.pixels[pixel] - launch.dark[pixel]) * launch.per_flat[pixel];
    return value == value ? value : 0.0f;
}

// Writes a pyramid's slopes for the pairs from `first` to `end`, and returns this thread's flux.
DEVICE float pyramid_slopes(const Launch& launch, u32 first, u32 end, float per_flux) {
    float flux = 0.0f;
    for (u32 pair = first + threadIdx.x; pair < end; pair += blockDim.x) {
        const float x = load_from_host(launch.reference + 2 * pair), y = load_from_host(launch.reference + 2 * pair + 1);
        const uint4 quad = launch.quads[pair];
        const float a = light(launch, quad.x), b = light(launch, quad.y);
        const float c = light(launch, quad.z), d = light(launch, quad.w);
        launch.slopes[2 * pair] = (b + d - a - c) * per_flux - x;
        launch.slopes[2 * pair + 1] = (c + d - a - b) * per_flux - y;
        flux += a + b + c + d;
    }
    return flux;
}

DEVICE void serve_gateway(const Launch& launch, Block& block) {
    Relay* const relay = launch.relay;
    u64 seen = launch.start;
    u32 columns = 0;
    float flux = 0.0f;
    for (;;) {
        const u64 progress = broadcast(block, threadIdx.x == 0 ? poll_host(launch, seen) : 0);
        if (progress == STOP) break;
        const u32 count = u32(progress), copied = frame_of(progress) == frame_of(seen) ? u32(seen) : 0;
        seen = progress;
        if (copied == 0) {
            columns = 0;
            flux = 0.0f;
        }
        const bool takes_settings = copied == 0 && threadIdx.x == blockDim.x - 1;
        const uint4 settings = takes_settings ? load_from_host(&launch.mailbox->settings) : uint4{};
        if (launch.pixels) {
            copy_from_host(launch.input, (uint4*)launch.pixels, 2 * copied, 2 * count);
            __syncthreads();
            const u32 pairs = launch.pairs_by_row[count / launch.width];
            flux += pyramid_slopes(launch, columns / 2, pairs, relay->per_flux);
            columns = 2 * pairs;
        } else {
            copy_from_host(launch.input, (uint4*)launch.slopes, 4 * copied, 4 * count);
            columns = count;
        }
        if (takes_settings) relay->settings = settings;
        block.scratch[threadIdx.x] = flux;
        __syncthreads();
        if (threadIdx.x != 0 || columns == 0) continue;
        release_to_device(&relay->progress, u64(frame_of(progress)) << 32 | columns);
        if (launch.pixels && columns == launch.columns) {
            float total = 0.0f;
            for (u32 thread = 0; thread < blockDim.x; thread++) total += block.scratch[thread];
            relay->per_flux = total > 0.0f ? columns / 2 / total : 0.0f;
        }
    }
    if (threadIdx.x == 0) {
        release_to_device(&relay->progress, STOP);
        release_to_host(&launch.mailbox->has_ended, 1);
    }
}

// One thread's part of a block's rows: `WIDTH` neighbouring rows, in every `lanes`-th column.
template <u32 WIDTH>
struct Worker {
    const Launch& launch;
    Block& block;
    const u32 index, vectors, lanes, lane, row;
    uint4 settings;
    float sums[WIDTH], last_command;
    u32 done;

    DEVICE Worker(const Launch& launch, Block& block)
        : launch(launch), block(block), index(blockIdx.x - 1), vectors(launch.block_rows / WIDTH),
          lanes(blockDim.x / vectors), lane(threadIdx.x / vectors), row(index * launch.block_rows + threadIdx.x) {}

    DEVICE bool has_row() const { return threadIdx.x < launch.block_rows && row < launch.rows; }

    DEVICE void begin() {
        settings = launch.relay->settings;
        // Not needed until the end, so the bus's delay is hidden.
        last_command = has_row() ? load_from_host(launch.last_commands + row) : 0.0f;
        done = 0;
#pragma unroll
        for (u32 i = 0; i < WIDTH; i++) sums[i] = 0.0f;
    }

    DEVICE void add(uint4 vector, float slope) {
        const u32 words[4] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            if constexpr (WIDTH == 4) {
                sums[i] += __uint_as_float(words[i]) * slope;
            } else {
                float low, high;
                widen(words[i], low, high);
                sums[2 * i] += low * slope;
                sums[2 * i + 1] += high * slope;
            }
        }
    }

    // The sums do not depend on how the columns were grouped as they came.
    DEVICE void advance(u32 ready) {
        const uint4* const weights = (settings.z ? launch.matrices[1] : launch.matrices[0]) +
                                     u64(index) * launch.columns * vectors + threadIdx.x % vectors;
        while (done < ready) {
            const u32 end = ready - done < SCRATCH ? ready : done + SCRATCH;
#pragma unroll 5
            for (u32 at = done + threadIdx.x; at < end; at += blockDim.x) block.scratch[at - done] = launch.slopes[at];
            __syncthreads();
            const u32 first = lane < lanes ? done + (lane + lanes - done % lanes) % lanes : end;
            for (u32 column = first; column < end; column += DEPTH * lanes) {
                // An even sprinkling of the matrix stays in the cache, and is read while memory is busy.
                const bool is_kept = (column / (DEPTH * lanes) + index) % launch.kept_every == 0;
                uint4 loaded[DEPTH];
#pragma unroll
                for (u32 i = 0; i < DEPTH; i++) {
                    const u32 at = column + i * lanes;
                    if (at < end) loaded[i] = is_kept ? load_kept(weights + at * vectors) : load_streaming(weights + at * vectors);
                }
#pragma unroll
                for (u32 i = 0; i < DEPTH; i++) {
                    if (column + i * lanes < end) add(loaded[i], block.scratch[column + i * lanes - done]);
                }
            }
            __syncthreads();
            done = end;
        }
    }

    DEVICE void finish() {
        const float scale = has_row() ? (settings.z ? launch.row_scales[1] : launch.row_scales[0])[row] : 0.0f;
#pragma unroll
        for (u32 i = 0; i < WIDTH; i++) block.scratch[threadIdx.x * WIDTH + i] = sums[i];
        __syncthreads();
        if (has_row()) {
            float sum = 0.0f;
            for (u32 other = 0; other < lanes; other++) sum += block.scratch[other * launch.block_rows + threadIdx.x];
            const float gain = __uint_as_float(settings.x), leak = __uint_as_float(settings.y);
            launch.commands[row] = (1.0f - leak) * last_command - gain * (scale * sum);
        }
        __syncthreads();
    }

    DEVICE void serve() {
        for (u64 seen = launch.start;;) {
            u64 progress = seen;
            while (threadIdx.x == 0 && progress == seen) progress = acquire_from_device(&launch.relay->progress);
            progress = broadcast(block, progress);
            if (progress == STOP) return;
            if (frame_of(progress) != frame_of(seen) || u32(seen) == 0) begin();
            seen = progress;
            advance(u32(progress));
            if (done < launch.columns) continue;
            finish();
            if (threadIdx.x == 0) release_to_host(launch.finished + index, frame_of(progress));
        }
    }

    DEVICE void once() {
        begin();
        advance(launch.columns);
        finish();
    }
};

KERNEL void persistent(const Launch launch) {
    SHARED(Block, block);
    if (blockIdx.x == 0) {
        serve_gateway(launch, block);
    } else if (launch.is_half) {
        Worker<8>(launch, block).serve();
    } else {
        Worker<4>(launch, block).serve();
    }
}

// The baseline: one frame a launch, with its slopes and commands in the device's memory.
KERNEL void once(const Launch launch) {
    SHARED(Block, block);
    if (blockIdx.x == 0) return;
    if (launch.is_half) {
        Worker<8>(launch, block).once();
    } else {
        Worker<4>(launch, block).once();
    }
}
