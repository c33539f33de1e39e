"""A trip planner: clarify the request with the traveller, save it, then suggest an itinerary."""

from datetime import date, timedelta

from pydantic import BaseModel

from agentq import Agent, Context, Graph, ReadContext, StorageKey, ToolError, tool
from agentq.strategies import subgraph_with_task, tag


class Wishes(BaseModel):
    city: str
    arrival: date
    days: int
    interests: list[str]


class Clarified(BaseModel):
    """The wishes if they are all known, or else the one question to ask next."""

    result: Wishes | str


class Day(BaseModel):
    on: date
    activities: list[str]


class Itinerary(BaseModel):
    city: str
    days: list[Day]


# Sample data in place of a maps service.
SIGHTS = {
    "lisbon": {"Belém Tower": "outdoors", "Oceanarium": "indoors", "Tile Museum": "indoors"},
    "oslo": {"Vigeland Park": "outdoors", "Munch Museum": "indoors", "Fram Museum": "indoors"},
}


@tool
def sights(city: str) -> dict[str, str]:
    """A city's sights, and whether each is indoors."""
    if city.lower() not in SIGHTS:
        raise ToolError(f"No sights are known for {city}. Known cities: {', '.join(SIGHTS)}.")
    return SIGHTS[city.lower()]


@tool(timeout=20, retries=2)
def weather(city: str, on: date) -> str:
    """The weather in a city on one day. This is sample data, not a forecast."""
    return "rain" if on.day % 3 == 0 else "sun"


WISHES = StorageKey("wishes", Wishes)
graph = Graph("trip", input=str, output=Itinerary)


@graph.node
def clarify(ctx: Context, request: str) -> Wishes | str:
    # Inside once, so that a node entered again after midnight sees the same day.
    today = ctx.once("today", date.today, output=date)
    ctx.llm.system = f"You plan trips. Today is {today}. Ask about what you do not know, and guess nothing."
    return ctx.llm.call(request, output=Clarified).result


@graph.node
def ask_traveller(ctx: Context, question: str) -> str:
    return ctx.ask(question, timeout=timedelta(days=3))


@graph.node
def save(ctx: Context, wishes: Wishes) -> Wishes:
    ctx.storage.set(WISHES, wishes)
    return wishes


def is_complete(ctx: ReadContext, itinerary: Itinerary) -> bool:
    return len(itinerary.days) == ctx.storage.get_value(WISHES).days


suggest = graph.add(
    subgraph_with_task(
        "suggest",
        lambda wishes: f"Plan exactly {wishes.days} days, indoors when it rains.\n{tag('wishes', wishes)}",
        input=Wishes,
        output=Itinerary,
        tools=[sights, weather],
    )
)

graph.start.to(clarify)
clarify.on(str).to(ask_traveller).to(clarify)
clarify.on(Wishes).to(save).to(suggest)
suggest.to(graph.finish, when=is_complete)
suggest.transform(lambda ctx, itinerary: ctx.storage.get_value(WISHES)).to(suggest)

trip_planner = Agent("trip_planner", description="Plans a trip, day by day.", strategy=graph, max_steps=50)
