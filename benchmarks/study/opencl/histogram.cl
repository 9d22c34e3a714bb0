/* Each group counts a block in local memory. A group of one item, as on a CPU, needs no atomics. */
kernel void histogram(int n, global const uchar *bytes, global int *counts) {
  local int own[256];
  int item = get_local_id(0), items = get_local_size(0), share = n / get_num_groups(0) + 1;
  int first = get_group_id(0) * share, end = min(n, first + share);
  for (int bin = item; bin < 256; bin += items) own[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (items == 1)
    for (int i = first; i < end; i++) own[bytes[i]]++;
  else
    for (int i = first + item; i < end; i += items) atomic_inc(&own[bytes[i]]);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int bin = item; bin < 256; bin += items) atomic_add(&counts[bin], own[bin]);
}
