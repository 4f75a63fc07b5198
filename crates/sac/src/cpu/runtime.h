/* What generated code needs: arrays, memory, errors, threads and wide integers. */
#include <math.h>
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64; typedef unsigned __int128 u128;
typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64; typedef __int128 i128;

#ifdef __clang__
#define SAC_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define SAC_INDEPENDENT _Pragma("GCC ivdep")
#endif
#define SAC_APART static __attribute__((noinline, unused))
enum { SAC_HEADER = 64, SAC_TASKS = 256 };

typedef struct { void *data; i64 extent[16]; } sac_array;
typedef struct { sac_array array; int rank, bytes, kind; } sac_shown;
typedef struct sac_host {
  void *(*allocate)(size_t bytes);
  void (*release)(void *block, size_t bytes);
  /* Site -1 is a lack of memory. */
  void (*report)(const struct sac_host *host, int site, int count, const sac_shown *shown);
  void (*parallel)(int tasks, void (*task)(void *job, int task), void *job);
  /* `grain` is the fewest operations that are worth a task. */
  i64 threads, grain;
} sac_host;

/* Each block is on its context's list, so that an error can free it. */
typedef struct sac_block { size_t bytes; struct sac_block *previous, *next; } sac_block;
typedef struct { const sac_host *host; i64 threads; sac_block blocks; jmp_buf escape; } sac_context;
typedef void sac_task(sac_context *c, void *shared, int task, int tasks);

SAC_APART __attribute__((noreturn, cold)) void sac_fail(sac_context *c, int site, int count, const sac_shown *shown) {
  c->host->report(c->host, site, count, shown);
  longjmp(c->escape, 1);
}

SAC_APART void *sac_allocate(sac_context *c, u64 bytes) {
  sac_block *block = c->host->allocate(bytes + SAC_HEADER);
  if (!block) sac_fail(c, -1, 0, 0);
  *block = (sac_block){bytes + SAC_HEADER, &c->blocks, c->blocks.next};
  c->blocks.next = c->blocks.next->previous = block;
  return (char *)block + SAC_HEADER;
}

static inline sac_block *sac_header(void *data) { return (sac_block *)((char *)data - SAC_HEADER); }

SAC_APART void sac_release(sac_context *c, void *data) {
  sac_block *block = sac_header(data);
  block->previous->next = block->next;
  block->next->previous = block->previous;
  c->host->release(block, block->bytes);
}

SAC_APART void *sac_grow(sac_context *c, void *data, u64 bytes) {
  const size_t room = sac_header(data)->bytes - SAC_HEADER;
  if (bytes <= room) return data;
  void *larger = memcpy(sac_allocate(c, 2 * bytes + 256), data, room);
  sac_release(c, data);
  return larger;
}

SAC_APART int sac_attempt(sac_context *c, sac_task *body, void *shared, int task, int tasks) {
  if (setjmp(c->escape)) return 1;
  body(c, shared, task, tasks);
  return 0;
}

/* Runs `body` in a context of its own. Returns 1 if it stopped. */
SAC_APART int sac_guard(const sac_host *host, i64 threads, sac_task *body, void *shared, int task, int tasks) {
  sac_context c = {.host = host, .threads = threads, .blocks = {0, &c.blocks, &c.blocks}};
  const int failed = sac_attempt(&c, body, shared, task, tasks);
  while (failed && c.blocks.next != &c.blocks) sac_release(&c, (char *)c.blocks.next + SAC_HEADER);
  return failed;
}

typedef struct { const sac_host *host; sac_task *body; void *shared; int tasks; char failed[SAC_TASKS]; } sac_job;

SAC_APART void sac_work(void *opaque, int task) {
  sac_job *job = opaque;
  job->failed[task] = (char)sac_guard(job->host, 1, job->body, job->shared, task, job->tasks);
}

static inline int sac_tasks(sac_context *c, i64 rows, double work) {
  return c->threads < 2 ? 1 : (int)fmax(1, fmin(fmin(4 * c->threads, SAC_TASKS), fmin(rows, work / c->host->grain)));
}

