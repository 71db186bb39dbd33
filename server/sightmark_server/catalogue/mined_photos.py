"""Taking mined photos out, inside a change. Their files go as a removed picture's do."""

from sightmark_server.catalogue.database import Database


def erase(database: Database, photo: int) -> None:
    """All of it goes, but for the hash that keeps it from being mined again."""
    sha256 = database.value("SELECT sha256 FROM photos WHERE number = ?", photo)
    database.execute("INSERT OR IGNORE INTO barred VALUES (?)", bytes.fromhex(sha256))
    database.execute("INSERT INTO erasures (sha256) VALUES (?)", sha256)
    database.execute("DELETE FROM photos WHERE number = ?", photo)


def blank(database: Database, photo: int) -> None:
    """Its features stay, so that new photos of the same thing are known as removed too."""
    row = database.execute("SELECT * FROM photos WHERE number = ?", photo).fetchone()
    database.put("photos", {**row, "about": None})
    database.execute("DELETE FROM members WHERE photo = ?", photo)
    database.execute("INSERT INTO erasures (sha256) VALUES (?)", row["sha256"])
