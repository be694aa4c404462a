import asyncio

import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import lab


async def echo(client, websocket, room):
    async for text in websocket:
        await websocket.send(f"{room}|{text}")


def test_a_worker_is_on_loopback_and_admits_only_the_notebooks_clients(server):
    worker = lab.chat(server, echo).workers["A"]
    sockets = psutil.Process().net_connections()
    assert {each.laddr.ip for each in sockets if each.laddr.port == worker.port} == {"127.0.0.1"}
    token = {"Authorization": f"Bearer {worker.token}"}
    for options in ({}, {"additional_headers": token, "origin": "http://127.0.0.1"}):
        with (
            pytest.raises(InvalidStatus, match="403"),
            connect(f"ws://127.0.0.1:{worker.port}/a", proxy=None, **options),
        ):
            pass


def test_names_and_messages_stay_text_and_a_new_chat_ends_the_old(server):
    window = lab.chat(server, echo).join("<i>", "B", room="a/b?é")
    window.say("<script>")
    lab.wait_until(lambda: window.messages)
    assert window.messages == ["a/b?é|<i>: <script>"]
    assert "<i>" not in window.page() and "<script>" not in window.page()
    lab.chat(server, echo)
    assert not window.connected


def test_a_task_that_fails_unawaited_shows_in_the_windows(server):
    async def bridge(client, websocket, room):
        async def forward():
            raise KeyError("data")

        task = asyncio.create_task(forward())
        await echo(client, websocket, room)
        task.cancel()

    window = lab.chat(server, bridge).join("Ana", "A")
    lab.wait_until(lambda: "KeyError: 'data'" in repr(window))
    assert 'raise KeyError("data")' in repr(window)
