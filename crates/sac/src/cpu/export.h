/* The host of an exported program: C's allocator, standard error, and OpenMP if it is switched on. */
#include <stdio.h>
#ifdef _OPENMP
#include <omp.h>
#endif

static void sac_free(void *block, size_t bytes) { free(block); }

static double sac_value(const sac_shown *shown, i64 at) {
  const u8 *bytes = (u8 *)shown->array.data + at * shown->bytes;
  if (shown->kind == 'f') return shown->bytes == 4 ? *(float *)bytes : *(double *)bytes;
  double value = shown->kind == 'i' && bytes[shown->bytes - 1] > 127 ? -1 : 0;
  for (int k = shown->bytes; k--;) value = 256 * value + bytes[k];
  return value;
}

static void sac_report(const sac_host *host, int site, int count, const sac_shown *shown) {
  for (char *text = (char *)sac_messages[site + 1]; *text; text++) {
    if (*text != 1) { fputc(*text, stderr); continue; }
    i64 fraction = strtol(text + 1, &text, 10), elements = 1;
    for (int d = 0; d < shown->rank; d++) elements *= shown->array.extent[d];
    for (i64 at = 0; at < elements; at++) fprintf(stderr, at ? " %.17g" : "%.17g", ldexp(sac_value(shown, at), -fraction));
    shown++;
  }
  fputc('\n', stderr);
}

static void sac_each(int tasks, void (*task)(void *job, int task), void *job) {
#ifdef _OPENMP
#pragma omp parallel for schedule(dynamic)
#endif
  for (int index = 0; index < tasks; index++) task(job, index);
}

static sac_host sac_plain_host(void) {
  sac_host host = {malloc, sac_free, sac_report, sac_each, 1, 1 << 20};
#ifdef _OPENMP
  host.threads = omp_get_max_threads();
#endif
  return host;
}
