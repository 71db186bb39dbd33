"""Finding damage, and mending all that can be made again from the stored pictures."""

from dataclasses import dataclass, field

from sightmark_server.catalogue import merging, originals
from sightmark_server.catalogue.change import checksum
from sightmark_server.catalogue.database import Database
from sightmark_server.catalogue.rebuilding import index_again, rebuild_if_stale
from sightmark_server.catalogue.scratch import scratch_folder
from sightmark_server.catalogue.segments import Segments
from sightmark_server.learned.upkeep import describe_missing
from sightmark_server.progress import Watcher, unwatched


@dataclass
class CheckReport:
    pictures: int = 0
    mended: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # what only the user can mend


def check(database: Database, watch: Watcher = unwatched) -> CheckReport:
    """Reads every byte. It is safe while servers and writers run."""
    report = CheckReport()
    with database.reading():
        database.refuse_if_damaged()
    with database.explained(), scratch_folder(database.folder):
        lost = _lost_originals(database, report, watch)
        rebuilt = rebuild_if_stale(database, verify=True)
        if damaged := _damaged_rows(database, lost):
            rebuilt += index_again(database, damaged)
        if rebuilt:
            report.mended.append(f"pictures indexed again: {rebuilt:,}")
        originals.erase_removed(database)
        describe_missing(database)
        with database.writing():
            if strays := originals.set_strays_aside(database):
                folder = database.folder / originals.STRAYS
                report.mended.append(f"files that no picture uses moved to {folder}: {strays:,}")
            Segments(database).sweep()
        merging.merge_all_due(database, thorough=True)
    return report


def _lost_originals(database: Database, report: CheckReport, watch: Watcher) -> set[str]:
    with database.reading():
        hashes = [sha256 for (sha256,) in database.execute("SELECT DISTINCT sha256 FROM pictures")]
        report.pictures = database.value("SELECT count(*) FROM pictures")
    files = (originals.path_of(database.folder, sha256) for sha256 in hashes)
    verdicts = watch(database.mapped(originals.is_intact, files), len(hashes))
    lost = {sha256 for is_intact, sha256 in zip(verdicts, hashes, strict=True) if not is_intact}
    with database.reading():
        for sha256 in sorted(lost):
            report.problems += [
                f"the stored copy of {name} (object {object_id!r}) is missing or damaged; "
                "add that file to the object again"
                for name, object_id in database.execute(
                    """SELECT name, id FROM pictures JOIN objects o ON o.number = object
                    WHERE sha256 = ?""",
                    sha256,
                )
            ]
    return lost


def _damaged_rows(database: Database, lost: set[str]) -> list[int]:
    """Pictures whose features or template changed on disk, or could not be made until now."""
    with database.reading():
        rows = database.execute(
            "SELECT number, sha256, checksum, colours, features, template FROM pictures"
        )
        return [
            number
            for number, sha256, expected, *data in rows
            if (sha256 not in lost if expected is None else checksum(*data) != expected)
        ]
