/* counts holds zeros. */
void histogram(int n, const unsigned char *bytes, long *counts) {
#pragma omp parallel for reduction(+: counts[0:256])
  for (int i = 0; i < n; i++) counts[bytes[i]]++;
}
