import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentq import InvalidInput
from agentq.core.textfile import decode

MARK = "\ufeff"
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters=f"\0\r{MARK}"))


@given(TEXTS, st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_text_is_read_back_from_each_unicode_form_with_any_line_ends(text, line_end):
    saved = text.replace("\n", line_end)

    assert decode(saved.encode(), "f") == text
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        assert decode((MARK + saved).encode(encoding), "f") == text


@pytest.mark.parametrize("text", ["# coding: latin-1\né", "+/v8 looks like UTF-7", "\x1b[0m\x01§¤" * 900, "Ã©"])
def test_utf_8_stays_utf_8_whatever_it_looks_like(text):
    assert decode(text.encode(), "f") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Größe", "cp1252"), ("Łódź", "cp1250"), ("Привет", "cp1251"), ("こんにちは", "shift_jis"), ("café", "mac_roman")],
)
def test_an_encoding_that_could_only_be_guessed_is_refused_with_the_line(text, encoding):
    with pytest.raises(InvalidInput, match=r"notes\.txt, line 2: this is not UTF-8 text\. Save the file as UTF-8"):
        decode(f"plain\r\n{text}\r\n".encode(encoding), "notes.txt")


@pytest.mark.parametrize("data", ["ab".encode("utf-16-le"), b".\0./a\0", b"\x89PNG\r\n\x1a\n\0", b"\xff\xfea"])
def test_what_is_binary_unmarked_or_cut_short_is_refused(data):
    with pytest.raises(InvalidInput, match="Save the file as UTF-8"):
        decode(data, "f")
