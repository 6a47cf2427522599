"""Features on disk, by content and encoder, with the longest unused dropped past a size cap."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np

from vstory.files import cache_folder

log = logging.getLogger(__name__)

MAX_BYTES = 2**30  # about 250,000 SigLIP features

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS features (content TEXT, encoder TEXT, used REAL, vector BLOB, UNIQUE (content, encoder));
CREATE INDEX IF NOT EXISTS by_use ON features (used);
"""


class FeatureCache:
    def __init__(self, *, enabled: bool = True, max_bytes: int = MAX_BYTES) -> None:
        self.enabled = enabled
        self.max_bytes = max_bytes

    def known(self, contents: Sequence[str]) -> set[str]:
        """Those that some encoder has read before, and which therefore decode."""
        with self._database() as database:
            query = "SELECT 1 FROM features WHERE content = ?"
            return {content for content in contents if database.execute(query, (content,)).fetchone()}
        return set()

    def get(self, encoder: str, contents: Sequence[str]) -> dict[str, np.ndarray]:
        found = {}
        with self._database() as database:
            for content in contents:
                query = "SELECT vector FROM features WHERE content = ? AND encoder = ?"
                if row := database.execute(query, (content, encoder)).fetchone():
                    found[content] = np.frombuffer(row[0], dtype=np.float32)
            query = "UPDATE features SET used = ? WHERE content = ? AND encoder = ?"
            database.executemany(query, [(time.time(), content, encoder) for content in found])
        return found

    def put(self, encoder: str, features: Mapping[str, np.ndarray]) -> None:
        rows = [(content, encoder, time.time(), row.astype(np.float32).tobytes()) for content, row in features.items()]
        with self._database() as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
            size = "SELECT (page_count - freelist_count) * page_size "
            size += "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            drop = "DELETE FROM features WHERE rowid IN (SELECT rowid FROM features ORDER BY used LIMIT 8)"
            while database.execute(size).fetchone()[0] > self.max_bytes and database.execute(drop).rowcount:
                pass

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """One transaction. A cache that is off is an empty one in memory, and a damaged one costs only time."""
        path = cache_folder() / "features.sqlite" if self.enabled else ":memory:"
        try:
            with closing(self._connect(str(path))) as database, database:
                yield database
        except sqlite3.Error as error:
            self._switch_off(str(path), error)

    def _connect(self, path: str) -> sqlite3.Connection:
        try:
            database = sqlite3.connect(path, timeout=30)
            database.executescript(_SCHEMA)
        except sqlite3.Error as error:
            self._switch_off(path, error)
            return self._connect(":memory:")
        return database

    def _switch_off(self, path: str, error: sqlite3.Error) -> None:
        self.enabled = False
        log.warning("Going on without the feature cache (%s): deleting %s renews it.", error, path)
