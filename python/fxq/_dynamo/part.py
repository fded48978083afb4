"""Some consecutive nodes of a graph, as a module of their own and as an fxq model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram, ModuleCallEntry
from torch.export import graph_signature as signature
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols, has_free_unbacked_symbols

from .._model import Model, load_exported

# The importer takes the other float types too, but computes them in float32.
EXACT_TYPES = {
    torch.float32,
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
}


def value_of(node: Node) -> object:
    """The fake tensor or symbol that tracing recorded."""
    return node.meta.get("val")


def unfit_value(value: object) -> str | None:
    if not isinstance(value, torch.Tensor | torch.SymInt | int):
        return f"it has a value of the type {type(value).__name__}"
    if has_free_unbacked_symbols(value):
        return "a size depends on data"
    if not isinstance(value, torch.Tensor):
        return None
    if value.device.type != "cpu":
        return f"it runs on {value.device.type}"
    return None if value.dtype in EXACT_TYPES else f"it computes in {value.dtype}"


def _argument(node: Node) -> signature.TensorArgument | signature.SymIntArgument:
    is_tensor = isinstance(value_of(node), torch.Tensor)
    return (signature.TensorArgument if is_tensor else signature.SymIntArgument)(node.name)


def _axes(node: Node) -> set[object]:
    value = value_of(node)
    sizes = value.shape if isinstance(value, torch.Tensor) else ()
    return {size.node.expr for size in sizes if isinstance(size, torch.SymInt)}


def _size_sources(whole: Graph, inputs: Sequence[Node]) -> Iterator[Node]:
    """A size such as (n - 3) // 2 does not give n. An input of the whole graph may."""
    values = [v for v in map(value_of, inputs) if isinstance(v, torch.Tensor | torch.SymInt)]
    missing = set(free_symbols(values)).difference(*map(_axes, inputs))
    for node in whole.find_nodes(op="placeholder"):
        if missing & _axes(node) and not unfit_value(value_of(node)):
            missing -= _axes(node)
            yield node


@dataclass
class Part:
    inputs: list[Node]  # these two are nodes of the whole graph
    outputs: list[Node]
    module: GraphModule

    @staticmethod
    def of(nodes: Sequence[Node], outputs: list[Node]) -> "Part":
        inside = set(nodes)
        read = (source for node in nodes for source in node.all_input_nodes)
        inputs = [source for source in dict.fromkeys(read) if source not in inside]
        inputs += list(_size_sources(nodes[0].graph, inputs))
        graph = Graph()
        copies: dict[Node, Node] = {}
        for node in inputs:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta["val"] = value_of(node)
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].meta = {"val": value_of(node), "nn_module_stack": _stack(node)}
        graph.output(tuple(copies[node] for node in outputs))
        return Part(inputs, outputs, GraphModule({}, graph))

    def imported(self, weights: Mapping[int, torch.Tensor]) -> Model:
        """With those inputs as constants.

        The graph is traced and typed already, so it is wrapped rather than exported again, which
        keeps its sizes the very symbols that Dynamo guards.
        """
        graph = self.module.graph
        inputs = graph.find_nodes(op="placeholder")
        kinds = signature.InputKind
        input_specs = [
            signature.InputSpec(kinds.BUFFER, _argument(node), node.name, persistent=True)
            if index in weights
            else signature.InputSpec(kinds.USER_INPUT, _argument(node), None)
            for index, node in enumerate(inputs)
        ]
        output_specs = [
            signature.OutputSpec(signature.OutputKind.USER_OUTPUT, _argument(node), None)
            for node in graph.output_node().all_input_nodes
        ]
        program = ExportedProgram(
            root={},
            graph=_copy(graph),
            graph_signature=signature.ExportGraphSignature(input_specs, output_specs),
            state_dict={inputs[index].name: _plain(w) for index, w in weights.items()},
            range_constraints={},
            module_call_graph=[ModuleCallEntry("", None)],
        )
        # PyTorch fills this with Dynamo's guards, which Dynamo checks and which name its inputs.
        program._guards_code = []
        return load_exported(program)


def _plain(weight: torch.Tensor) -> torch.Tensor:
    """PyTorch saves whole storages, and warns of one that no contiguous weight covers."""
    whole = weight.is_contiguous() and weight.nbytes == weight.untyped_storage().nbytes()
    return (
        weight.detach() if whole else weight.detach().clone(memory_format=torch.contiguous_format)
    )


def _copy(graph: Graph) -> Graph:
    copy = Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def _stack(node: Node) -> dict[str, tuple[str, str]]:
    """Dynamo names a module by the expression that reaches it, such as L['self'].layer1[0]."""
    stack = node.meta.get("nn_module_stack")
    if not stack:
        return {}
    reached = next(reversed(stack.values()))[0]
    words = re.findall(r"\w+", reached.partition("]")[2])
    return {"": (".".join(word for word in words if word != "_modules"), "")}
