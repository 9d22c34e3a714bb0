"""The plain workloads as OpenMP C, built by `offloom cc` and by gcc."""
