#include <array>
#include <tbb/combinable.h>
#include <tbb/parallel_for.h>

// counts holds zeros.
extern "C" void histogram(int n, const unsigned char *bytes, long *counts) {
  tbb::combinable<std::array<long, 256>> parts;
  tbb::parallel_for(tbb::blocked_range<int>(0, n), [&, bytes](const auto &range) {
    auto &own = parts.local();
    for (int i = range.begin(); i < range.end(); i++) own[bytes[i]]++;
  });
  parts.combine_each([=](const auto &part) {
    for (int bin = 0; bin < 256; bin++) counts[bin] += part[bin];
  });
}
