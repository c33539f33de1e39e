"""The scripted model of a chaos run. It fails by the seed, and remembers what it was asked and what it answered."""

import random
import time
from collections import Counter, defaultdict

from agentq.testing import Fault
from tests.faults import agents, chaos_agents

ERROR_RATE = 0.05
FLAKY_ERROR_RATE = 0.5


class ChaosModel:
    def __init__(self, seed):
        self.seed, self.asked, self.errors = seed, Counter(), 0
        self.answered = defaultdict(list)
        """For each script and turn, the name of each model that gave a whole answer."""
        self.steers_heard = defaultdict(list)
        """For each script, the steers in each of its requests."""

    def reply(self, request):
        name, turn, answer = chaos_agents.follow(request)
        self.asked[name, turn] += 1
        self.steers_heard[name].append(chaos_agents.steers_in(request.messages))
        dice = random.Random(f"{self.seed} {name} {turn} {self.asked[name, turn]}")
        time.sleep(dice.uniform(0, 0.3))
        if dice.random() >= (FLAKY_ERROR_RATE if request.model == chaos_agents.FLAKY else ERROR_RATE):
            self.answered[name, turn].append(request.model)
            return answer
        self.errors += 1
        begun = {"text": agents.OPENING}
        errors = [Fault(429, retry_after=0.5), Fault(529), Fault(500)]
        return dice.choice([*errors, Fault(kind="error_event", **begun), Fault(kind="disconnect", **begun)])
