"""Other releases of the servers: choosing one, and starting the old ones."""

import dataclasses
import json

import pytest
import rattler
from kernel import kernel
from support import command

import lab
from lab.course import catalog, notebook
from lab.servers import binaries


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for variable in ("LAB_ENGINE", "LAB_VERSION", "LAB_BACKEND"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """An empty cache, and the index of a channel that has no files to download."""
    versions = ["6.2.6", "7.2.4", "7.2.11", "7.20.1", "8.0.0rc1"]
    packages = {
        f"redis-server-{version}-0.tar.bz2": {
            "name": "redis-server",
            "version": version,
            "build": "0",
            "build_number": 0,
        }
        for version in versions
    }
    for subdir, has in (str(rattler.Subdir.current()), packages), ("noarch", {}):
        (folder := tmp_path / "channel" / subdir).mkdir(parents=True)
        (folder / "repodata.json").write_text(json.dumps({"packages": has}))
    monkeypatch.setenv("LAB_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setenv("LAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "channel"


def test_a_series_means_its_newest_release_and_is_then_known_offline(channel):
    meanings = {"7.2": "7.2.11", " v7.2 ": "7.2.11", "7.2.4": "7.2.4", "7": "7.20.1", "": "8.8.0"}
    assert {text: binaries.resolve("redis", text).version for text in meanings} == meanings
    channel.rename(channel.with_name("gone"))
    assert {text: binaries.resolve("redis", text).version for text in meanings} == meanings


def test_an_older_patch_that_is_here_is_only_offered(channel):
    (old := binaries.Release("redis", "7.2.4").folder).mkdir(parents=True)
    (old / "complete").touch()
    channel.rename(gone := channel.with_name("gone"))
    with pytest.raises(lab.LabError, match=r"(?s)fetch Redis 7\.2\. .*here already: 7\.2\.4"):
        binaries.resolve("redis", "7.2")
    gone.rename(channel)
    assert binaries.resolve("redis", "7.2").version == "7.2.11"


def test_an_unknown_version_is_refused_with_the_list(channel):
    with pytest.raises(lab.LabError, match=r"no Redis 7\.3 .* 6\.2\.6, 7\.2\.4, 7\.2\.11, 7\.20"):
        lab.cluster(engine="redis", version="7.3")


@pytest.mark.parametrize("version", [7.2, 7, False, "7.*", ">=7", "../7", "7.2.", "v", "latest"])
def test_what_is_no_version_never_reaches_the_cache_or_the_solver(channel, tmp_path, version):
    with pytest.raises(lab.LabError, match=r"in quotes|takes a version such as"):
        lab.server(engine="redis", version=version)
    assert not (tmp_path / "cache").exists()


def test_lab_version_belongs_to_lab_engine(channel, monkeypatch):
    monkeypatch.setenv("LAB_VERSION", "7.2")
    with pytest.raises(lab.LabError, match=r"(?s)no Valkey 7\.2.*LAB_ENGINE=redis"):
        lab.server(engine="redis")
    monkeypatch.setenv("LAB_ENGINE", "redis")
    chosen = [*binaries.for_lessons(), binaries.resolve(), binaries.resolve(version="6")]
    assert [each.version for each in chosen] == ["9.1.0", "7.2.11", "18.6", "7.2.11", "6.2.6"]


def test_docker_refuses_a_version_that_is_not_its_images(monkeypatch):
    monkeypatch.setenv("LAB_BACKEND", "docker")
    monkeypatch.setenv("LAB_VERSION", "9.0")
    with pytest.raises(lab.LabError, match=r"runs only valkey/valkey:9\.1"):
        lab.server()


def test_the_environments_version_is_the_one_that_answers(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # so that `cli` sees no other test's
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("LAB_ENGINE", "redis")
    monkeypatch.setenv("LAB_VERSION", "7.2")
    with lab.server() as old, lab.server(version="8.8.0") as new:
        assert old.client().info()["redis_version"] == old.version == binaries.release().version
        assert old.version.startswith("7.2.") and f"<Redis {old.version} at" in repr(old)
        assert new.client().info()["redis_version"] == "8.8.0"
        new.stop()
        assert command("cli", "--version").stdout.split()[:2] == ["redis-cli", old.version]


@pytest.mark.long
@pytest.mark.network
@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("series", ["redis 6.2", "redis 7.0", "redis 7.4", "valkey 9.0"])
def test_each_series_starts_and_delivers(series, tls):
    engine, version = series.split()
    with lab.server(engine, version=version, tls=tls) as server:
        pane = lab.watch(server, "news")
        assert lab.relay(server).client().publish("news", "hello") == 1
        pane.wait_for(1)
        assert server.client().info()[f"{engine}_version"].startswith(f"{version}.")


@pytest.mark.long
@pytest.mark.network
def test_the_oldest_series_forms_a_cluster_and_fails_over():
    oldest = {"engine": "redis", "version": "6.2"}
    with lab.cluster(**oldest) as cluster:
        assert cluster.client().set("key", 1) and cluster.version.startswith("6.2.")
    with lab.replicated(**oldest, tls=True) as group:
        assert group.failover().name == "B"
        with pytest.raises(lab.LabError, match=r"7\.0 or later"):
            group.primary.rotate_certificate()
    with lab.sentinel(**oldest) as watched:
        assert watched.client().ping() and watched.window == 8
        with pytest.raises(lab.LabError, match=r"7\.0 or later"):
            watched.window = 1


@pytest.mark.parametrize(
    ("need", "client", "reason"),
    [
        ("server 7.2", "8.2.1", None),
        ("server 7.10", "8.2.1", "Redis 7.10 or later. LAB_VERSION asks for Redis 7.2.11."),
        ("redis-py 8.0.0", "8.0.0b1", None),
        ("redis-py 8.2", "10.0.0", None),
        ("redis-py 8", "5.2.0", "needs redis-py 8 or later. This is redis-py 5.2.0."),
    ],
)
def test_a_lesson_knows_which_version_falls_short(monkeypatch, need, client, reason):
    monkeypatch.setenv("LAB_ENGINE", "redis")
    monkeypatch.setenv("LAB_VERSION", "7.2")
    monkeypatch.setattr("redis.__version__", client)
    reason = reason and reason.replace("7.2.11", binaries.release().version)
    unmet = dataclasses.replace(catalog.lesson("00"), needs=(need,)).unmet_need()
    assert reason in unmet if reason else unmet is None


def test_a_lesson_names_its_versions_and_refuses_an_older_one(tmp_path):
    lesson = catalog.lesson("14")
    said = "This lesson needs Valkey or Redis 7.0 or later, and redis-py 8 or later."
    assert said in notebook.text(notebook.cells(lesson.notebook)[-2])
    with kernel(tmp_path, JPY_SESSION_NAME=lesson.notebook.name) as learner:
        learner.must("import lab, redis; redis.__version__ = '5.2.0'")
        for start in "server()", "cluster()", "replicated()", "sentinel()", "incident('healthy')":
            error = learner.run(f"lab.{start}").error
            assert error.startswith("LabError: This lesson needs redis-py 8 or later.")
