"""torch.compile(model, backend="fxq"), which PyTorch finds through an entry point.

AOTAutograd gives a graph of pure ATen calls, and handles writes to inputs itself. The parts of that
graph that the .pt2 importer accepts are replaced by calls of fxq.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from .._errors import InvalidError
from .partition import find_regions, replace
from .region import Options, Region
from .weights import lookup_tables

log = logging.getLogger("fxq")


def _weights(module: GraphModule) -> set[Node]:
    """Parameters and buffers arrive as inputs. Those that the graph writes to stay inputs."""
    traced = TracingContext.get().fw_metadata
    assert traced
    inputs = module.graph.find_nodes(op="placeholder")
    indices = set(traced.static_input_indices) - set(traced.mutated_inp_runtime_indices)
    return {inputs[index] for index in indices} | set(module.graph.find_nodes(op="get_attr"))


def _compile_inference(module: GraphModule, options: Options) -> Any:
    weights = _weights(module)
    if not options.settings:  # each of the other modes converts the tables
        weights -= lookup_tables(weights)
    regions, refused = find_regions(module.graph)
    for line, names in refused.items():
        log.warning("fxq leaves to PyTorch %s [%s]", line, ", ".join(names))
    for region in regions:
        replace(module, region, lambda part: Region(part, weights, options))
    module.recompile()
    log.info("fxq runs %d calls in %d regions", sum(map(len, regions)), len(regions))
    return make_boxed_func(module.forward)


def _leave_training(module: GraphModule, _inputs: Sequence[Any]) -> Any:
    log.warning(
        "fxq leaves to PyTorch a graph that needs gradients; call the model under torch.no_grad()"
    )
    return make_boxed_func(module.forward)


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Any:
    """`options` are `threads`, `isa`, `frozen`, and settings that need no samples."""
    if mode:
        raise InvalidError(f"fxq has no mode '{mode}'; for int8, give options={{'dynamic': True}}")
    checked = Options.of(options or {})
    compiler = aot_autograd(
        inference_compiler=lambda graph, _inputs: _compile_inference(graph, checked),
        fw_compiler=_leave_training,
        bw_compiler=lambda graph, _inputs: make_boxed_func(graph.forward),
    )
    return compiler(module, example_inputs)
