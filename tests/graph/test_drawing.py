from agentq import Graph, nodes
from agentq.graph.drawing import mermaid
from agentq.graph.outline import outline
from tests.support.graphs import line


def end(text: str) -> str:
    return text


def test_subgraphs_and_branches_are_boxes_and_edges_carry_their_conditions():
    graph = Graph("g")
    inner = graph.add(line((end, {"branches": [line(name="side")]})), name="inner")
    execute = graph.add(nodes.execute_tools())
    graph.start.to(inner).to(graph.finish, when=str.isupper)
    inner.to(execute)

    assert mermaid(outline(graph)).splitlines() == [
        "flowchart TD",
        '    n0(["start"])',
        '    n1(["finish"])',
        '    subgraph n2 ["inner"]',
        '        n3(["start"])',
        '        n4(["finish"])',
        '        n5["end"]',
        '        subgraph n6 ["side"]',
        '            n7(["start"])',
        '            n8(["finish"])',
        "            n7 --> n8",
        "        end",
        "        n3 --> n5",
        "        n5 --> n4",
        "        n5 -.-> n7",
        "        n8 -.-> n5",
        "    end",
        '    n9[["execute"]]',
        "    n0 --> n3",
        '    n4 -->|"isupper"| n1',
        "    n4 --> n9",
    ]


def test_a_label_stays_text():
    graph = Graph("g")
    graph.start.on_tool_call('_a_b_ "|<i>`#\n').to(graph.finish)

    assert mermaid(outline(graph)).endswith('n0 -->|"#95;a_b#95; #34;#124;#60;i#62;#96;#35;#10; call"| n1')
