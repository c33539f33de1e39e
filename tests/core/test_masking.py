import base64

from hypothesis import given
from hypothesis import strategies as st

from agentq.core import masking
from agentq.engine.unsealing import masked_stream


class Collected(list):
    text = list.append


@given(st.text("ab", min_size=6, max_size=8), st.lists(st.text("ab ", max_size=9), max_size=8))
def test_streamed_text_is_masked_as_the_whole_would_be_however_it_is_cut(secret, pieces):
    mask, sent = masking.Mask([secret]), Collected()

    with masking.applied(mask), masked_stream(sent) as stream:
        for piece in pieces:
            stream.text(piece)

    assert "".join(sent) == mask.text("".join(pieces))


@given(st.text(min_size=8, max_size=30).filter(str.isprintable), st.binary(max_size=5), st.binary(max_size=5))
def test_a_secret_is_found_wherever_it_stands_in_base64(secret, before, after):
    header = base64.b64encode(before + secret.encode() + after).decode()

    assert masking.STARS in masking.Mask([secret]).text(header)


def test_a_line_of_a_long_key_is_masked_and_a_very_short_secret_is_not():
    mask = masking.Mask(["BEGIN\n0123456789abcdefghij\nEND\n", "1234"])

    assert mask.text("line 0123456789abcdefghij, pin 1234") == "line ***, pin 1234"
