"""Which nodes fxq takes. The importer decides: there is no list of its operators here."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import torch
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves

from .._errors import Error
from .._native import lib
from .part import Part, unfit_value, value_of

Call = list[Node]  # a node, and the getitem nodes that take its results apart


def _hoist_numbers(graph: Graph) -> set[Node]:
    """Dynamo passes a Python float that may vary as a float64 tensor. What is computed from such
    numbers alone moves to the front and stays in PyTorch, so that it splits no region."""
    inputs = graph.find_nodes(op="placeholder")
    ready = set(inputs)
    last = inputs[-1] if inputs else None
    for node in list(graph.nodes):
        if not last or node.op != "call_function" or not ready.issuperset(node.all_input_nodes):
            continue
        values = [value_of(n) for n in (node, *node.all_input_nodes)]
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        are_numbers = isinstance(values[0], torch.Tensor) and all(t.ndim == 0 for t in tensors)
        if are_numbers and any(t.dtype == torch.float64 for t in tensors) and not node.is_impure():
            last.append(node)
            last = node
            ready.add(node)
    return ready


def _spell_sums(graph: Graph) -> None:
    """PyTorch cannot save its own sym_sum."""
    for node in graph.find_nodes(op="call_function", target=torch.sym_sum):
        total, *terms = tree_leaves(node.args)
        for term in terms:
            value = sum(map_arg((total, term), value_of))
            with graph.inserting_before(node):
                total = graph.call_function(operator.add, (total, term))
            total.meta["val"] = value
        if isinstance(total, Node):
            node.replace_all_uses_with(total)


def _calls(graph: Graph) -> list[Call]:
    hoisted = _hoist_numbers(graph)
    calls: dict[Node, Call] = {}
    for node in list(graph.nodes):
        if node.target is operator.getitem and node.args[0] in calls:
            call = calls[node.args[0]]
            call[-1].append(node)  # moves it, so that nothing comes between them
            call.append(node)
        elif node.op == "call_function" and node not in hoisted:
            calls[node] = [node]
    return list(calls.values())


def _always_draws(node: Node) -> bool:
    """Attention and the like count as random even with no dropout. The importer refuses theirs."""
    op = node.target
    return (
        isinstance(op, torch._ops.OpOverload)
        and torch.Tag.nondeterministic_seeded in op.tags
        and {"dropout", "dropout_p", "train"}.isdisjoint(a.name for a in op._schema.arguments)
    )


def _unfit(node: Node) -> str | None:
    """What the importer would accept, but must not be given."""
    if _always_draws(node):
        return "it draws from PyTorch's generator"
    if value_of(node) is None or node.is_impure(impure_random=False):
        return "it has an effect besides its result"
    if node.target is torch.ops.aten.as_strided.default:
        return "it depends on how memory is laid out"
    values = tree_leaves([value_of(n) for n in (node, *node.all_input_nodes)])
    return next(filter(None, (unfit_value(v) for v in values if v is not None)), None)


def _refusals(calls: Sequence[Call]) -> Iterator[tuple[Node, str]]:
    """Offers the importer all the calls, with no weights, and then each half if it refuses."""
    nodes = [node for call in calls for node in call]
    inside = set(nodes)
    tensors = (node for node in nodes if isinstance(value_of(node), torch.Tensor))
    outputs = [node for node in tensors if not inside.issuperset(node.users)]
    try:
        if outputs:
            Part.of(nodes, outputs).imported({})
    except Exception as error:  # PyTorch's verifier and serializer raise many kinds
        if len(calls) == 1:
            yield nodes[0], _reason(error)
        else:
            yield from _refusals(calls[: len(calls) // 2])
            yield from _refusals(calls[len(calls) // 2 :])


def _reason(error: Exception) -> str:
    if not isinstance(error, Error) or not error.reason:
        return str(error).strip().partition("\n")[0]
    if error._cause == lib.FXQ_CAUSE_OPERATOR:
        return "there is no such operator in fxq"
    return error.reason


def _runs(calls: Sequence[Call], refused: dict[Node, str]) -> list[list[Call]]:
    groups = groupby(calls, lambda call: call[0] in refused)
    return [list(run) for is_refused, run in groups if not is_refused]


def _is_free(node: Node) -> bool:
    """A view or a size, which costs PyTorch nothing."""
    if node.target is operator.getitem:
        return _is_free(node.all_input_nodes[0])
    view = (
        getattr(node.target, "is_view", False) or node.target is torch.ops.aten._unsafe_view.default
    )
    return view or isinstance(value_of(node), torch.SymInt | int)


def find_regions(graph: Graph) -> tuple[list[list[Node]], dict[str, list[str]]]:
    """Runs of nodes for fxq; and for each operator and reason, the nodes that are left."""
    _spell_sums(graph)
    graph.eliminate_dead_code()
    calls = _calls(graph)
    refused = {call[0]: reason for call in calls if (reason := _unfit(call[0]))}
    for run in _runs(calls, refused):
        refused.update(_refusals(run))
    lines = defaultdict(list)
    for node, reason in refused.items():
        if isinstance(node.target, torch._ops.OperatorBase):
            lines[f"{node.target}: {reason}"].append(node.name)
    regions = ([node for call in run for node in call] for run in _runs(calls, refused))
    return [nodes for nodes in regions if not all(map(_is_free, nodes))], lines


def replace(
    module: GraphModule, nodes: list[Node], compiled: Callable[[Part], torch.nn.Module]
) -> None:
    """Views that are read later are made by PyTorch, so that they alias what they should."""
    gone = set(nodes)
    for node in reversed(nodes):
        if _is_free(node) and not gone.issuperset(node.users):
            gone.remove(node)
    outputs = [node for node in nodes if node in gone and not gone.issuperset(node.users)]
    if not outputs:
        return
    part = Part.of(nodes, outputs)
    name = f"fxq_{nodes[0].name}"
    module.add_submodule(name, compiled(part))
    graph = module.graph
    for source in part.inputs:
        if source > nodes[0]:  # a constant, which tracing fetches where it is first used
            nodes[0].prepend(source)
    with graph.inserting_before(nodes[0]):
        results = graph.call_module(name, tuple(part.inputs))
        for index, output in enumerate(outputs):
            item = graph.call_function(operator.getitem, (results, index))
            output.replace_all_uses_with(item, propagate_meta=True)
    for node in reversed(nodes):
        if node in gone:
            graph.erase_node(node)
