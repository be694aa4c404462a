from pathlib import Path

import psutil
import psycopg
import pytest
from support import alive, script

import lab
from lab.waiting import eventually


def test_is_version_18_and_needs_its_password():
    with lab.postgres() as database, database.connect() as db:
        assert db.execute("SELECT uuid_extract_version(uuidv7()), 'olá'").fetchone() == (7, "olá")
        assert db.execute("SHOW listen_addresses").fetchone() == ("127.0.0.1",)
        with pytest.raises(psycopg.OperationalError, match="password"):
            database.connect(password="guess")
        assert database.password not in database.logs() + repr(database)
    with pytest.raises(lab.LabError, match="has stopped"):
        database.connect()


def test_leaves_nothing_when_its_owner_is_killed():
    code = """
        import lab
        db = lab.postgres().connect()
        print(*db.execute("SHOW data_directory").fetchone())
        input()
    """
    with script(code) as owner:
        data = Path(owner.stdout.readline().strip())
        family = psutil.Process(owner.pid).children(recursive=True)
        assert data.is_dir() and len(family) > 3
        owner.kill()
    assert eventually(lambda: not alive(family), 30)
    assert not data.parent.parent.exists()
