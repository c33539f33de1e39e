"""Images and documents that name one of the run's files. Their bytes join a request only as it is sent."""

import threading
from collections.abc import Iterator, Mapping, Sequence

from cachetools import LRUCache

from agentq.core import limits
from agentq.core.codec import Json
from agentq.errors import InvalidInput
from agentq.files import names
from agentq.files.blobs import Blobs
from agentq.files.view import View
from agentq.llm import media
from agentq.llm.conversation import with_parts
from agentq.llm.messages import Document, Image, Message, Part, ToolResult
from agentq.llm.omissions import Place, Unsendable
from agentq.store import files
from agentq.store.schema import FileRecord
from agentq.store.store import Store

Media = Image | Document

_NEVER_TEXT = ("image/", "audio/", "video/", "font/", "application/zip", "application/gzip", "application/vnd.openxml")

# Every request of a conversation holds its files again.
_recent: LRUCache[str, bytes] = LRUCache(2 * limits.ATTACHED_BYTES, getsizeof=lambda data: len(data) + 1000)
_recent_lock = threading.Lock()


def to(file: FileRecord) -> Media:
    """A reference to this version, so that a later write changes nothing that the model has seen."""
    if file.media_type in media.IMAGE_TYPES:
        return Image.model_validate(version(file))
    if file.media_type.startswith(_NEVER_TEXT) and not file.media_type.endswith("+xml"):
        raise InvalidInput(
            f"The file {file.name!r} is {file.media_type}. Models take a PDF, text, or a JPEG, PNG, GIF or WebP."
        )
    return Document.model_validate(version(file))


def pinned(value: Json, given: Mapping[str, FileRecord], must_be_given: bool) -> Json:
    """A run's input, with each reference that has only a name tied to the version that comes with the run."""
    if isinstance(value, list):
        return [pinned(item, given, must_be_given) for item in value]
    if not isinstance(value, dict):
        return value
    is_media = value.get("type") in ("image", "document") and value.keys() <= Document.model_fields.keys()
    if not is_media or not isinstance(name := value.get("file"), str) or value.get("sha256"):
        return {key: pinned(item, given, must_be_given) for key, item in value.items()}
    if name not in given and must_be_given:
        raise InvalidInput(f"The input refers to the file {name!r:.200}, which is not among its files.")
    return value | version(given[name]) if name in given else value


def filled(store: Store, view: View, messages: Sequence[Message]) -> Sequence[Message]:
    """The messages with bytes in place of each reference. Raises `Unsendable` for those that cannot be sent."""
    wanted = list(_references(messages))
    if not wanted:
        return messages
    folders = view.folders()
    loaded: dict[Place, Media] = {}
    refused: dict[Place, str] = {}
    room = limits.ATTACHED_BYTES_AT_ONCE
    for place, item in reversed(wanted):  # If there is no room for all, the oldest are left out.
        try:
            file = _stored(store, folders, item)
            if file.size > min(room, limits.ATTACHED_BYTES):
                raise InvalidInput(
                    f"The file {file.name!r} is {file.size:,} bytes. A request takes files of up to "
                    f"{limits.ATTACHED_BYTES:,} bytes, and {limits.ATTACHED_BYTES_AT_ONCE:,} in all."
                )
            loaded[place] = _with_bytes(item, file, _read(store, file))
            room -= file.size
        except InvalidInput as error:
            refused[place] = str(error)
    if refused:
        raise Unsendable(refused)

    def replaced(place: Place, part: Part) -> Part:
        if not isinstance(part, ToolResult):
            return loaded.get(place, part)
        items = [loaded.get(place._replace(media=number), item) for number, item in enumerate(part.media)]
        return part.model_copy(update={"media": items})

    changed = {place.message for place in loaded}
    return [
        with_parts(message, [replaced(Place(at, index), part) for index, part in enumerate(message.parts)])
        if at in changed
        else message
        for at, message in enumerate(messages)
    ]


def version(file: FileRecord) -> dict[str, Json]:
    return {"file": file.name, "sha256": file.sha256, "size": file.size, "media_type": file.media_type}


def _references(messages: Sequence[Message]) -> Iterator[tuple[Place, Media]]:
    for at, message in enumerate(messages):
        for index, part in enumerate(message.parts):
            if part.type == "tool_result":
                yield from ((Place(at, index, number), item) for number, item in enumerate(part.media) if item.file)
            elif (part.type == "image" or part.type == "document") and part.file:
                yield Place(at, index), part


def _stored(store: Store, folders: Sequence[str], item: Media) -> FileRecord:
    """Only the run's own folders are searched, so a reference that is made up reaches no other run's bytes."""
    name = names.checked(item.file)
    file = files.find_content(store, folders, item.sha256) if item.sha256 else files.find(store, folders, name)
    if file is None:
        raise InvalidInput(f"The run has no file named {name!r}. It was never given, or its run was deleted.")
    return file.model_copy(update={"name": name})


def _read(store: Store, file: FileRecord) -> bytes:
    with _recent_lock:
        data = _recent.get(file.id)
    if data is None:
        data = Blobs(store.settings).read(file.folder, file.id, file.name, file.sha256)
        with _recent_lock:
            _recent[file.id] = data
    return data


def _with_bytes(item: Media, file: FileRecord, data: bytes) -> Media:
    name = f"The file {file.name!r}"
    if isinstance(item, Image):
        whole: Media = Image._of(data, media.image_type(data, name))
    else:
        whole = Document._checked(data, item.media_type or file.media_type, name)
    own = {"data": whole.data, "media_type": whole.media_type, "file": None, "sha256": None, "size": None}
    return item.model_copy(update=own)
