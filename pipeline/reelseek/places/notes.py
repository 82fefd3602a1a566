"""The index's own small files. Each appears whole or not at all."""

from contextlib import suppress

from reelseek.places.clients import asking


def names_in(folder: str, after: str = "") -> list[str]:
    """The JSON files in a folder, in order. A missing folder has none."""
    with suppress(NotADirectoryError), asking(folder) as (store, key):
        found = store.list(key, offset=f"{key}/{after}" if after else None).collect()
        return sorted(item["path"].rpartition("/")[2] for item in found if item["path"].endswith(".json"))
    return []


def read_note(path: str) -> bytes:
    with asking(path) as (store, key):
        return bytes(store.get(key).bytes())


def has_note(path: str) -> bool:
    with suppress(FileNotFoundError), asking(path) as (store, key):
        return bool(store.head(key))
    return False


def write_note(path: str, content: bytes) -> None:
    with asking(path) as (store, key):
        store.put(key, content, use_multipart=False)


def create_note(path: str, content: bytes) -> bool:
    """Whether this content now stands there. It does not if another came first."""
    try:
        with asking(path) as (store, key):
            store.put(key, content, mode="create")
    except FileExistsError:
        return read_note(path) == content  # the answer to our own first attempt may have been lost
    return True


def delete_note(path: str) -> None:
    with suppress(FileNotFoundError), asking(path) as (store, key):
        store.delete(key)


def has_files(folder: str) -> bool:
    with suppress(NotADirectoryError), asking(folder) as (store, key):
        return bool(next(iter(store.list(key, chunk_size=1)), None))
    return False
