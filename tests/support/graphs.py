import pytest

from agentq import Graph, RunFailed


def line(*parts, input=str, output=str, name="line", **options):
    """A graph that goes straight through its parts: functions, or `(function, node_options)`, nodes and graphs."""
    graph = Graph(name, input=input, output=output, **options)
    last = graph.start
    for part in parts:
        if isinstance(part, tuple):
            last = last.to(graph.node(part[0], **part[1]))
        else:
            last = last.to(graph.node(part) if callable(part) else graph.add(part))
    last.to(graph.finish)
    return graph


def failure(run):
    with pytest.raises(RunFailed) as caught:
        run.result(60)
    return caught.value


def results(run):
    """The tool results that the model was sent."""
    run.result(60)
    return [result for message in run.history() for result in message.tool_results]


def texts(messages):
    return [message.text for message in messages]
