"""The workloads as Numba-CUDA kernels, with coalesced access, shared memory and no allocation.

They use no warp operations, so that Numba's simulator can run them.
"""

import functools
import math

import numpy as np
from numba import cuda, float32, float64, int64

THREADS = 256
MOST_BLOCKS = 4096
ITEMS = 7
"""Consecutive elements that a thread scans; odd, to avoid bank conflicts."""
SPAN = THREADS * ITEMS
TILE, DEPTH = 64, 16
"""A block's square of a matrix product, and how much of the inner dimension it stages."""
MOST_CELLS = 4096
"""The largest histogram that a block keeps in shared memory."""


@functools.cache
def buffer(name, shape, dtype=np.float64):
    """Keep results and scratch space between calls: Numba has no memory pool."""
    return cuda.device_array(shape, dtype)


def _blocks(n, per_block=THREADS):
    return -(-n // per_block)


def _strided(n, per_block=THREADS):
    return min(_blocks(n, per_block), MOST_BLOCKS)


def _plane(rows, columns):
    return (_blocks(columns, 32), _blocks(rows, 8)), (32, 8)


def _block_reduction(combine, dtype):
    @cuda.jit(device=True)
    def reduce(value):
        values = cuda.shared.array(THREADS, dtype)
        t = cuda.threadIdx.x
        cuda.syncthreads()  # an earlier call's result has been read
        values[t] = value
        half = THREADS // 2
        while half:
            cuda.syncthreads()
            if t < half:
                values[t] = combine(values[t], values[t + half])
            half //= 2
        cuda.syncthreads()
        return values[0]

    return reduce


@cuda.jit(device=True)
def _add(a, b):
    return a + b


_block_sum = _block_reduction(_add, float64)
_block_max = _block_reduction(max, float64)


@cuda.jit(device=True)
def _own_share(values, n):
    """Sum this thread's share of the first `n` values."""
    total = 0.0
    for i in range(cuda.threadIdx.x, n, THREADS):
        total += values[i]
    return total


@cuda.jit(device=True)
def _store_block_sum(value, partial):
    total = _block_sum(value)
    if cuda.threadIdx.x == 0:
        partial[cuda.blockIdx.x] = total


@cuda.jit
def _total(partial, out):
    _store_block_sum(_own_share(partial, len(partial)), out)


def copy(target, source):
    target.copy_to_device(source)


@cuda.jit
def _triad(a, b, c, scale):
    i = cuda.grid(1)
    if i < len(a):
        a[i] = b[i] + scale * c[i]


def triad(a, b, c, scale):
    _triad[_blocks(len(a)), THREADS](a, b, c, scale)


@cuda.jit(device=True)
def _normal_cdf(x):
    t = 1.0 / (1.0 + 0.2316419 * abs(x))
    series = t * (
        0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
    tail = 0.3989422804014327 * math.exp(-0.5 * x * x) * series
    return 1.0 - tail if x > 0.0 else tail


@cuda.jit
def _black_scholes(spot, strike, years, rate, volatility, call, put):
    i = cuda.grid(1)
    if i < len(spot):
        s, k, t = spot[i], strike[i], years[i]
        spread = volatility * math.sqrt(t)
        d1 = (math.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
        discounted = k * math.exp(-rate * t)
        price = s * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)
        call[i], put[i] = price, price - s + discounted


def black_scholes(spot, *market):
    prices = buffer("call", len(spot)), buffer("put", len(spot))
    _black_scholes[_blocks(len(spot)), THREADS](spot, *market, *prices)
    return prices


@cuda.jit
def _dot(x, y, partial):
    total = 0.0
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        total += x[i] * y[i]
    _store_block_sum(total, partial)


def dot(x, y):
    partial, out = buffer("partial", _strided(len(x))), buffer("out", 1)
    _dot[len(partial), THREADS](x, y, partial)
    _total[1, THREADS](partial, out)
    return out.copy_to_host()[0]


@cuda.jit(device=True)
def _store_first_largest(value, place, values, places):
    largest = _block_max(value)
    first = -_block_max(-float64(place) if value == largest else -math.inf)
    if cuda.threadIdx.x == 0:
        values[cuda.blockIdx.x], places[cuda.blockIdx.x] = largest, int64(first)


@cuda.jit
def _argmax(x, values, places):
    value, place = -math.inf, 0
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        if x[i] > value:
            value, place = x[i], i
    _store_first_largest(value, place, values, places)


@cuda.jit
def _argmax_of_blocks(values, places, out):
    value, place = -math.inf, 0
    for i in range(cuda.threadIdx.x, len(values), THREADS):
        if values[i] > value or (values[i] == value and places[i] < place):
            value, place = values[i], places[i]
    _store_first_largest(value, place, values, out)


def argmax(x):
    blocks = _strided(len(x))
    partial = buffer("values", blocks), buffer("places", blocks, np.int64)
    out = buffer("out", 1, np.int64)
    _argmax[blocks, THREADS](x, *partial)
    _argmax_of_blocks[1, THREADS](*partial, out)
    return out.copy_to_host()[0]


@cuda.jit
def _row_sums(table, out):
    _store_block_sum(_own_share(table[cuda.blockIdx.x], table.shape[1]), out)


def row_sums(table):
    out = buffer("out", table.shape[0])
    _row_sums[len(out), THREADS](table, out)
    return out


@cuda.jit
def _band_sums(table, out):
    j, band = cuda.grid(2)
    if j < table.shape[1]:
        total = 0.0
        for i in range(band, table.shape[0], cuda.gridDim.y):
            total += table[i, j]
        out[band, j] = total


def column_sums(table):
    rows, columns = table.shape
    for bands in (min(_blocks(rows, 64), 128), 1):
        out = buffer("out", (bands, columns))
        _band_sums[(_blocks(columns), bands), (THREADS, 1)](table, out)
        table = out
    return out[0]


@cuda.jit
def _softmax(logits, out):
    # A warp for each row, which stays in the cache between the passes.
    partial = cuda.shared.array((2, 8, 32), float32)
    lane, warp = cuda.threadIdx.x, cuda.threadIdx.y
    i = min(cuda.blockIdx.x * 8 + warp, logits.shape[0] - 1)
    largest, total = float32(-math.inf), float32(0.0)
    for j in range(lane, logits.shape[1], 32):
        largest = max(largest, logits[i, j])
    partial[0, warp, lane] = largest
    cuda.syncthreads()
    for k in range(32):
        largest = max(largest, partial[0, warp, k])
    for j in range(lane, logits.shape[1], 32):
        total += math.exp(logits[i, j] - largest)
    partial[1, warp, lane] = total
    cuda.syncthreads()
    total = float32(0.0)
    for k in range(32):
        total += partial[1, warp, k]
    scale = float32(1.0) / total
    for j in range(lane, logits.shape[1], 32):
        out[i, j] = math.exp(logits[i, j] - largest) * scale


def softmax(logits):
    out = buffer("out", logits.shape, np.float32)
    _softmax[_blocks(logits.shape[0], 8), (32, 8)](logits, out)
    return out


@cuda.jit
def _heat_step(u, new):
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        new[i, j] = 0.25 * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1])
    elif i < u.shape[0] and j < u.shape[1]:
        new[i, j] = u[i, j]


