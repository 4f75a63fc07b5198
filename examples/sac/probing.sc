// Target recognition by probing: 3 vehicles of 81 silhouettes, each tested by 31 or 32 pairs of pixels across its rim.
// For each vehicle it returns an image of the best score, and one of the first silhouette that reaches it.

// Probe j of set k: a rim pixel's row and column, then those of a pixel outside it.
uint8[4] probe (uint8 k, uint8 j, uint8 n) {
  uint8 aspect = k % 81 / 3;
  uint8 top, uint8 bottom, uint8 left, uint8 right = 2 + k % 3, 10 - k / 81, 2 + aspect / 3, 31 - aspect % 9;
  uint8 wide, uint8 tall = right - left + 1, bottom - top - 1;
  uint8 rim = 2 * (wide + tall);
  uint8 p = (j * rim / n + k) % rim;
  int8 out, int8 along = 1 + j % 2, j % 3 - 1;
  uint8 row, uint8 column, int8 down, int8 across =
    if (p < wide) return (top, left + p, -out, along)
    elif (p < wide + tall) return (top + 1 + p - wide, right, along, out)
    elif (p < 2 * wide + tall) return (bottom, left + p - wide - tall, out, along)
    else return (top + 1 + p - 2 * wide - tall, left, along, -out);
  uint8 Pair[4] = {row, column, row + down, column + across};
} return (Pair);

// PRAGMA (lookup)
uint8 score (uint6 hits, uint6 n) return (5 * hits < 3 * n ? 0 : 255 * hits / n);

uint8, uint8 best (uint12 Patch[13,34], uint8 Probes[81,32,4], uint8 Counts[81]) {
  uint8 Winner[2] =
    for Set(~,:,:) in Probes at (uint8 index, _, _) dot n in Counts {
      uint6 hits =
        for P(~,:) in Set at (uint8 j, _)
          return (sum ((uint1) (abs (Patch[P[0],P[1]] - Patch[P[2],P[3]]) > 200), j < n));
      uint8 s = score (hits, n);
    } return (vals_at_first_max (s, {s, index}));
} return (Winner[0], Winner[1]);

uint8[:,:], uint8[:,:], uint8[:,:], uint8[:,:], uint8[:,:], uint8[:,:] main (uint12 Image[:,:]) {
  uint8 Counts[243] = for uint8 k in [243] return (array (k < 40 ? 32 : 31));
  uint8 Probes[243,32,4] = for n in Counts at (uint8 k) return (array (for uint8 j in [32] return (array (probe (k, j, n)))));
} return (
  for window Patch[13,34] in Image {
    uint8 score0, uint8 set0 = best (Patch, Probes[0:80,:,:], Counts[0:80]);
    uint8 score1, uint8 set1 = best (Patch, Probes[81:161,:,:], Counts[81:161]);
    uint8 score2, uint8 set2 = best (Patch, Probes[162:242,:,:], Counts[162:242]);
  } return (array (score0), array (set0), array (score1), array (set1), array (score2), array (set2))
);
