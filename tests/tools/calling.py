from agentq.testing import ScriptedModel
from tests.support.graphs import results


def results_of(start, tools, *calls, **options):
    """What the model is sent for one reply with these calls."""
    return results(start(None, "Go.", tools=tools, model=ScriptedModel(calls, "Done."), **options))


def texts_of(start, tools, *calls):
    return [result.text for result in results_of(start, tools, *calls)]