def heat_2d(u, steps):
    step, old, new = _heat_step[_plane(*u.shape)], u, buffer("new", u.shape)
    for _ in range(steps):
        step(old, new)
        old, new = new, old
    if old is not u:
        u.copy_to_device(old)


small_heat_2d = heat_2d


@cuda.jit
def _wave_step(u, previous, courant2):
    k, j, i = cuda.grid(3)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1 and 0 < k < u.shape[2] - 1:
        around = u[i + 1, j, k] + u[i - 1, j, k] + u[i, j + 1, k] + u[i, j - 1, k]
        laplacian = around + u[i, j, k + 1] + u[i, j, k - 1] - 6.0 * u[i, j, k]
        previous[i, j, k] = 2.0 * u[i, j, k] - previous[i, j, k] + courant2 * laplacian


def wave_3d(u, previous, courant2, steps):
    grid, block = _plane(*u.shape[1:])
    step = _wave_step[(*grid, u.shape[0]), (*block, 1)]
    for _ in range(steps):
        step(u, previous, courant2)
        u, previous = previous, u


@functools.cache
def _convolution(kh, kw):
    height, width = 32 + kh - 1, 32 + kw - 1

    @cuda.jit
    def kernel(image, weights, out):
        # A block stages 32 x 32 pixels and their halo, and a thread computes four in a column.
        tile = cuda.shared.array((height, width), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        top, left = 32 * cuda.blockIdx.y, 32 * cuda.blockIdx.x
        for i in range(y, min(height, image.shape[0] - top), 8):
            for j in range(x, min(width, image.shape[1] - left), 32):
                tile[i, j] = image[top + i, left + j]
        cuda.syncthreads()
        totals = cuda.local.array(4, float32)
        for row in range(4):
            totals[row] = 0
        for p in range(kh):
            for q in range(kw):
                for row in range(4):
                    totals[row] += weights[p, q] * tile[4 * y + row + p, x + q]
        for row in range(4):
            if top + 4 * y + row < out.shape[0] and left + x < out.shape[1]:
                out[top + 4 * y + row, left + x] = totals[row]

    return kernel


def convolve(image, weights):
    kh, kw = weights.shape
    out = buffer("out", (image.shape[0] - kh + 1, image.shape[1] - kw + 1), np.float32)
    grid = _blocks(out.shape[1], 32), _blocks(out.shape[0], 32)
    _convolution(kh, kw)[grid, (32, 8)](image, weights, out)
    return out


@functools.cache
def _matrix_product(real):
    @cuda.jit
    def kernel(a, b, c):
        # 16 x 16 threads, each with 4 x 4 results in registers.
        rows = cuda.shared.array((TILE, DEPTH), real)
        columns = cuda.shared.array((DEPTH, TILE), real)
        totals = cuda.local.array((4, 4), real)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        top, left = TILE * cuda.blockIdx.y + y, TILE * cuda.blockIdx.x + x
        for p in range(4):
            for q in range(4):
                totals[p, q] = 0
        for start in range(0, a.shape[1], DEPTH):
            for p in range(4):
                i, j = top + 16 * p, left + 16 * p
                in_a = i < a.shape[0] and start + x < a.shape[1]
                in_b = start + y < b.shape[0] and j < b.shape[1]
                rows[y + 16 * p, x] = a[i, start + x] if in_a else real(0)
                columns[y, x + 16 * p] = b[start + y, j] if in_b else real(0)
            cuda.syncthreads()
            for k in range(DEPTH):
                for p in range(4):
                    for q in range(4):
                        totals[p, q] += rows[y + 16 * p, k] * columns[k, x + 16 * q]
            cuda.syncthreads()
        for p in range(4):
            for q in range(4):
                if top + 16 * p < c.shape[0] and left + 16 * q < c.shape[1]:
                    c[top + 16 * p, left + 16 * q] = totals[p, q]

    return kernel


def matmul(a, b):
    c = buffer("out", (a.shape[0], b.shape[1]), a.dtype)
    kernel = _matrix_product(float32 if a.dtype == np.float32 else float64)
    kernel[(_blocks(c.shape[1], TILE), _blocks(c.shape[0], TILE)), (16, 16)](a, b, c)
    return c


matmul_loops = matmul


@cuda.jit
def _gravity(x, y, z, mass, softening, ax, ay, az):
    # A block for each body: a thread for each would leave most of the device idle.
    i = cuda.blockIdx.x
    sx = sy = sz = 0.0
    for j in range(cuda.threadIdx.x, len(x), THREADS):
        dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
        r2 = dx * dx + dy * dy + dz * dz + softening * softening
        pull = mass[j] / (r2 * math.sqrt(r2))
        sx, sy, sz = sx + pull * dx, sy + pull * dy, sz + pull * dz
    _store_block_sum(sx, ax)
    _store_block_sum(sy, ay)
    _store_block_sum(sz, az)


def gravity(x, *bodies):
    pulls = tuple(buffer(axis, len(x)) for axis in "xyz")
    _gravity[len(x), THREADS](x, *bodies, *pulls)
    return pulls


@cuda.jit
def _clear(counts):
    j, i = cuda.grid(2)
    if i < counts.shape[0] and j < counts.shape[1]:
        counts[i, j] = 0.0


@cuda.jit
def _histogram(x, y, weight, bins, counts):
    private = cuda.shared.array(MOST_CELLS, float64)
    for cell in range(cuda.threadIdx.x, bins * bins, THREADS):
        private[cell] = 0.0
    cuda.syncthreads()
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        if 0.0 <= x[i] < 1.0 and 0.0 <= y[i] < 1.0:
            cuda.atomic.add(private, int(x[i] * bins) * bins + int(y[i] * bins), weight[i])
    cuda.syncthreads()
    for cell in range(cuda.threadIdx.x, bins * bins, THREADS):
        cuda.atomic.add(counts, (cell // bins, cell % bins), private[cell])


def histogram_2d(x, y, weight, bins):
    assert bins * bins <= MOST_CELLS
    counts = buffer("out", (bins, bins))
    _clear[_plane(bins, bins)](counts)
    _histogram[min(_blocks(len(x)), 768), THREADS](x, y, weight, bins, counts)
    return counts


def _scan(term, store):
    """Make a scan in two passes: each block sums its share, then scans it from the sums before."""

    @cuda.jit
    def sum_shares(x, parameter, share, partial):
        start = share * cuda.blockIdx.x
        total = 0.0
        for i in range(start + cuda.threadIdx.x, min(start + share, len(x)), THREADS):
            total += term(x[i], parameter)
        _store_block_sum(total, partial)

    @cuda.jit
    def scan_shares(x, parameter, share, partial, out):
        sums = cuda.shared.array(SPAN, float64)
        ends = cuda.shared.array(THREADS, float64)
        t, first = cuda.threadIdx.x, share * cuda.blockIdx.x
        before = _block_sum(_own_share(partial, cuda.blockIdx.x))
        for start in range(first, min(first + share, len(x)), SPAN):
            for k in range(t, SPAN, THREADS):
                sums[k] = term(x[start + k], parameter) if start + k < len(x) else 0.0
            cuda.syncthreads()
            for k in range(1, ITEMS):
                sums[t * ITEMS + k] += sums[t * ITEMS + k - 1]
            ends[t] = sums[t * ITEMS + ITEMS - 1]
            distance = 1
            while distance < THREADS:
                cuda.syncthreads()
                earlier = ends[t - distance] if t >= distance else 0.0
                cuda.syncthreads()
                ends[t] += earlier
                distance *= 2
            cuda.syncthreads()
            for k in range(t, min(SPAN, len(x) - start), THREADS):
                earlier = ends[k // ITEMS - 1] if k >= ITEMS else 0.0
                store(out, start + k, x[start + k], parameter, before + earlier + sums[k])
            before += ends[THREADS - 1]
            cuda.syncthreads()

    def scan(x, parameter):
        share = SPAN * _blocks(len(x), SPAN * MOST_BLOCKS)
        partial, out = buffer("partial", _blocks(len(x), share)), buffer("out", len(x))
        sum_shares[len(partial), THREADS](x, parameter, share, partial)
        scan_shares[len(partial), THREADS](x, parameter, share, partial, out)
        return out, partial

    return scan


@cuda.jit(device=True)
def _itself(value, _):
    return value


@cuda.jit(device=True)
def _store_sum(out, i, value, _, total):
    out[i] = total


@cuda.jit(device=True)
def _is_kept(value, threshold):
    return 1.0 if value > threshold else 0.0


@cuda.jit(device=True)
def _store_kept(out, i, value, threshold, count):
    if value > threshold:
        out[int(count) - 1] = value


_running_sum, _move_to_front = _scan(_itself, _store_sum), _scan(_is_kept, _store_kept)


def cumsum(x):
    return _running_sum(x, 0.0)[0]


def compact(x, threshold):
    out, counts = _move_to_front(x, threshold)
    return out[: int(counts.copy_to_host().sum())]


@cuda.jit
def _start_descent(b, x, residual, direction, partial):
    norm = 0.0
    for i in range(cuda.grid(1), len(b), cuda.gridsize(1)):
        x[i], residual[i], direction[i] = 0.0, b[i], b[i]
        norm += b[i] * b[i]
    _store_block_sum(norm, partial)


@cuda.jit(device=True)
def _screened(direction, i, shift):
    left = direction[i - 1] if i > 0 else 0.0
    right = direction[i + 1] if i < len(direction) - 1 else 0.0
    return (2.0 + shift) * direction[i] - left - right


@cuda.jit
def _curvature(direction, shift, partial):
    total = 0.0
    for i in range(cuda.grid(1), len(direction), cuda.gridsize(1)):
        total += direction[i] * _screened(direction, i, shift)
    _store_block_sum(total, partial)


@cuda.jit
def _descend(residual, direction, shift, norm, curvature, partial):
    length, total = norm[0] / curvature[0], 0.0
    for i in range(cuda.grid(1), len(direction), cuda.gridsize(1)):
        left_over = residual[i] - length * _screened(direction, i, shift)
        residual[i] = left_over
        total += left_over * left_over
    _store_block_sum(total, partial)


@cuda.jit
def _turn(x, residual, direction, norm, curvature, new_norm):
    length, ratio = norm[0] / curvature[0], new_norm[0] / norm[0]
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        x[i] += length * direction[i]
        direction[i] = residual[i] + ratio * direction[i]


def conjugate_gradient(b, shift, iterations):
    x, residual, direction = (buffer(name, len(b)) for name in ("x", "residual", "direction"))
    norm, new_norm, curvature = (buffer(name, 1) for name in ("norm", "new norm", "curvature"))
    partial = buffer("partial", _strided(len(b)))
    grid, total = (len(partial), THREADS), _total[1, THREADS]
    _start_descent[grid](b, x, residual, direction, partial)
    total(partial, norm)
    for _ in range(iterations):
        _curvature[grid](direction, shift, partial)
        total(partial, curvature)
        _descend[grid](residual, direction, shift, norm, curvature, partial)
        total(partial, new_norm)
        _turn[grid](x, residual, direction, norm, curvature, new_norm)
        norm, new_norm = new_norm, norm
    return x


@cuda.jit
def _mandelbrot(xs, ys, limit, escape):
    j, i = cuda.grid(2)
    if i < len(ys) and j < len(xs):
        x = y = 0.0
        n = 0
        while n < limit and x * x + y * y <= 4.0:
            x, y = x * x - y * y + xs[j], 2.0 * x * y + ys[i]
            n += 1
        escape[i, j] = n


def mandelbrot(xs, ys, limit):
    escape = buffer("out", (len(ys), len(xs)), np.int32)
    _mandelbrot[_plane(*escape.shape)](xs, ys, limit, escape)
    return escape
