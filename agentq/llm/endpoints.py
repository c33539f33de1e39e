"""Where a model call may go. An agent's `model` comes to a list of endpoints for each call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from agentq.core import limits
from agentq.core.callables import Callback
from agentq.core.codec import digest
from agentq.core.run_context import RunContext
from agentq.errors import ConfigError
from agentq.llm.chat_model import ChatModel
from agentq.llm.model import Model
from agentq.llm.providers import Claude


@dataclass(frozen=True)
class Endpoint:
    """One model of one account."""

    model: Model = field(repr=False)
    name: str

    @property
    def provider(self) -> str:
        """Whose private blocks it reads. A model that names no provider shares them with its own class alone."""
        return self.named_provider or type(self.model).__name__

    @property
    def named_provider(self) -> str | None:
        return _text_of(self.model, "provider")

    @property
    def is_batched(self) -> bool:
        return isinstance(self.model, Claude) and self.model.batch

    @cached_property
    def key(self) -> str:
        """Names its pause, its rate and its health. Version 0.1 knows them by the bare name."""
        account = _text_of(self.model, "account")
        return f"{self.name}@{digest(self.provider, account, size=8)}" if account else self.name


class Fallback:
    """Models in order of preference. A call goes to the first whose provider is not down, overloaded or out of credit.

    It moves on in mid-run, with the conversation so far. All workers then pass over the model that failed, until one
    call finds that it answers again. A request that is refused, or a wrong key, fails the run as it would otherwise.

        Agent("support", model=Fallback(Claude(), ChatModel("bedrock:amazon.nova-pro-v1:0")))

    Args:
        models: Each is a `Model`, the name of a Claude model, or another `Fallback`.
        cooldown: Seconds until a model that failed is tried again, unless its provider says how long to wait. It
            doubles while the model keeps failing, up to a minute.
    """

    def __init__(self, *models: "str | Model | Fallback", cooldown: float = 5) -> None:
        if not models:
            raise ConfigError("A Fallback needs models. Write Fallback(first, second).")
        if isinstance(cooldown, bool) or not isinstance(cooldown, int | float) or not 0 <= cooldown <= limits.SECONDS:
            raise ConfigError(f"A Fallback has cooldown={cooldown!r}. Give a number of seconds, 0 or more.")
        self.models: tuple[Model, ...] = tuple(
            model for item in models for model in known(_as_model(item, "A Fallback was given"))
        )
        """In the order in which they are tried."""
        self._cooldown = cooldown

    @property
    def name(self) -> str:
        """That of its first model."""
        return self.models[0].name

    def __repr__(self) -> str:
        return f"Fallback({', '.join(model.name for model in self.models)})"


class PerRun:
    """A user's function that chooses the model. What it gives may hold a key, so that is never stored."""

    name = "(chosen for each run)"

    def __init__(self, choose: Callable[..., object], agent: str) -> None:
        self._what = f"The model function of the agent {agent!r}"
        self._choose = Callback(choose, self._what)
        self._chosen: WeakKeyDictionary[RunContext, Model | Fallback] = WeakKeyDictionary()

    def __call__(self, ctx: RunContext) -> Model | Fallback:
        if ctx not in self._chosen:
            self._chosen[ctx] = _as_model(self._choose(ctx), f"{self._what} gave")
        return self._chosen[ctx]


Choice = Model | Fallback | PerRun


def choice(given: Any, agent: str) -> Choice:
    """What an agent's `model` option stands for."""
    # Other libraries' models can be callable too, and are not functions that choose one.
    is_model = any(hasattr(given, name) for name in ("complete", "invoke", "model_name"))
    if callable(given) and not is_model and not isinstance(given, type):
        return PerRun(given, agent)
    return _as_model(given, f"The agent {agent!r} was given")


def known(choice: Choice) -> Sequence[Model]:
    """Its models, as far as they are known without a run."""
    return () if isinstance(choice, PerRun) else choice.models if isinstance(choice, Fallback) else (choice,)


def chosen(choice: Choice, ctx: RunContext) -> Model | Fallback:
    return choice(ctx) if isinstance(choice, PerRun) else choice


def for_call(model: Model | Fallback, name: str) -> list[Endpoint]:
    """In the order to try them. `name` puts the model that has it first, or else replaces the first one's name."""
    found = [Endpoint(each, each.name) for each in known(model)]
    if first := next((endpoint for endpoint in found if endpoint.name == name), None):
        return [first, *(endpoint for endpoint in found if endpoint is not first)]
    return [Endpoint(found[0].model, name), *found[1:]]


def only_key(choice: Choice) -> str:
    """The key of the endpoint whose pause is a reason not to start the agent's runs. Empty if they have a choice."""
    models = known(choice)
    return Endpoint(models[0], choice.name).key if len(models) == 1 else ""


def key_owners(choice: Choice) -> list[str]:
    """The providers of its models that were given no key. A `ChatModel` with a server of its own may need none."""
    return sorted(
        {
            model.provider
            for model in known(choice)
            if (isinstance(model, Claude) and model.client is None and not model.api_key)
            or (isinstance(model, ChatModel) and isinstance(model.model, str) and not (model.api_key or model.base_url))
        }
    )


def _as_model(given: Any, said: str) -> Model | Fallback:
    if isinstance(given, str):
        return Claude(given)
    is_model = hasattr(given, "name") and hasattr(given, "complete") and not isinstance(given, type)
    if is_model or isinstance(given, Fallback):
        model: Model | Fallback = given
        return model
    # Its repr could hold a key.
    what = f"the class {given.__name__}" if isinstance(given, type) else f"a {type(given).__name__}"
    fix = (
        "Wrap it: ChatModel(model)."
        if type(given).__module__.startswith("pydantic_ai.")
        else "Pass a model's name, or an instance with `name` and `complete`."
    )
    raise ConfigError(f"{said} {what}, which is not a model. {fix}")


def _text_of(model: Model, attribute: str) -> str | None:
    """A model that was written before these attributes had a meaning may use the names for other things."""
    value = getattr(model, attribute, None)
    return value if isinstance(value, str) else None
