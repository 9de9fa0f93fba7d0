"""Layers that say enough about a network for a GPU to fuse them. Each also has a plain form, which defines it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from swathbench.models.spiking.dynamics import Readout
from swathbench.models.spiking.layers import LIF, gpu_kernels, mean_over_time
from swathbench.models.spiking.overlap import Convolution


class Stage(nn.Module):
    """Synapses, a normalisation, neurons and a readout, on [T·B, C, H, W].

    On a GPU, all but a spatial convolution runs as one kernel, so currents and spikes that nothing else reads never
    reach memory. On a CPU, a convolution visits only its non-zero inputs. A hook on any part selects the plain form, so
    that it sees what it expects.

    Args:
        synapses: Turns the input into currents.
        neurons: A `LIF`, or any activation.
        norm: Applied to the currents.
        branches: Splits the spikes into so many groups of channels and adds those together.
        readout: Returns the spikes, their 2×2 average pool, or their mean over time [B, C, H, W].
    """

    def __init__(
        self,
        synapses: nn.Module,
        neurons: nn.Module,
        *,
        norm: nn.Module | None = None,
        branches: int = 1,
        readout: Readout = "spikes",
    ) -> None:
        super().__init__()
        self.synapses, self.norm, self.neurons = synapses, norm, neurons
        self.branches, self.readout = branches, readout

    def forward(self, inputs: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """Runs the stage. A `shortcut` is added to the spikes."""
        simple_ending = self.readout == "spikes" or (shortcut is None and self.branches == 1)
        fusable = type(self.neurons) is LIF and simple_ending and not _hooked(self.children())
        if fusable and (gpu := gpu_kernels(inputs, 0)) and (weight := self._matrix(inputs, gpu)) is not None:
            source = inputs.to(torch.get_autocast_dtype("cuda")) if torch.is_autocast_enabled("cuda") else inputs
            if gpu_kernels(source, source[:, 0].numel() * max(len(weight), source.shape[1])):
                return self._fused(gpu, source, weight, None, shortcut)
        current, norm = self._currents(inputs), self.norm
        if fusable and (gpu := gpu_kernels(current, current.numel())):
            if norm is not None and (not _is_plain_norm(norm) or self.neurons.constant):
                current, norm = norm(current), None
            return self._fused(gpu, current, None, norm, shortcut)
        return self._read_out(self.neurons(current if norm is None else norm(current)), shortcut)

    def unread(self, inputs: Tensor) -> Tensor:
        """The spikes before the readout."""
        current = self._currents(inputs)
        return self.neurons(current if self.norm is None else self.norm(current))

    def _currents(self, inputs: Tensor) -> Tensor:
        """After a network's first layer, what reaches spiking neurons is mostly zeros."""
        parts = list(self.synapses) if type(self.synapses) is SideBySide else [self.synapses]
        if (
            type(self.neurons) is LIF
            and not self.neurons.constant
            and inputs.is_cpu
            and not _hooked(self.synapses.modules())
        ):
            from swathbench.models.spiking import events

            if events.suits(inputs, parts):
                return events.convolve(inputs, parts)
        return self.synapses(inputs)

    def _read_out(self, spikes: Tensor, shortcut: Tensor | None) -> Tensor:
        first, *others = spikes.chunk(self.branches, dim=1) if self.branches > 1 else [spikes]
        spikes = sum(others, first if shortcut is None else shortcut + first)
        if self.readout == "pooled":
            return _Pool.apply(spikes) if spikes.is_cpu else nn.functional.avg_pool2d(spikes, 2)
        return mean_over_time(spikes, getattr(self.neurons, "steps", 1)) if self.readout == "rate" else spikes

    def _matrix(self, inputs: Tensor, gpu: Any) -> Tensor | None:
        """The synapses' weights, if they are a 1×1 convolution that the kernel can do."""
        conv = self.synapses
        if (
            type(conv) is not nn.Conv2d
            or self.norm is not None
            or conv.bias is not None
            or conv.groups != self.branches
        ):
            return None
        pointwise = (conv.kernel_size, conv.stride, conv.padding) == ((1, 1), (1, 1), (0, 0))
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else inputs.dtype
        fits = conv.weight.shape[1] * dtype.itemsize <= gpu.MOST_INPUT_BYTES and inputs.shape[1] == conv.in_channels
        return conv.weight.flatten(1) if pointwise and fits else None

    def _fused(self, gpu: Any, source: Tensor, weight: Tensor | None, norm: Any, shortcut: Tensor | None) -> Tensor:
        lif, (height, width) = self.neurons, source.shape[2:]
        assert isinstance(lif, LIF)

        def as_rows(tensor: Tensor, steps: int) -> Tensor:
            return tensor.permute(0, 2, 3, 1).reshape(steps, -1, tensor.shape[1])

        if shortcut is not None:
            channels = (source.shape[1] if weight is None else len(weight)) // self.branches
            rows = len(source) * lif.steps // lif.input_steps(source)
            shortcut = as_rows(shortcut.expand(rows, channels, height, width), lif.steps)
        fusion = gpu.Fusion(lif.neuron, lif.steps, norm, self.branches, self.readout, (height, width))
        out = gpu.fire(as_rows(source, lif.input_steps(source)), fusion, weight, shortcut)
        size = (height // 2, width // 2) if self.readout == "pooled" else (height, width)
        return out.view(-1, *size, out.shape[2]).permute(0, 3, 1, 2)


class _Pool(torch.autograd.Function):
    """A 2×2 average. PyTorch's keeps its whole input for the backward pass, which needs only the shape."""

    @staticmethod
    def forward(context: Any, spikes: Tensor) -> Tensor:
        context.shape = spikes.shape
        return nn.functional.avg_pool2d(spikes, 2)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> Tensor:
        below = torch.empty(
            context.shape, dtype=upstream.dtype, device=upstream.device, memory_format=torch.channels_last
        )
        height, width = (2 * side for side in upstream.shape[2:])
        below[:, :, height:], below[..., width:] = 0, 0
        below[:, :, :height, :width].unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).copy_(
            upstream[:, :, :, None, :, None] / 4
        )
        return below


class SideBySide(nn.ModuleList):
    """Convolutions of one input, concatenated. Each has an odd square kernel, keeps the size and has no bias.

    A GPU runs them as one, with the smaller kernels padded with zeros: wasted arithmetic costs it less than more passes
    over memory would.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        """Returns every convolution's channels, in order."""
        if not inputs.is_cuda or _hooked(self):
            return torch.cat([convolution(inputs) for convolution in self], dim=1)
        weights = [convolution.get_parameter("weight") for convolution in self]
        radius = max(weight.shape[-1] for weight in weights) // 2
        margins = [radius - weight.shape[-1] // 2 for weight in weights]
        merged = torch.cat(
            [nn.functional.pad(it, [by] * 4) if by else it for it, by in zip(weights, margins, strict=True)]
        )
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else merged.dtype
        return Convolution.apply(inputs.to(dtype), merged.to(dtype, memory_format=torch.channels_last))


def _hooked(modules: Iterable[nn.Module]) -> bool:
    return any(it._forward_hooks or it._forward_pre_hooks or it._backward_hooks for it in modules)


def _is_plain_norm(norm: nn.Module) -> bool:
    if type(norm) is not nn.BatchNorm2d:
        return False
    return norm.affine and norm.track_running_stats and norm.momentum is not None and norm.weight.dtype == torch.float32
