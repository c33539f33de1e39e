from agentq.testing import MessagesServer, Probe, ScriptedModel, call, mock_tool, next_pending
from workers.trip_planner import WISHES, Itinerary, Wishes, sights, trip_planner, weather

WANTED = Wishes(city="Oslo", arrival="2030-06-01", days=1, interests=["art"])
PLAN = Itinerary(city="Oslo", days=[{"on": "2030-06-01", "activities": ["Munch Museum"]}])


def test_it_asks_the_traveller_then_plans_around_the_weather(agentq_client):
    model = ScriptedModel({"result": "When do you arrive?"}).on("1 June 2030.", {"result": WANTED})
    model.on_containing("<wishes>", [call(sights, city="Oslo"), call(weather, city="Oslo", on="2030-06-01")])
    model.on("rain", call("finish_task", **dict(PLAN)))

    with MessagesServer(model) as server, mock_tool(weather, "rain") as forecast:
        client = agentq_client(trip_planner, model=server.claude(), enter_twice=True)
        run = client.submit("trip_planner", "A day of art in Oslo.", output=Itinerary)
        question = next_pending(run)
        run.answer(question.id, "1 June 2030.")

        assert run.result(60) == PLAN

    assert question.name == "When do you arrive?"
    assert forecast.calls == [{"city": "Oslo", "on": "2030-06-01"}]
    assert "Munch Museum" in model.requests[-1].messages[-1].tool_results[0].text
    assert "Today is" in model.requests[-1].system


def test_an_itinerary_with_days_missing_is_planned_again():
    suggest = Probe(trip_planner).subgraph("suggest", input=Wishes, output=Itinerary)

    suggest.assert_routes(PLAN, to="finish", storage={WISHES: WANTED})
    suggest.assert_routes(Itinerary(city="Oslo", days=[]), to="suggest", storage={WISHES: WANTED})
