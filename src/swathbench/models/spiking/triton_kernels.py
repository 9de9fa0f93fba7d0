# mypy: disable-error-code="no-untyped-def"
"""The GPU kernels of a spiking stage. `gpu.py` launches them.

A tensor is [T, rows, channels], a row being one position of one sample. A program takes a tile of rows and channels
through all T steps, with the potentials in fp32 registers. Sizes and T are run-time arguments, so most new trial shapes
compile nothing. An argument that is None compiles its feature out. For the backward pass a neuron keeps two bits a
step, gate and spike, sixteen steps to a word.
"""

import triton
import triton.language as tl


@triton.jit
def _tile(channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    across = tl.cdiv(channels, COLUMNS)
    return tl.program_id(0) // across, tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit(do_not_specialize=["rows", "height", "width", "steps"])
def fire(
    source, weight, mean, variance, scale, shift, shortcut, out, bits, excess,
    rows, channels, inputs, source_stride, state_stride, height, width, steps,
    epsilon, decay, gain, threshold, fire_above, gate_low, gate_high,
    CONSTANT: tl.constexpr, TO_REST: tl.constexpr, READOUT: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, INPUTS: tl.constexpr,
):  # fmt: skip
    """Takes `source` through a 1×1 convolution or a normalisation, the neurons, and a shortcut or a readout."""
    tile, column = _tile(channels, ROWS, COLUMNS)
    row = tile * ROWS + tl.arange(0, ROWS)
    out_row, out_rows, live = row, rows, row < rows
    if READOUT == "pooled":  # four consecutive rows of the tile are one window; what the pool drops is never computed
        out_rows = rows // (height * width) * (height // 2) * (width // 2)
        out_row, window, corner = tile * (ROWS // 4) + tl.arange(0, ROWS // 4), row // 4, row % 4
        line, live = window // (width // 2), window < out_rows
        y = line // (height // 2) * height + line % (height // 2) * 2 + corner // 2
        row = y * width + window % (width // 2) * 2 + corner % 2
    inside = live[:, None] & (column < channels)[None, :]
    state_at = row[:, None] * state_stride + column[None, :]
    out_at = out_row[:, None] * channels + column[None, :]
    out_inside = (out_row < out_rows)[:, None] & (column < channels)[None, :]

    if weight is None:
        source_at, source_inside = row[:, None] * source_stride + column[None, :], inside
    else:
        k = tl.arange(0, INPUTS)
        source_at, source_inside = row[:, None] * source_stride + k[None, :], live[:, None] & (k < inputs)[None, :]
        weight_inside = (k < inputs)[:, None] & (column < channels)[None, :]
        matrix = tl.load(weight + column[None, :] * inputs + k[:, None], weight_inside, 0.0)
    if mean is not None:
        slope = tl.load(scale + column, column < channels) * tl.rsqrt(
            tl.load(variance + column, column < channels, 1.0) + epsilon
        )
        offset = tl.load(shift + column, column < channels) - slope * tl.load(mean + column, column < channels)

    source_step, state_step = rows.to(tl.int64) * source_stride, rows.to(tl.int64) * state_stride
    out_step = out_rows.to(tl.int64) * channels
    potential = tl.zeros([ROWS, COLUMNS], tl.float32)
    count = tl.zeros([ROWS, COLUMNS], tl.float32)
    for first in range(0, steps, 16):
        word = tl.zeros([ROWS, COLUMNS], tl.int32)
        for step in range(first, tl.minimum(first + 16, steps)):
            loaded = tl.load(source + (0 if CONSTANT else step * source_step) + source_at, source_inside, 0.0)
            current = loaded.to(tl.float32) if weight is None else tl.dot(loaded, matrix, input_precision="ieee")
            if mean is not None:
                current = current * slope[None, :] + offset[None, :]
            potential = decay * potential + gain * current
            fired = potential > fire_above
            if excess is not None:
                tl.store(excess + step * state_step + state_at, potential - threshold, inside)
            if bits is not None:
                distance = tl.abs(potential - threshold)
                gate = (distance > gate_low) & (distance <= gate_high)
                word |= (gate.to(tl.int32) | (fired.to(tl.int32) << 1)) << (2 * (step - first))
            potential = tl.where(fired, 0.0 if TO_REST else potential - threshold, potential)

            spikes = fired.to(tl.float32)
            if READOUT == "rate":
                count += spikes
            elif READOUT == "pooled":
                pooled = tl.sum(tl.reshape(spikes, [ROWS // 4, 4, COLUMNS]), 1) * 0.25
                tl.store(out + step * out_step + out_at, pooled, out_inside)
            else:
                if shortcut is not None:
                    spikes += tl.load(shortcut + step * out_step + out_at, inside).to(tl.float32)
                tl.store(out + step * out_step + out_at, spikes, inside)
        if bits is not None:
            tl.store(bits + first // 16 * state_step + state_at, word, inside)
    if READOUT == "rate":
        tl.store(out + out_at, count / steps, inside)


@triton.jit(do_not_specialize=["rows", "height", "width", "steps"])
def fire_backward(
    upstream, bits, slopes, source, mean, variance, scale, partial_sums, sums, gradient,
    rows, channels, state_stride, height, width, steps, epsilon, share, decay, gain, gate_height, reset_slope,
    CONSTANT: tl.constexpr, TO_REST: tl.constexpr, READOUT: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Takes the gradient back through the readout, the neurons and any normalisation. Grid axis 1 is the branch.

    A normalisation takes two launches. The first fills `partial_sums` of the gradient, and of its product with the
    normalised input. The second is given their totals and each element's `share` in the statistics.
    """
    tile, column = _tile(channels, ROWS, COLUMNS)
    row = tile * ROWS + tl.arange(0, ROWS)
    inside = (row < rows)[:, None] & (column < channels)[None, :]
    up_row, up_rows, reached = row, rows, inside
    if READOUT == "pooled":
        up_rows = rows // (height * width) * (height // 2) * (width // 2)
        y, x = row // width % height // 2, row % width // 2
        up_row = (row // (height * width) * (height // 2) + y) * (width // 2) + x
        reached = inside & ((y < height // 2) & (x < width // 2))[:, None]
    up_at = up_row[:, None] * channels + column[None, :]
    own = tl.program_id(1) * channels + column
    state_at = row[:, None] * state_stride + own[None, :]
    state_step, up_step = rows.to(tl.int64) * state_stride, up_rows.to(tl.int64) * channels

    if mean is not None:
        centre = tl.load(mean + own, column < channels, 0.0)[None, :]
        sharpness = tl.rsqrt(tl.load(variance + own, column < channels, 1.0) + epsilon)[None, :]
    if sums is not None:
        stretch = tl.load(scale + own, column < channels)[None, :] * sharpness
        level = share * tl.load(sums + own, column < channels)[None, :]
        tilt = share * tl.load(sums + state_stride + own, column < channels)[None, :]
    if READOUT == "rate":
        above = tl.load(upstream + up_at, reached, 0.0).to(tl.float32) / steps

    carried = tl.zeros([ROWS, COLUMNS], tl.float32)
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    weighted = tl.zeros([ROWS, COLUMNS], tl.float32)
    for words_done in range(tl.cdiv(steps, 16)):
        first = (tl.cdiv(steps, 16) - 1 - words_done) * 16
        word = tl.load(bits + first // 16 * state_step + state_at, reached, 0)
        length = tl.minimum(16, steps - first)
        for back in range(length):
            step = first + length - 1 - back
            pair = word >> (2 * (step - first))
            if slopes is None:
                slope = tl.where((pair & 1) != 0, gate_height, 0.0)
            else:
                slope = tl.load(slopes + step * state_step + state_at, reached, 0.0)
            if READOUT == "rate":
                arriving = above
            else:
                arriving = tl.load(upstream + step * up_step + up_at, reached, 0.0).to(tl.float32)
                arriving *= 0.25 if READOUT == "pooled" else 1.0
            if TO_REST:
                carried = tl.where((pair & 2) != 0, 0.0, carried)
            carried = decay * carried * (1 - reset_slope * slope) + slope * arriving
            result = gain * carried
            total += result
            if mean is not None:
                loaded = tl.load(source + step * state_step + state_at, inside, 0.0)
                normalised = (loaded.to(tl.float32) - centre) * sharpness
                weighted += result * normalised
                if sums is not None:
                    result = stretch * (result - level - tilt * normalised)
            if partial_sums is None and not CONSTANT:
                tl.store(gradient + step * state_step + state_at, result, inside)
    if partial_sums is not None:
        tl.store(partial_sums + 2 * tile * state_stride + own, tl.sum(total, 0), column < channels)
        tl.store(partial_sums + (2 * tile + 1) * state_stride + own, tl.sum(weighted, 0), column < channels)
    elif CONSTANT:
        tl.store(gradient + state_at, total, inside)


@triton.jit(do_not_specialize=["rows", "parts"])
def partial_moments(source, partial_sums, rows, channels, parts, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Sums values and their squares over every `parts`-th tile of rows, less the first row so that nothing cancels."""
    part, column = _tile(channels, ROWS, COLUMNS)
    pivot = tl.load(source + column, column < channels).to(tl.float32)[None, :]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    squares = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in tl.range(part * ROWS, rows, parts * ROWS, num_stages=3):
        row = start + tl.arange(0, ROWS)
        inside = (row < rows)[:, None] & (column < channels)[None, :]
        loaded = tl.load(source + row.to(tl.int64)[:, None] * channels + column[None, :], inside)
        value = tl.where(inside, loaded.to(tl.float32) - pivot, 0.0)
        total += value
        squares += value * value
    tl.store(partial_sums + 2 * part * channels + column, tl.sum(total, 0), column < channels)
    tl.store(partial_sums + (2 * part + 1) * channels + column, tl.sum(squares, 0), column < channels)


@triton.jit
def finish_moments(
    source, moments, running_mean, running_variance, batches, channels, count, momentum, COLUMNS: tl.constexpr
):
    """Turns the two sums in `moments` into the mean and variance, and moves the running statistics towards them."""
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    inside = column < channels
    above_pivot = tl.load(moments + column, inside) / count
    mean = tl.load(source + column, inside).to(tl.float32) + above_pivot
    variance = tl.maximum(tl.load(moments + channels + column, inside) / count - above_pivot * above_pivot, 0.0)
    tl.store(moments + column, mean, inside)
    tl.store(moments + channels + column, variance, inside)
    old_mean, old_variance = tl.load(running_mean + column, inside), tl.load(running_variance + column, inside)
    tl.store(running_mean + column, old_mean + momentum * (mean - old_mean), inside)
    tl.store(
        running_variance + column, old_variance + momentum * (variance * count / (count - 1) - old_variance), inside
    )
    if tl.program_id(0) == 0:
        tl.store(batches, tl.load(batches) + 1)
