"""Taking members out of a zip file that lies on the hub in parts, without fetching the others."""

from __future__ import annotations

import hashlib
import io
import shutil
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from huggingface_hub import constants

from memtax.core.files import atomic
from memtax.downloads.hub import AGAIN, Repository, in_parallel
from memtax.downloads.plan import DownloadError

REQUEST_BYTES = 16 * 2**20

Span = tuple[int, int]


class SplitZip:
    """The parts, joined in the order given. Opening it reads the zip's directory, which is kept in the hub's cache."""

    def __init__(self, repository: Repository, parts: list[str]) -> None:
        self._repository = repository
        self._file = _Joined(repository, parts)
        self._turn = threading.Lock()
        with self._checked("its directory"):
            self._zip = ZipFile(self._file)
        self.members = self._zip.infolist()

    def extract(self, targets: Mapping[ZipInfo, Path]) -> None:
        """Write each member to its path, if its CRC is right. Neighbours in the archive share a request."""
        starts = {member.header_offset for member in targets}
        offsets = sorted([*(member.header_offset for member in self.members), self._zip.start_dir])
        ends = {start: end for start, end in pairwise(offsets) if start in starts}
        runs: dict[Span, list[ZipInfo]] = {}
        last = (-1, -1)
        for member in sorted(targets, key=lambda member: member.header_offset):
            start, end = member.header_offset, ends[member.header_offset]
            joins = last[1] == start and end - last[0] <= REQUEST_BYTES
            run = runs.pop(last) if joins else []
            last = (last[0] if joins else start, end)
            runs[last] = [*run, member]

        def unpack(span: Span) -> None:
            content = self._file.fetch(span)
            with self._turn, self._file.holding(span[0], content):
                for member in runs[span]:
                    with self._checked(member.filename), atomic(targets[member]) as partial:
                        self._copy(member, partial)

        in_parallel(self._repository.name, unpack, {span: span[1] - span[0] for span in runs})

    def _copy(self, member: ZipInfo, path: Path) -> None:
        with self._zip.open(member) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)

    @contextmanager
    def _checked(self, what: str) -> Iterator[None]:
        try:
            yield
        except (BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            # The fault may lie in the kept directory, which has no checksum.
            shutil.rmtree(self._file.cache, ignore_errors=True)
            raise DownloadError(
                f"{self._repository}: {what} is damaged, or the parts are not one zip file ({error}). "
                f"If HF_ENDPOINT is set, try another mirror. Otherwise {AGAIN}"
            ) from error


class _Joined(io.RawIOBase):
    """The parts as one file. A read comes from the bytes that it is holding, or else through the cache."""

    def __init__(self, repository: Repository, parts: list[str]) -> None:
        self._repository = repository
        bounds = [0, *accumulate(repository.files[part] for part in parts)]
        self._parts = dict(zip(parts, pairwise(bounds), strict=True))
        self._size, self._position = bounds[-1], 0
        self._held: tuple[int, bytes] | None = None
        key = hashlib.sha256(repr((repository.name, repository.commit, self._parts)).encode()).hexdigest()[:16]
        self.cache = Path(constants.HF_ASSETS_CACHE) / "memtax" / "zip-directories" / key

    def fetch(self, span: Span) -> bytes:
        return b"".join(
            self._repository.read(part, max(span[0], start) - start, min(span[1], end) - start)
            for part, (start, end) in self._parts.items()
            if max(span[0], start) < min(span[1], end)
        )

    @contextmanager
    def holding(self, start: int, content: bytes) -> Iterator[None]:
        self._held = (start, content)
        try:
            yield
        finally:
            self._held = None

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        if self._held:
            offset, held = self._held
            content = held[start - offset : stop - offset]
        else:
            content = self._through_cache(start, stop)
        self._position += len(content)
        return content

    def _through_cache(self, start: int, stop: int) -> bytes:
        blocks = {
            span: self.cache / "-".join(map(str, span)) for span in pairwise([*range(start, stop, REQUEST_BYTES), stop])
        }

        def keep(span: Span) -> None:
            content = self.fetch(span)
            with atomic(blocks[span]) as partial:
                partial.write_bytes(content)

        lacking = {span: span[1] - span[0] for span, path in blocks.items() if not path.exists()}
        in_parallel("The archive's directory", keep, lacking)
        return b"".join(path.read_bytes() for path in blocks.values())
