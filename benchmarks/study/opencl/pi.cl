/* Each item sums eight terms at a time, and each group of 64 leaves one part. */
kernel void pi(int n, global double *parts) {
  local double sums[64];
  int own = get_local_id(0);
  double step = 1.0 / n;
  double8 sum = 0;
  for (int first = 8 * get_global_id(0); first < n; first += 8 * get_global_size(0)) {
    double8 middle = first + (double8)(0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5), x = middle * step;
    sum += middle < n ? 4 / (1 + x * x) : 0;
  }
  sums[own] = dot(sum.lo + sum.hi, (double4)1);
  for (int span = 32; span > 0; span /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own < span) sums[own] += sums[own + span];
  }
  if (own == 0) parts[get_group_id(0)] = sums[0];
}
