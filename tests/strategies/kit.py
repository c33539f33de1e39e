from agentq import Graph, tool


@tool
def echo(text: str) -> str:
    """Gives the text back."""
    return text


@tool
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def chain(*parts, name="main", input=str, output=str, **options):
    """A graph that runs its parts in a line."""
    graph = Graph(name, input=input, output=output, **options)
    last = graph.start
    for part in parts:
        last = last.to(graph.node(part) if callable(part) else graph.add(part))
    last.to(graph.finish)
    return graph


def said(messages):
    """Each message in brief: its text, its calls' names or its results' texts."""
    return [
        " ".join(
            filter(None, [m.text, *(f"{c.name}()" for c in m.tool_calls), *(f"={r.text}" for r in m.tool_results)])
        )
        for m in messages
    ]


def results(request):
    return next(message.tool_results for message in reversed(request.messages) if message.tool_results)


def offered(request):
    return [tool.name for tool in request.tools]
