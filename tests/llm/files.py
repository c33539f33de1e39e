"""Small files of real formats."""

import base64
import io
import struct
import zipfile
import zlib

from agentq import Document, Image

PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"/>'
BMP = b"BM" + struct.pack("<IHHIIiiHH", 58, 0, 0, 54, 40, 1, 1, 1, 24) + bytes(28)


def png(width=1, height=1, padding=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"paDd", bytes(padding)) + pixels + chunk(b"IEND", b"")


def jpeg(width=1, height=1):
    """Its headers alone, as are the next two."""
    frame = struct.pack(">HBHHB", 11, 8, height, width, 1) + b"\x01\x11\x00"
    return (
        b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00\xff\xc0"
        + frame
        + bytes(64)
        + b"\xff\xd9"
    )


def gif(width=1, height=1):
    return b"GIF89a" + struct.pack("<HH", width, height) + bytes(64) + b";"


def webp(width=1, height=1):
    sides = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    return b"RIFF" + struct.pack("<I", 86) + b"WEBPVP8X" + struct.pack("<II", 10, 0) + sides + bytes(64)


def docx():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "<w>Pay 100</w>")
    return buffer.getvalue()


def unchecked_image(data, media_type="image/png"):
    """As a JSON input, an MCP server or a stored history can hold one."""
    return Image(data=base64.b64encode(data).decode(), media_type=media_type)


def unchecked_document(data, media_type="text/plain"):
    return Document(data=base64.b64encode(data).decode(), media_type=media_type)
