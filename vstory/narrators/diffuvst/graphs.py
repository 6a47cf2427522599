"""CUDA graphs for the denoiser, whose small kernels take less time to run than to launch."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

_CALLS_BEFORE_CAPTURE = 30  # three stories of one shape; a single story would not repay it
_MOST_GRAPHS = 16  # each keeps its activations


class Replayed:
    """A function of tensors that is captured as a graph once a shape recurs, and replayed from then on."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self.calls: Counter[tuple[torch.Size, ...]] = Counter()
        self.graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        """The result holds until the next call."""
        if not inputs[0].is_cuda:
            return self.function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        self.calls[shapes] += 1
        with torch.cuda.device(inputs[0].device):
            if shapes not in self.graphs:
                if self.calls[shapes] <= _CALLS_BEFORE_CAPTURE or len(self.graphs) >= _MOST_GRAPHS:
                    return self.function(*inputs)
                self.graphs[shapes] = self._capture([tensor.clone() for tensor in inputs])
            graph, held, output = self.graphs[shapes]
            for slot, tensor in zip(held, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
        return output

    def _capture(self, held: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # libraries set up their workspaces on a stream's first use
            self.function(*held)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            output = self.function(*held)
        return graph, held, output
