"""The files in a tar, by the sample that each belongs to. Other tools name and order them in many ways.

WebDataset's reader takes a cut tar for a short one, needs a sample's files in a row, and cuts names at the first dot.
"""

import re
import shutil
import tarfile
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import IO, NamedTuple, cast

from posdiff.core.limits import MAX_RECORD_BYTES, check_limit
from posdiff.io.images import IMAGE_ENDINGS

_END_MARKER = bytes(2 * tarfile.BLOCKSIZE)
_PASSED_OVER = re.compile(r"__[^/]*__(/.*)?|(.*/)?(\.[^/]*|[^./]*)")  # metadata, hidden files, and no ending


class Member(NamedTuple):
    name: str
    offset: int
    size: int


def uncompressed(file: IO[bytes]) -> IO[bytes]:
    """The file itself, or a temporary one, so that members can be read in any order."""
    file.seek(0)
    with tarfile.open(fileobj=file) as archive:
        if archive.fileobj is file:
            return file
        archive.fileobj.seek(0)
        shutil.copyfileobj(cast(IO[bytes], archive.fileobj), plain := tempfile.TemporaryFile())  # noqa: SIM115
        return plain


def members(file: IO[bytes], location: str) -> list[Member]:
    """Of one tar, or of several that `cat` joined."""
    found = []
    file.seek(0)
    while True:
        with tarfile.TarFile(fileobj=file) as archive:
            found += [Member(one.name, one.offset_data, one.size) for one in archive if one.isreg()]
            file.seek(archive.offset)
        if file.read(len(_END_MARKER)) != _END_MARKER:  # tarfile takes a broken header for the end
            raise tarfile.ReadError("it is cut short, or is not a whole tar file")
        while (block := file.read(tarfile.BLOCKSIZE)) and not any(block):
            pass
        if len(block) < tarfile.BLOCKSIZE:
            break
        file.seek(-len(block), 1)
    for member in found:
        check_limit(member.size, MAX_RECORD_BYTES, f"bytes in {member.name} of {location}")
    return [member for member in found if not _PASSED_OVER.fullmatch(member.name)]


def _cuts(name: str) -> list[tuple[str, str]]:
    """Each (key, field) that a name can be read as, the shortest key first."""
    dots = [at for at in range(name.rfind("/") + 1, len(name)) if name[at] == "."]
    return [(name[:at], name[at + 1 :]) for at in dots]


def keys_and_fields(names: Sequence[str]) -> dict[str, tuple[str, str]]:
    """WebDataset cuts a name at its first dot, which is right for 0.depth.png and wrong for "at 10.05.11.png".

    So the cut is at the last dot, unless an earlier one leaves a word that other samples have too (depth.png), or a
    key that a file with a plain ending has (0.json).
    """
    cuts = {name: _cuts(name) for name in names}
    uses = Counter(field for options in cuts.values() for _, field in options)
    plain = defaultdict(set)
    for key, ending in (options[-1] for options in cuts.values()):
        plain[key].add(ending.lower())

    def is_field(key: str, field: str) -> bool:
        if re.fullmatch(r"[^\W\d][\w.-]*", field):
            return key in plain or uses[field] > 1
        return bool(plain.get(key, set()).difference(IMAGE_ENDINGS))  # a story's 0.jpg, beside its json

    return {name: next((cut for cut in options if is_field(*cut)), options[-1]) for name, options in cuts.items()}


def by_sample(files: Sequence[Member], keys: dict[str, tuple[str, str]]) -> list[list[Member]]:
    """A name that comes again, as in joined tars, starts another sample."""
    samples, seen = defaultdict(list), Counter[str]()
    for member in files:
        seen[member.name] += 1
        samples[keys[member.name][0], seen[member.name]].append(member)
    return list(samples.values())
