/* A library whose name is libomp.so, and which leads to the real one. `entries.c` says why. */

void (*offloom_connect)(void *result);

void ompt_libomp_connect(void *result) {
    offloom_connect(result);
}
