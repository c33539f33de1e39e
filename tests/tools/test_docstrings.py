import pytest

from agentq import tool

STYLES = {
    "google": (
        """Finds a balance.

        Args:
            account (str): Its code,
                as printed.
            day: Which day.

        Returns:
            CENTS.

        Note:
            account: never a guest's.

        Last words.
        """,
        "Finds a balance.\n\nReturns:\n    CENTS.\n\nNote:\n    account: never a guest's.\n\nLast words.",
    ),
    "numpy": (
        """Finds a balance.

        Parameters
        ----------
        account : str
            Its code,
            as printed.
        day
            Which day.

        Returns
        -------
        int
            CENTS.
        """,
        "Finds a balance.\n\nReturns\n-------\nint\n    CENTS.",
    ),
    "sphinx": (
        """Finds a balance.

        :param str account: Its code,
            as printed.
        :param day: Which day.
        :type day: int
        :returns: CENTS.

        .. note:: Never for a guest.
        """,
        "Finds a balance.\n\n:returns: CENTS.\n\n.. note:: Never for a guest.",
    ),
    "epytext": (
        """Finds a balance.

        @param account: Its code,
            as printed.
        @param day: Which day.
        @return: CENTS.
        """,
        "Finds a balance.\n\n@return: CENTS.",
    ),
}


def described(text):
    def balance(account: str, day: int = 0): ...

    balance.__doc__ = text
    made = tool(balance)
    return made.description, [
        " ".join(item.get("description", "").split()) for item in made.schema["properties"].values()
    ]


@pytest.mark.parametrize("style", STYLES)
def test_parameters_get_their_entries_and_the_description_keeps_all_the_rest(style):
    text, rest = STYLES[style]

    assert described(text) == (rest, ["Its code, as printed.", "Which day."])


@pytest.mark.parametrize(
    "text",
    [
        "Finds.\n\nArgs:\n    account - its code\n    day - which day",
        "Args:\n    account: Its code.\n    day: Which day.",
        "Finds.\n\nArgs:\n    account, day: Both needed.\n    gone: No such parameter.\nLast words.",
        "Finds.\n\n## Parameters\n- `account`: its code",
        "Finds.\n\n:param:\n:param account: Its code.\nIt goes on here.",
        "Finds.\n\nParameters\n----------\naccount, day : str\n    Both needed.\n\nLast words.",
        "Finds.\n\nArgs:\n\nExample:\n    >>> balance('A')\n    7",
        "查余额。\n\n参数:\n    account: 账号",
    ],
)
def test_no_word_of_a_docstring_in_no_proper_style_is_lost(text):
    description, entries = described(text)

    lost = set(text.split()) - set(" ".join([description, *entries]).split())
    assert lost <= {"Args:", ":param", "account:", "day:"}


def test_a_description_that_is_given_replaces_the_docstring_but_not_its_entries():
    def balance(account: str):
        """Finds.

        Args:
            account: Its code.
        """

    made = tool(balance, description="Other.")

    assert (made.description, made.schema["properties"]["account"]["description"]) == ("Other.", "Its code.")
