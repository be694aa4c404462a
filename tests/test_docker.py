"""The lab as a guest on a real Docker engine, and what it says when there is none."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from ipaddress import IPv4Network

import psutil
import pytest
from support import ROOT, command, run, script

import lab
from lab.authoring import build
from lab.course import catalog
from lab.servers import docker_engine, janitor, plan
from lab.servers.ports import Port
from lab.waiting import eventually

IMAGE = docker_engine.IMAGES["valkey"]
LESSON = "02_network_and_container"
KERNEL = """
    import lab
    engine, plan = lab.docker()
    engine.networks.create(plan.network)
    engine.containers.run(plan.image, "sleep 600", network=plan.network, detach=True)
    print(plan.label)
    input()
"""


@pytest.fixture
def engine():
    with closing(docker_engine.connect()) as client:
        docker_engine.pull(client, IMAGE)
        yield client


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", "unix:///nonexistent/docker.sock")


def things(engine, label):
    wanted = {"label": label}
    return len(
        engine.api.containers(all=True, filters=wanted) + engine.api.networks(filters=wanted)
    )


@pytest.mark.docker
def test_a_server_is_published_on_loopback_only_and_labelled(engine):
    with lab.server(backend="docker") as server:
        (ours,) = engine.api.containers(filters={"publish": str(server.port)})
        assert [port["IP"] for port in ours["Ports"] if "IP" in port] == ["127.0.0.1"]
        assert janitor.LABEL in ours["Labels"]
        assert server.password not in json.dumps(engine.api.inspect_container(ours))
    assert engine.api.containers(all=True, filters={"id": ours["Id"]}) == []


@pytest.mark.docker
def test_everything_goes_with_a_killed_kernel(engine):
    with script(KERNEL) as kernel:
        label = kernel.stdout.readline().strip()
        assert things(engine, label) == 2
        kernel.kill()
    assert eventually(lambda: things(engine, label) == 0, 60)


@pytest.mark.docker
def test_clean_finds_what_remains_and_spares_the_rest(engine, tmp_path):
    with script(KERNEL) as dead, script(KERNEL) as living:
        gone, kept = dead.stdout.readline().strip(), living.stdout.readline().strip()
        for process in [*psutil.Process(dead.pid).children(recursive=True), dead]:
            process.kill()
        dead.wait()
        assert command("clean").returncode == 0
        assert (things(engine, gone), things(engine, kept)) == (0, 2)
        living.communicate("\n")


@pytest.mark.docker
def test_someone_elses_names_and_subnets_are_avoided_and_left_alone(engine):
    from docker.types import IPAMConfig, IPAMPool

    with ExitStack() as stack:
        first = stack.enter_context(closing(plan.Site()))
        second = stack.enter_context(closing(plan.Site()))
        assert first.plan.network != second.plan.network
        assert not IPv4Network(first.plan.subnet).overlaps(IPv4Network(second.plan.subnet))
        theirs = engine.containers.create(IMAGE, name=first.plan.container)
        stack.callback(theirs.remove, v=True)
        pool = IPAMConfig(pool_configs=[IPAMPool(subnet=second.plan.subnet)])
        stack.callback(
            (network := engine.networks.create(f"theirs-{os.getpid()}", ipam=pool)).remove
        )
        first.close(), second.close()
        with closing(plan.Site()) as third:
            assert third.plan.container != theirs.name and third.plan.subnet != second.plan.subnet
        command("clean")
        assert engine.containers.get(theirs.id).status == "created"
        assert engine.networks.get(network.id).name == network.name


@pytest.mark.docker
@pytest.mark.long
def test_a_pull_shows_progress_and_a_failed_one_the_remedy(engine, tmp_path, capsys):
    if not shutil.which("docker-registry"):
        pytest.skip("docker-registry is not installed")
    with closing(Port()) as port:
        address = f"127.0.0.1:{port.number}"
        storage = {"filesystem": {"rootdirectory": str(tmp_path)}}
        config = {"version": "0.1", "storage": storage, "http": {"addr": address}}
        (tmp_path / "config").write_text(json.dumps(config))
        with subprocess.Popen(["docker-registry", "serve", tmp_path / "config"]) as registry:
            try:
                lab.wait_until(lambda: not socket.socket().connect_ex(("127.0.0.1", port.number)))
                (tmp_path / "noise").write_bytes(os.urandom(3_000_000))
                run("tar", "cf", "layer.tar", "noise", cwd=tmp_path)
                engine.api.import_image(str(tmp_path / "layer.tar"), f"{address}/a", "1")
                engine.images.push(f"{address}/a:1")
                engine.images.remove(f"{address}/a:1")
                docker_engine.pull(engine, f"{address}/a:1")
                engine.images.remove(f"{address}/a:1")
                assert " of 3 MB" in capsys.readouterr().err
                with pytest.raises(lab.LabError, match="then run `docker pull"):
                    docker_engine.pull(engine, f"{address}/missing:1")
            finally:
                registry.terminate()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux network namespaces")
def test_a_route_in_any_table_is_seen():
    code = "from lab.servers import plan; print(plan._routes())"
    setup = 'ip link set lo up && ip route add 172.28.0.0/16 dev lo table 52 && "$0" -c "$1"'
    result = run("unshare", "-rn", "sh", "-c", setup, sys.executable, code)
    if "unshare:" in result.stderr or "not found" in result.stderr:
        pytest.skip(result.stderr)
    assert "'172.28.0.0/16'" in result.stdout


def test_reads_the_short_routes_of_macos():
    table = (
        "Destination Gateway\ndefault 10.0.0.1 UG\n10.8/16 utun3\n192.168.1 link#4\n1.2.3.4 lo0\n"
    )
    assert plan.bsd_routes(table) == ["10.8.0.0/16", "192.168.1.0/24", "1.2.3.4/32"]


def test_says_why_there_is_no_engine(no_engine, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not installed" in docker_engine.trouble()
    (tmp_path / "docker").touch(0o755)
    assert "not running" in docker_engine.trouble()
    monkeypatch.setenv("DOCKER_HOST", "tcp://127.0.0.1:1")
    assert "on this machine" in docker_engine.trouble()


@pytest.fixture
def contexts(monkeypatch, tmp_path):
    """Docker settings whose current context was removed, and whose context `old` has no engine."""
    import docker

    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (tmp_path / "docker").touch(0o755)
    (tmp_path / "config.json").write_text('{"currentContext": "removed"}')
    docker.ContextAPI.create_context("old", host=f"unix://{tmp_path}/old.sock")


def test_a_removed_context_is_named_and_stops_no_command(contexts):
    assert "'removed'" in docker_engine.trouble() and "missing" in docker_engine.trouble()
    assert command("clean").returncode == command("progress").returncode == 0
    assert "`docker context use default`" in command("doctor").stdout


def test_docker_context_chooses_the_engine(contexts, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_CONTEXT", "old")
    assert docker_engine.address().endswith(f"unix://{tmp_path}/old.sock")
    assert "not running" in docker_engine.trouble()
    assert "DOCKER_CONTEXT is 'old'" in docker_engine.trouble()
    next(tmp_path.rglob("meta.json")).write_text("{")
    assert "damaged" in docker_engine.trouble()


def test_says_when_the_socket_is_not_allowed():
    with script(
        """
        import os, socket, tempfile, docker
        from lab.servers import docker_engine
        with tempfile.TemporaryDirectory() as folder:
            socket.socket(socket.AF_UNIX).bind(folder + "/s")
            os.chmod(folder + "/s", 0)
            os.environ["DOCKER_HOST"] = f"unix://{folder}/s"
            docker_engine.trouble()  # does its imports
            os.seteuid(os.getuid() or 65534)
            print(docker_engine.trouble())
            os.seteuid(os.getuid())
        """
    ) as process:
        assert "no permission" in process.stdout.read()


def test_without_an_engine_the_lesson_stops_and_leaves_the_total(no_engine):
    with pytest.raises(lab.LabError, match="Docker is not"):
        lab.docker()
    counted = [name for stop in lab.progress().lessons for name in stop.exercises]
    assert "audit" not in counted and "needs Docker" in repr(lab.progress())
    result = run(sys.executable, "-m", "pytest", "-q", f"lessons/{LESSON}.ipynb", cwd=ROOT)
    assert "1 skipped" in result.stdout and "Docker is not" in result.stdout


def test_without_an_engine_the_build_keeps_the_stored_solution(no_engine, tmp_path):
    lesson = catalog.lesson(LESSON)
    folders = replace(lesson.folders, lessons=tmp_path, solutions=tmp_path / "solutions")
    assert "Kept" in build.build(replace(lesson, folders=folders))
    assert [path.read_bytes() for path in tmp_path.rglob("*.ipynb")] == [
        lesson.notebook.read_bytes()
    ]