SAC_APART void sac_parallel(sac_context *c, sac_task *body, void *shared, int tasks) {
  if (tasks == 1) { body(c, shared, 0, 1); return; }
  sac_job job = {c->host, body, shared, tasks, {0}};
  c->host->parallel(tasks, sac_work, &job);
  if (memchr(job.failed, 1, SAC_TASKS)) longjmp(c->escape, 1);
}

/* Copies `from` into `to`, `border` from the start of each dimension and `skip` further along the last. */
SAC_APART void sac_paste(sac_array to, sac_array from, int rank, size_t size, i64 border, i64 skip) {
  u64 rows = from.extent[rank - 1] > 0;
  for (int d = 0; d < rank - 1; d++) rows *= from.extent[d];
  for (u64 row = 0, width = from.extent[rank - 1]; row < rows; row++) {
    u64 at = border + skip, stride = to.extent[rank - 1], rest = row;
    for (int d = rank - 2; d >= 0; stride *= to.extent[d], rest /= from.extent[d--]) at += (rest % from.extent[d] + border) * stride;
    memcpy((char *)to.data + at * size, (char *)from.data + row * width * size, width * size);
  }
}

/* Two's complement, low limb first. */
typedef struct { u32 limb[SAC_LIMBS]; } wide;
#define SAC_EACH for (int k = 0; k < SAC_LIMBS; k++)

SAC_APART wide wide_of(u128 x, int negative) { wide r; SAC_EACH r.limb[k] = k < 4 ? (u32)(x >> 32 * k) : -negative; return r; }
static inline wide wide_signed(i128 x) { return wide_of(x, x < 0); }
static inline u128 wide_low(wide a) { u128 x = 0; for (int k = 4; k--;) x = x << 32 | a.limb[k]; return x; }
static inline int wide_negative(wide a) { return a.limb[SAC_LIMBS - 1] >> 31; }
SAC_APART wide wide_add(wide a, wide b) { u64 s = 0; SAC_EACH a.limb[k] = (u32)(s = (s >> 32) + a.limb[k] + b.limb[k]); return a; }
SAC_APART wide wide_sub(wide a, wide b) { u64 s = 1ull << 32; SAC_EACH a.limb[k] = (u32)(s = (s >> 32) + a.limb[k] + (u32)~b.limb[k]); return a; }
SAC_APART wide wide_neg(wide a) { return wide_sub((wide){{0}}, a); }
SAC_APART wide wide_abs(wide a) { return wide_negative(a) ? wide_neg(a) : a; }
SAC_APART wide wide_and(wide a, wide b) { SAC_EACH a.limb[k] &= b.limb[k]; return a; }
SAC_APART wide wide_or(wide a, wide b) { SAC_EACH a.limb[k] |= b.limb[k]; return a; }
SAC_APART wide wide_xor(wide a, wide b) { SAC_EACH a.limb[k] ^= b.limb[k]; return a; }
SAC_APART int wide_compare(wide a, wide b) { return wide_negative(wide_sub(a, b)) ? -1 : memcmp(&a, &b, sizeof a) != 0; }

SAC_APART wide wide_mul(wide a, wide b) {
  wide r = {{0}};
  SAC_EACH {
    u64 s = 0;
    for (int j = k; j < SAC_LIMBS; j++) r.limb[j] = (u32)(s = (s >> 32) + r.limb[j] + (u64)a.limb[k] * b.limb[j - k]);
  }
  return r;
}

static inline u64 wide_limb(const wide *a, int k) { return k < 0 ? 0 : k < SAC_LIMBS ? a->limb[k] : (u32)-wide_negative(*a); }
static inline int wide_bit(wide a, int bit) { return wide_limb(&a, bit >> 5) >> (bit & 31) & 1; }
/* A negative count shifts left. */
SAC_APART wide wide_shr(wide a, int count) {
  wide r;
  SAC_EACH r.limb[k] = (u32)((wide_limb(&a, k + (count >> 5) + 1) << 32 | wide_limb(&a, k + (count >> 5))) >> (count & 31));
  return r;
}
SAC_APART int wide_bits(wide a) { int bits = 0; SAC_EACH if (a.limb[k]) bits = 32 * k + 32 - __builtin_clz(a.limb[k]); return bits; }

