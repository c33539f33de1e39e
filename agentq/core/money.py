"""Dollars as people read them."""

import math


def dollars(amount: float, places: int = 4) -> str:
    """With more places for an amount that needs them to show two digits, so that nothing paid for looks free."""
    if amount > 0:
        places = max(places, 1 - math.floor(math.log10(amount)))
    return f"${amount:,.{places}f}"
