/* Routines for programs that `offloom cc` compiles. It defines __OFFLOOM__. */
#ifndef OFFLOOM_H
#define OFFLOOM_H
#include <stddef.h>

/* Lets regions reach memory that did not come from `malloc`, as `#pragma offloom extent` does. */
void offloom_register(const void *start, size_t bytes);
/* Brings the block around this address up to date on the host, and forgets it. */
void offloom_unregister(const void *address);
/* What a region is to use for this pointer, or null if it leads nowhere known. */
void *offloom_translate(const void *address);

#endif