SAC_APART wide wide_div(wide a, wide b) {
  wide quotient = {{0}}, rest = wide_abs(a), divisor = wide_abs(b);
  for (int bit = wide_bits(rest) - wide_bits(divisor); bit >= 0 && wide_bits(divisor); bit--) {
    const wide less = wide_sub(rest, wide_shr(divisor, -bit));
    if (!wide_negative(less)) rest = less, quotient.limb[bit >> 5] |= 1u << (bit & 31);
  }
  return wide_negative(a) != wide_negative(b) ? wide_neg(quotient) : quotient;
}
SAC_APART wide wide_rem(wide a, wide b) { return wide_sub(a, wide_mul(wide_div(a, b), b)); }

SAC_APART wide wide_root(wide a) {
  wide root = {{0}};
  for (int bit = wide_bits(a) / 2; bit >= 0; bit--) {
    wide trial = root;
    trial.limb[bit >> 5] |= 1u << (bit & 31);
    if (wide_compare(wide_mul(trial, trial), a) <= 0) root = trial;
  }
  return root;
}

/* a / 2^fraction, to nearest even in a format of `digits` bits whose least step is 2^least. */
SAC_APART double wide_real(wide a, int fraction, int digits, int least) {
  const wide size = wide_abs(a);
  const int dropped = (int)fmax(0, fmax(wide_bits(size) - digits, least + fraction));
  u64 kept = (u64)wide_low(wide_shr(size, dropped));
  kept += wide_bit(size, dropped - 1) && (kept & 1 || wide_compare(wide_shr(wide_shr(size, dropped - 1), 1 - dropped), size));
  return (wide_negative(a) ? -1 : 1) * ldexp((double)kept, dropped - fraction);
}

/* The low bits of x, rounded towards zero; 0 for NaN and infinities. */
SAC_APART u128 sac_exact128(double x) { x = fmod(x, 0x1p128); return x != x ? 0 : x < 0 ? -(u128)-x : (u128)x; }
static inline i64 sac_exact63(double x) { x -= 0x1p63 * trunc(x * 0x1p-63); return (i64)(x == x ? x : 0); }
static inline i32 sac_exact31(double x) { x -= 0x1p31 * trunc(x * 0x1p-31); return (i32)(x == x ? x : 0); }
static inline i32 sac_exact31f(float x) { x -= 0x1p31f * truncf(x * 0x1p-31f); return (i32)(x == x ? x : 0); }

static inline double sac_ldexp(double x, double n) { return ldexp(x, n == n ? (int)fmax(-1e5, fmin(n, 1e5)) : 0); }
static inline double sac_modf(double x) { double whole; return modf(x, &whole); }
static inline double sac_frexp(double x) { int n; return frexp(x, &n); }
static inline double sac_exponent(double x) { int n = 0; return isfinite(frexp(x, &n)) ? n : 0; }

#define SAC_ORDER(T) SAC_APART int sac_order_##T(const void *p, const void *q) { \
  const T a = *(const T *)p, b = *(const T *)q; return (a > b) - (a < b) + (a != a) - (b != b); }
SAC_ORDER(u8) SAC_ORDER(u16) SAC_ORDER(u32) SAC_ORDER(u64) SAC_ORDER(u128) SAC_ORDER(float)
SAC_ORDER(i8) SAC_ORDER(i16) SAC_ORDER(i32) SAC_ORDER(i64) SAC_ORDER(i128) SAC_ORDER(double)
SAC_APART int sac_order_wide(const void *p, const void *q) { return wide_compare(*(const wide *)p, *(const wide *)q); }
