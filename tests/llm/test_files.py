"""A file is read rightly, or refused with the cause."""

import base64
import gzip

import pytest

from agentq import Document, Image, InvalidInput, Message, ModelError, ModelRequest
from agentq.llm.claude.wire import Exchange
from tests.llm.files import BMP, PDF, SVG, docx, gif, jpeg, png, unchecked_document, unchecked_image, webp

TEXT = "BMI;Name\n21;Müller 12€\n"


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def source(item):
    return Exchange(ModelRequest(model="m", messages=[Message.user([item])])).body["messages"][0]["content"][0][
        "source"
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(saved, encoding, line_end):
    data = TEXT.replace("\n", line_end).encode(encoding)

    assert Document.from_path(saved("people.csv", data)) == unchecked_document(TEXT.encode(), "text/csv")
    assert source(unchecked_document(data, "text/csv")) == {"type": "text", "media_type": "text/plain", "data": TEXT}


@pytest.mark.parametrize(("text", "charset"), [(TEXT, "cp1252"), ("名前", "Shift_JIS"), (TEXT, "utf-16-le")])
def test_a_legacy_encoding_is_read_when_it_is_named(text, charset):
    stated = f"text/csv; charset={charset}"

    assert source(Document.from_bytes(text.encode(charset), stated))["data"] == text
    assert source(unchecked_document(text.encode(charset), stated))["data"] == text


@pytest.mark.parametrize(
    ("name", "data", "told"),
    [
        ("people.csv", TEXT.encode("cp1252"), "people.csv, line 2: this is not UTF-8"),
        ("people.txt", TEXT.encode("utf-16-le"), "UTF-8"),
        ("lease.docx", docx(), "lease.docx is application/.* Export it as a PDF"),
        ("lease.txt", docx(), "Export it as a PDF"),
        ("old.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "export it as a PDF"),
        ("log.txt.gz", gzip.compress(b"words", mtime=0), "application/gzip"),
        ("blob", bytes(range(128)), "export it as a PDF"),
        ("scan.png", png(), "Pass it as an Image"),
        ("lease.pdf", b"<html>Please sign in</html>", "does not begin like one"),
        ("empty.txt", b"", "empty.txt is empty"),
        ("empty.pdf", b"", "empty.pdf is empty"),
        ("blank.txt", "\r\n".encode("utf-16"), "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_document_is_refused_with_the_cause(saved, name, data, told):
    with pytest.raises(InvalidInput, match=told):
        Document.from_path(saved(name, data))


def test_a_charset_that_does_not_fit_is_named():
    with pytest.raises(InvalidInput, match="cannot be read as utf-9"):
        Document.from_bytes(b"words", "text/plain; charset=utf-9")


@pytest.mark.parametrize(("name", "data"), [("download", PDF), ("a.txt", PDF), ("A.PDF", b"\r\n" + PDF)])
def test_a_pdf_is_known_by_its_bytes(saved, name, data):
    assert Document.from_path(saved(name, data)) == unchecked_document(data, "application/pdf")


def test_source_code_is_text_whatever_its_extension_suggests(saved):
    assert source(Document.from_path(saved("index.ts", b"let a = 1")))["data"] == "let a = 1"


@pytest.mark.parametrize("make", [png, jpeg, gif, webp])
def test_an_image_has_the_type_and_the_size_of_its_bytes(saved, make):
    kind, wrong = f"image/{make.__name__}", "image/gif" if make is png else "image/png"

    assert Image.from_path(saved("photo.bin", make())).media_type == kind
    assert Image.from_bytes(make(), wrong).media_type == kind
    assert source(unchecked_image(make(8000, 1), wrong))["media_type"] == kind
    with pytest.raises(ModelError, match="1 by 8001 pixels"):
        source(unchecked_image(make(1, 8001)))


@pytest.mark.parametrize(
    ("data", "told"),
    [(SVG, "image/svg.* Convert it"), (BMP, "image/bmp"), (PDF, "as a Document"), (b"", "empty"), (b"404", "no image")],
)
def test_a_file_that_is_no_image_for_a_model_is_refused_with_the_cause(saved, data, told):
    with pytest.raises(InvalidInput, match=f"logo.png .*{told}"):
        Image.from_path(saved("logo.png", data))
    with pytest.raises(ModelError, match=told):
        source(unchecked_image(data))


def test_base64_in_lines_is_mended_and_a_data_url_is_refused():
    encoded = base64.b64encode(png()).decode()

    assert source(Image(data=base64.encodebytes(png()).decode(), media_type="image/png"))["data"] == encoded
    with pytest.raises(ModelError, match="not base64"):
        source(Image(data=f"data:image/png;base64,{encoded}", media_type="image/png"))


def test_text_that_windows_saved_is_refused_with_both_ways_to_mend_it(tmp_path):
    (path := tmp_path / "notes.txt").write_bytes("Notes\r\nGröße".encode("cp1252"))

    with pytest.raises(InvalidInput, match=r"notes.txt, line 2: .* Save the file as UTF-8.*charset=windows-1252"):
        Document.from_path(path)


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_text_under_a_servers_default_charset_is_not_sent_garbled(saved):
    with pytest.raises(InvalidInput, match="is Unicode text, which iso-8859-1 would garble"):
        Document.from_bytes("Größe".encode(saved), "text/html; charset=ISO-8859-1")


def test_latin_1_is_read_with_the_signs_that_windows_adds_to_it():
    assert source(Document.from_bytes("“5 €”".encode("cp1252"), "text/plain; charset=latin-1"))["data"] == "“5 €”"


def test_a_string_in_place_of_bytes_is_not_taken_for_a_path():
    with pytest.raises(TypeError, match="bytes-like"):
        Document.from_bytes("words", "text/plain")
