"""The members of a zip archive, read one at a time and never beyond their stated size."""

import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measurand.core.errors import UsageError

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

# docs/other-results.md states these. Any archive may hold as much as one member.
MOST_MEMBER_BYTES, MOST_EXPANSION = 200 * 2**20, 200
# Other methods can expand a single step of reading to gigabytes.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)
_STEP_BYTES = 4096


def read_members(path: Path, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """Each name and its content. Of members with one name, the last has replaced the others."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {x.filename: x for x in archive.infolist() if is_wanted(x.filename)}
            _check(path, list(members.values()))
            for name, member in members.items():
                # zipfile decompresses all that it has read before it cuts to the stated size.
                with archive.open(member) as stream:
                    read = partial(stream.read1, _STEP_BYTES)  # type: ignore[attr-defined]
                    content = b"".join(iter(read, b""))
                yield name, content
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError) as error:
        raise UsageError(f"{path} is not a whole zip archive: {error}.") from error


def _check(path: Path, members: list[zipfile.ZipInfo]) -> None:
    for member in members:
        if member.compress_type not in _METHODS:
            raise UsageError(f"{path} is compressed with neither deflate nor zstd.")
        if member.file_size > MOST_MEMBER_BYTES:
            raise UsageError(
                f"{path}: {member.filename!r} holds over {MOST_MEMBER_BYTES:,} bytes, which is the "
                "limit."
            )
    total = sum(member.file_size for member in members)
    if total > max(MOST_MEMBER_BYTES, MOST_EXPANSION * path.stat().st_size):
        raise UsageError(
            f"{path} would expand to {total:,} bytes, over {MOST_EXPANSION} times its size, which "
            "is the limit."
        )
