"""Some models put a structured answer in a Markdown code block."""

import re

_FENCED = re.compile(r"\s*```(?:json)?\s*(.*?)\s*```\s*", re.DOTALL)


def unfenced(text: str) -> str:
    return found[1] if (found := _FENCED.fullmatch(text)) else text
