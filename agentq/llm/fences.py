"""Some models put a structured answer in a Markdown code block."""

_FENCE = "```"


def unfenced(text: str) -> str:
    block = text.strip()
    if block.startswith(_FENCE) and block.removeprefix(_FENCE).endswith(_FENCE):
        return block.removeprefix(_FENCE).removesuffix(_FENCE).removeprefix("json").strip()
    return text
