/* OpenMP's routines for a build without OpenMP: one thread, and a device that is the host. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

int omp_get_thread_num(void) { return 0; }
int omp_get_team_num(void) { return 0; }
int omp_get_num_threads(void) { return 1; }
int omp_get_max_threads(void) { return 1; }
int omp_get_num_teams(void) { return 1; }
int omp_get_num_procs(void) { return 1; }
int omp_get_num_devices(void) { return 1; }
int omp_get_default_device(void) { return 0; }
int omp_get_initial_device(void) { return 0; }
int omp_is_initial_device(void) { return 1; }
int omp_in_parallel(void) { return 0; }
int omp_target_is_present(const void *data, int device) { return 1; }
void omp_set_num_threads(int count) {}
void omp_set_default_device(int device) {}
double omp_get_wtime(void) { return (double)clock() / CLOCKS_PER_SEC; }
void *omp_target_alloc(size_t size, int device) { return malloc(size); }
void omp_target_free(void *block, int device) { free(block); }

int omp_target_memcpy(void *to, const void *from, size_t size, size_t to_offset,
                      size_t from_offset, int to_device, int from_device) {
  memmove((char *)to + to_offset, (const char *)from + from_offset, size);
  return 0;
}
