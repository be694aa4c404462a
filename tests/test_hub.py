"""A real JupyterHub, with real seats."""

import json
import re
import socket
import sys
from contextlib import closing
from ipaddress import ip_network

import psutil
import pytest
import requests
from browser import Notebook, pages
from playwright.sync_api import expect
from room_rig import CHOICE, bars, opened, press
from support import command, run

from lab.classroom import hub
from lab.classroom.seats import stored
from lab.servers import docker_engine
from lab.servers.ports import Port
from lab.waiting import eventually

pytestmark = [pytest.mark.docker, pytest.mark.long]

REACHES = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 2)"


@pytest.fixture
def classroom(tmp_path):
    """Runs a `class` command. `start` gets the roster and a port."""
    (tmp_path / "roster.csv").write_text("\ufeffZoë O'Neil\r\n\r\nBo\r\n")
    with closing(Port()) as port:

        def do(action, *options):
            more = ("roster.csv", "--port", str(port.number)) if action == "start" else ()
            result = command("class", action, *more, *options, cwd=tmp_path)
            assert result.returncode == 0, result.stderr
            return result.stdout

        do.port, do.folder = port.number, tmp_path / "class"
        yield do
        do("stop")


def containers(folder, **options):
    """This class's, since another test's class may be running too."""
    labels = json.loads((folder / "hub/plan.json").read_text())["labels"]
    ours = {"label": f"{hub.LABEL}={labels[hub.LABEL]}"}
    return docker_engine.connect().containers.list(filters=ours, **options)


def log_in(page, url, seat, password=None):
    page.goto(url)
    page.fill("#username_input", seat.login)
    page.fill("#password_input", password or seat.password)
    page.click("#login_submit")


def test_two_learners_work_apart_and_the_board_shows_a_pass(classroom, further_course):
    slips = classroom("start", "--lessons", f"03,{further_course}", "--no-solutions", "--disk=64M")
    url = f"http://127.0.0.1:{classroom.port}"
    zoe, bo = stored(classroom.folder)
    assert zoe.password in slips and "board shows" in slips
    engine = docker_engine.connect()
    with pages() as new_page:
        hers, his = new_page(), new_page()
        log_in(his, url, zoe, bo.password)
        expect(his.locator("body")).to_contain_text("Invalid username or password")
        expect(his.locator("body")).to_contain_text("board shows")
        log_in(hers, url, zoe), log_in(his, url, bo)
        notebook = Notebook(hers)
        answer = 'def announce(client, text): return client.publish("shop:news", text)'
        notebook.run_all()
        expect(notebook.answer("announce", answer)).to_contain_text("announce: passed")
        rows = [line.split() for line in classroom("board").splitlines()]
        assert ["Zoë", "O'Neil", "✔"] in rows and ["Bo", "·"] in rows

        Notebook(his)
        assert his.request.get(
            f"{url}/user/{bo.login}/files/00_start_here.ipynb", headers={"Referer": his.url}
        ).ok
        stolen = his.goto(f"{url}/user/{zoe.login}/files/progress.json")
        assert stolen.status in (403, 404) and "announce" not in his.content()
        assert his.goto(f"{url}/hub/admin").status == 403

    seats = {c.name.rpartition("-")[2] == "bo": c for c in containers(classroom.folder)}
    mine = seats[True]
    limits = mine.attrs["HostConfig"]
    assert (limits["Memory"], limits["CpuQuota"], limits["PidsLimit"]) == (2**30, 100_000, 512)
    assert sorted(m["Destination"] for m in mine.attrs["Mounts"]) == [
        "/etc/passwd",
        "/home/learner",
        "/opt/material",
        "/run/seat",
    ]
    assert (
        mine.exec_run(
            "find / -xdev ( -name docker.sock -o -name seats.json -o -name progress.json ) -print",
            stderr=False,
        ).output
        == b""
    )
    home = classroom.folder / "seats" / bo.login
    lessons = ["00_start_here", "03_subscribe_and_publish", further_course]
    assert sorted(it.stem for it in home.rglob("*.ipynb") if it.parent == home) == lessons
    assert not (home / "solutions").exists()
    # A seat sees the edition and no other copy, of this lesson or of one that was left out.
    copies = (
        "( -name 0[13]_*.ipynb -o -path */incidents/*/repairs.py -o -name resilient_subscriber* )"
    )
    found = mine.exec_run(f"find / -path /proc -prune -o {copies} -print", stderr=False).output
    assert len(found.split()) == 2 and b"solutions" not in found and b"01_" not in found
    plan = json.loads((classroom.folder / "hub/plan.json").read_text())

    def reaches(seat, *address):
        return seat.exec_run(["python", "-c", REACHES, *map(str, address)]).exit_code == 0

    # Where Docker's usual network would have led it, and the host's own loopback.
    bridge = engine.networks.get("bridge").attrs["IPAM"]["Config"][0]["Subnet"]
    with socket.create_server((gateway := str(ip_network(bridge)[1]), 0)) as listener:
        socket.create_connection(listener.getsockname()).close()
        assert not reaches(mine, gateway, listener.getsockname()[1])
    assert not reaches(mine, "127.0.0.1", plan["api_port"])
    assert list(mine.attrs["NetworkSettings"]["Networks"]) == ["none"]
    assert mine.exec_run("cat /proc/net/route").output.count(b"\n") == 1  # its heading
    assert mine.exec_run(["python", "-c", "import lab; lab.postgres().connect()"]).exit_code == 0

    (classroom.folder.parent / "roster.csv").write_text("Zoë O'Neill\nBo\nCy\n")
    assert url in classroom("start", "--same", f"{zoe.login}=Zoë O'Neill")
    late = stored(classroom.folder)[2]
    with pages() as new_page:
        log_in(page := new_page(), url, late)
        Notebook(page)
    mine.reload()
    assert mine.status == "running"

    assert mine.exec_run("touch /var/tmp/elsewhere").exit_code != 0
    running = containers(classroom.folder, sparse=True)
    running.remove(mine)
    mine.exec_run("sh -c 'echo mine > work.txt; fallocate -l 40M a; fallocate -l 40M b'")
    log = classroom.folder / "hub" / "log"
    assert eventually(lambda: "User bo server stopped" in log.read_text(), 60)
    assert "bo was stopped for passing --disk" in classroom("start")
    assert containers(classroom.folder, sparse=True) == running
    assert (home / "work.txt").read_text() == "mine\n"
    with pages() as new_page:
        log_in(page := new_page(), url, bo)
        expect(page.locator("body")).to_contain_text("its files passed 64 MB")
        page.click("#spawn_form button")
        Notebook(page)
    (home / "a").unlink()
    assert eventually(lambda: not hub.notices(classroom.folder), 60)

    classroom("stop")
    assert (
        engine.containers.list(all=True, filters={"label": hub.LABEL, "name": plan["prefix"]}) == []
    )
    assert "without solutions" in classroom("start")
    with pages() as new_page:
        log_in(page := new_page(), url, zoe)
        notebook = Notebook(page)
        notebook.run_all()
        expect(notebook.panel).to_contain_text("✔ announce")


