// The Prewitt magnitude as a fragment: `Image` is free, so it is the parameter, and takes the caller's type.
int2 Down[3,3] = {{-1, -1, -1}, {0, 0, 0}, {1, 1, 1}};
int2 Across[3,3] = {{-1, 0, 1}, {-1, 0, 1}, {-1, 0, 1}};
for window Patch[3,3] in Image {
  int16 gx, int16 gy = for a in Across dot p in Patch dot d in Down return (sum (a * p), sum (d * p));
  int8 length = sqrt (gx * gx + gy * gy);
} return (array (length));
