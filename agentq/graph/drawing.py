"""Draws a graph's outline as a Mermaid flowchart."""

from collections.abc import Iterator

from agentq.store.outline import Outline, OutlineNode

_SHAPES = {"start": "([{}])", "finish": "([{}])", "function": "[{}]", "tools": "[[{}]]"}


def mermaid(outline: Outline) -> str:
    """A subgraph is a box. So is a branch, which dotted lines join to the node that runs it."""
    return "\n".join(["flowchart TD", *_Drawing().graph(outline, depth=1)])


class _Drawing:
    def __init__(self) -> None:
        self._ids: dict[str, str] = {}

    def graph(self, outline: Outline, depth: int) -> Iterator[str]:
        indent = "    " * depth
        for node in outline.nodes:
            if node.kind != "subgraph":
                yield indent + self._id(node.path) + _SHAPES[node.kind].format(_quoted(_name(node.path)))
            for inner in node.inner:
                yield f"{indent}subgraph {self._id(inner.path)} [{_quoted(_name(inner.path))}]"
                yield from self.graph(inner, depth + 1)
                yield f"{indent}end"
        # Edges come last, because Mermaid puts a node in the box that first mentions it.
        nodes = {node.path: node for node in outline.nodes}
        for node in outline.nodes:
            for edge in node.edges:
                label = f"|{_quoted(edge.label)}|" if edge.label else ""
                yield f"{indent}{self._end(node, 'finish')} -->{label} {self._end(nodes[edge.target], 'start')}"
            for branch in node.inner if node.kind == "function" else ():
                yield f"{indent}{self._id(node.path)} -.-> {self._id(f'{branch.path}/start')}"
                yield f"{indent}{self._id(f'{branch.path}/finish')} -.-> {self._id(node.path)}"

    def _end(self, node: OutlineNode, side: str) -> str:
        return self._id(f"{node.path}/{side}" if node.kind == "subgraph" else node.path)

    def _id(self, path: str) -> str:
        """Numbered, since a name may be one of Mermaid's keywords, such as `end`."""
        return self._ids.setdefault(path, f"n{len(self._ids)}")


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _quoted(text: str) -> str:
    """Whatever Mermaid could read as syntax, HTML or Markdown becomes an entity."""

    def is_plain(index: int, character: str) -> bool:
        if character == "_":  # Only one inside a word cannot begin or end an emphasis.
            return text[index - 1 : index].isalnum() and text[index + 1 : index + 2].isalnum()
        return character.isalnum() or character in " ,-"

    return '"' + "".join(item if is_plain(index, item) else f"#{ord(item)};" for index, item in enumerate(text)) + '"'
