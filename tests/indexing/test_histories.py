"""Seeded histories of a library, checked against a model that knows where each content really is."""

import random
import shutil
from itertools import count

import numpy as np
import pytest

import reelseek
from footage import scenes
from probes import searchable
from reelseek.indexing import update


class World:
    """Two mount points, and three cards that take turns in them. A content is the seed of a video's features."""

    def __init__(self, folder, seed):
        self.folder, self.random, self.serial = folder, random.Random(seed), count()
        self.index = reelseek.Index(folder / "index")
        self.cards = {card: {f"{n}.npy": next(self.serial) for n in range(6)} for card in "ABC"}
        self.slots = {"one": "A", "two": "B"}
        self.removed, self.seen = set(), set()
        for card, files in self.cards.items():
            self.place(card).mkdir()
            for name, content in files.items():
                np.save(self.place(card) / name, scenes(content, 4))
        self.index.add(features=[folder / slot for slot in self.slots], method="frame-max")
        self.seen = self.mounted()
        rows = "".join(f"{path},{content}\n" for path, content in self.files())
        (manifest := folder / "list.csv").write_text(f"uri,content\n{rows}")
        self.index.add(features=manifest)
        self.described = set(self.seen)
        manifest.unlink()

    def place(self, card):
        return self.folder / next((slot for slot, held in self.slots.items() if held == card), f"shelf-{card}")

    def files(self):
        cards = filter(None, self.slots.values())
        return [(self.place(card) / name, content) for card in cards for name, content in self.cards[card].items()]

    def mounted(self):
        return {content for _, content in self.files()}

    def pick(self):
        card = self.random.choice([card for card in self.slots.values() if card])
        return card, self.random.choice(sorted(self.cards[card]))

    def copy(self, keep=True):
        (card, name), (target, _), new = self.pick(), self.pick(), f"n{next(self.serial)}.npy"
        if keep or len(set(self.cards[card].values())) > 3:
            (shutil.copy if keep else shutil.move)(self.place(card) / name, self.place(target) / new)
            self.cards[target][new] = self.cards[card][name] if keep else self.cards[card].pop(name)

    def move(self):
        self.copy(keep=False)

    def delete(self):
        card, name = self.pick()
        if len(set(self.cards[card].values())) > 3:
            (self.place(card) / name).unlink()
            del self.cards[card][name]

    def swap(self):
        card, first = self.pick()
        second, folder, files = (
            self.random.choice(sorted(self.cards[card].keys() - {first})),
            self.place(card),
            self.cards[card],
        )
        for old, new in ((first, "held"), (second, first), ("held", second)):
            (folder / old).rename(folder / new)
        files[first], files[second] = files[second], files[first]

    def unplug(self, then=None):
        slot = self.random.choice(sorted(self.slots))
        if then or all(self.slots.values()):
            if card := self.slots[slot]:
                (self.folder / slot).rename(self.folder / f"shelf-{card}")
            if then:
                (self.folder / f"shelf-{then}").rename(self.folder / slot)
            self.slots[slot] = then

    def change_card(self):
        self.unplug(then=self.random.choice(sorted(self.cards.keys() - set(self.slots.values()))))

    def only_paths(self, content):
        """Its paths, if it is on no card but the mounted ones."""
        shelved = (self.cards[card].values() for card in self.cards.keys() - set(self.slots.values()))
        return [] if any(content in files for files in shelved) else [p for p, c in self.files() if c == content]

    def remove(self):
        content = self.random.choice(sorted(self.mounted()))
        if paths := self.only_paths(content):
            self.index.remove(paths, purge=self.random.random() < 0.3)
            self.removed.add(content)
            self.described.discard(content)

    def undo(self):
        for content in sorted(self.removed):
            if paths := self.only_paths(content):
                self.index.remove(paths, undo=True)
                return self.removed.remove(content)
        return None

    def check(self, read):
        read.clear()
        self.index.reprocess()
        assert not read & self.seen, "a known content was stored again"
        self.seen = (self.seen | self.mounted()) - self.removed
        searchable(self.index)
        queries = np.array([scenes(content, 4)[0] for content in range(18)])
        found = {
            content: {hit["uri"] for hit in record["results"] if hit["score"] > record["results"][0]["score"] - 1e-5}
            for content, record in enumerate(self.index.retrieve(queries, top_k=100).to_pylist())
            if record["results"][0]["score"] > 0.9999
        }
        anywhere = {content for files in self.cards.values() for content in files.values()}
        assert found.keys() == (self.seen & anywhere)
        for content in self.mounted() - self.removed:
            assert found[content] == {str(path) for path, held in self.files() if held == content}
        for content in self.described & self.mounted():
            assert self.index.search(queries[content], where=f"content = {content}")[0].score > 0.9999


@pytest.mark.parametrize("seed", [0, 1, 22])
def test_no_history_loses_doubles_or_lets_back_in(tmp_path, monkeypatch, seed):
    def note(catalog, entry, state):
        read.update(content for path, content in world.files() if str(path) == entry.path)
        return record(catalog, entry, state)

    world, read, record = World(tmp_path, seed), set(), update.record
    monkeypatch.setattr(update, "record", note)
    steps = [
        world.copy,
        world.move,
        world.delete,
        world.swap,
        world.unplug,
        world.change_card,
        world.remove,
        world.undo,
    ]
    for _ in range(25):
        step = world.random.choice(steps)
        print(step.__name__)
        step()
        world.check(read)