ON_A_LAPTOP = """
import sys, lab
lab.join(sys.argv[1], "Omar Haddad")
lab.ask("03_subscribe_and_publish", "near-misses").answer("B")
"""


def test_from_an_export_to_a_vote_a_hand_in_and_a_gradebook(classroom, tmp_path):
    (tmp_path / "roster.csv").write_text(
        "Student;ID;SIS Login ID;Quiz\nPoints Possible;;;20\n"
        "Duarte, Ines;5501;ines@school.example;17,5\nHaddad, Omar;5502;omar@school.example;9\n"
    )
    assert not re.search("@|550[12]\\b|17,5", classroom("start", "--lessons", "03"))
    ines, _ = stored(classroom.folder)
    right = 'def announce(client, text): return client.publish("shop:news", text)'
    laptop = {"LAB_WORKSPACE": str(tmp_path / "laptop"), "LAB_STATE": str(tmp_path / "state")}
    with opened(classroom.folder) as room, pages() as new_page:
        log_in(page := new_page(), f"http://127.0.0.1:{classroom.port}", ines)
        (seat := Notebook(page)).run_all()
        expect(seat.answer("announce", right)).to_contain_text("announce: passed")
        (in_seat,) = containers(classroom.folder)
        vote = ON_A_LAPTOP.replace("lab.join", "#").replace('"B"', '"A"')
        assert in_seat.exec_run(["python", "-c", vote]).exit_code == 0

        assert command("setup", env=laptop).returncode == 0
        assert run(sys.executable, "-c", ON_A_LAPTOP, room.code.text, env=laptop).returncode == 0
        assert "up to date" in command("join", env=laptop).stdout
        assert all(name in press(room.link) for name in ("Ines Duarte", "Omar Haddad"))
        assert bars(press(room.link, "view", "votes")) == []
        assert bars(press(room.link, "reveal", CHOICE)) == [1, 1, 0, 0]

    (answers := tmp_path / "laptop" / "answers").mkdir(exist_ok=True)
    (answers / "announce.py").write_text("def announce(client, text):\n    return 1\n")
    assert command("pack", env=laptop).returncode == 0
    (inbox := tmp_path / "handed in").mkdir()
    (tmp_path / "laptop" / "my-work.zip").rename(inbox / "haddadomar_5502_1_my-work.zip")
    classroom("mark", inbox, "--csv", "marks.csv", "--lesson", "00")
    assert (tmp_path / "marks.csv").read_text("utf-8-sig").splitlines() == [
        "name,e-mail or id,announce",
        "Ines Duarte,ines@school.example,1",
        "Omar Haddad,omar@school.example,0",
    ]


def test_serves_tls_and_nothing_in_the_clear(classroom, tmp_path):
    subject = ("-subj", "/CN=class", "-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-keyout", "key.pem", "-out", "cert.pem")
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files, cwd=tmp_path)
    assert "https://" in classroom("start", "--certificate", "cert.pem", "--key", "key.pem")
    address = f"127.0.0.1:{classroom.port}/hub/login"
    assert "Sign in" in requests.get(f"https://{address}", verify=tmp_path / "cert.pem").text
    assert "Sign in" not in requests.get(f"http://{address}").text
    process = psutil.Process(json.loads((classroom.folder / "hub/process.json").read_text())[0])
    sockets = [s for each in (process, *process.children()) for s in each.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
