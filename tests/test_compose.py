"""The course by `docker compose up`, from the real Dockerfile."""

import json
import os
import re
import subprocess
from contextlib import closing

import pytest
from browser import Notebook, pages, wait_until_serving
from playwright.sync_api import expect
from support import ROOT, run

import lab
from lab.servers.ports import Port

pytestmark = [pytest.mark.docker, pytest.mark.long]

CLI = ("exec", "-T", "pubsub-server", "redis-cli")


def compose(*arguments):
    result = run("docker", "compose", *arguments, cwd=ROOT, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def project(monkeypatch):
    with closing(Port()) as port:
        monkeypatch.setenv("COMPOSE_PROJECT_NAME", f"pubsub-lab-test-{os.getpid()}")
        monkeypatch.setenv("LAB_PORT", str(port.number))
        yield
        compose("down", "--volumes", "--timeout", "1")


def inspect(service):
    return json.loads(run("docker", "inspect", compose("ps", "-q", service).strip()).stdout)[0]


def test_a_pass_in_the_browser_survives_down_and_a_rebuild():
    compose("up", "--wait")
    lab.wait_until(lambda: "token=" in compose("logs", "course"), 120)
    links = re.findall(r"http://\S+token=\w{20,}", compose("logs", "course"))
    link, *others = {each.replace("localhost", "127.0.0.1") for each in links}
    assert not others, links
    wait_until_serving(os.environ["LAB_PORT"])
    with pages() as new_page:
        (page := new_page()).goto(link)
        notebook = Notebook(page)
        notebook.run_all()
        answer = 'def announce(client, text): return client.publish("shop:news", text)'
        expect(notebook.answer("announce", answer)).to_contain_text("announce: passed")
        with page.expect_response(
            lambda reply: reply.request.method == "PUT" and ".ipynb" in reply.url
        ):
            page.keyboard.press("ControlOrMeta+s")

        notebook.open("02_network_and_container")
        notebook.run_all()
        expect(notebook.errors()).to_have_count(1)
        expect(notebook.errors()).to_contain_text("Docker is not installed here")
        expect(notebook.errors()).not_to_contain_text("Traceback")
        notebook.follow_relative("the executed solution")
        expect(page.locator(".jp-NotebookPanel h1", has_text="02. ")).to_have_count(2)

    course = inspect("course")
    assert compose("exec", "-T", "course", "id", "-u").strip() == "1000"
    assert [mount["Type"] for mount in course["Mounts"]] == ["volume"]
    assert [b["HostIp"] for p in course["HostConfig"]["PortBindings"].values() for b in p] == [
        "127.0.0.1"
    ]

    compose("down", "--timeout", "1")
    compose("up", "--wait", "--build")
    assert "✔ announce" in compose("exec", "-T", "course", "pubsub-lab", "progress")
    assert "return client.publish" in compose("exec", "-T", "course", "cat", "00_start_here.ipynb")
    lesson = "solutions/03_subscribe_and_publish.ipynb"
    assert " passed" in compose("exec", "-T", "course", "pytest", "--lab-notebooks", lesson)


@pytest.mark.parametrize("engine", ["valkey", "redis"])
def test_two_terminals_talk_through_a_sealed_server(engine, monkeypatch):
    monkeypatch.setenv("LAB_ENGINE", engine)
    compose("up", "--wait", "pubsub-server")
    assert ("valkey_version" in compose(*CLI, "INFO")) == (engine == "valkey")
    server = inspect("pubsub-server")
    assert server["HostConfig"]["ReadonlyRootfs"] and not server["HostConfig"]["PortBindings"]
    assert server["State"]["Health"]["Status"] == "healthy"
    assert compose(*CLI, "CONFIG", "GET", "save").split() == ["save"]
    (network,) = server["NetworkSettings"]["Networks"]
    assert json.loads(run("docker", "network", "inspect", network).stdout)[0]["Internal"]
    listen = ["docker", "compose", *CLI, "SUBSCRIBE", "shop:news"]
    with subprocess.Popen(
        listen, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as ear:
        lab.wait_until(lambda: compose(*CLI, "PUBLISH", "shop:news", "hello") == "1\n", 60)
        compose(*CLI, "CLIENT", "KILL", "TYPE", "pubsub")
        assert b"message\nshop:news\nhello\n" in ear.stdout.read()
