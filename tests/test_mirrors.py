"""Set-up on a company's network: its mirrors, and its own certificates."""

import functools
import http.server
import os
import shutil
import ssl
import sys
import threading
import zipfile
from types import SimpleNamespace

import pytest
from support import ROOT, command, run

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An index over TLS, with a certificate that nobody trusts. It has one package, `tea`."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "SSL_CERT")) or name.endswith("_CA_BUNDLE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    (wheels := tmp_path / "served" / "simple" / "tea").mkdir(parents=True)
    with zipfile.ZipFile(wheels / "tea-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tea.py", "")
        wheel.writestr("tea-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tea\nVersion: 1\n")
        wheel.writestr("tea-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tea-1.dist-info/RECORD", "")
    pem, key = tmp_path / "company.pem", tmp_path / "key.pem"
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=mirror "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    )
    assert run(*request.split(), "-out", pem, "-keyout", key).returncode == 0
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem, key)
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        url = f"https://127.0.0.1:{server.server_port}"
        yield SimpleNamespace(url=url, pem=pem, wheels=wheels, asked=asked)
        server.shutdown()


def filled_in(variables, mirror):
    return {name: value.format(**vars(mirror)) for name, value in variables.items()}


def install(package, folder, env):
    """Install one package into `folder`, as start.py installs the course's."""
    code = "import start, sys; start.uv_install('Installing', '--target', *sys.argv[1:])"
    return run(sys.executable, "-c", code, folder, package, cwd=ROOT, env=env)


@pytest.mark.parametrize(
    "variables",
    [
        {"PIP_INDEX_URL": "{url}/simple", "PIP_CERT": "{pem}"},
        {"PIP_INDEX_URL": "{url}/simple", "SSL_CERT_FILE": "{pem}"},
        {"PIP_INDEX_URL": "{url}/simple", "PIP_TRUSTED_HOST": "127.0.0.1", "PIP_QUIET": "1"},
        {"PIP_INDEX_URL": "{url}/no", "PIP_EXTRA_INDEX_URL": "{url}/simple", "PIP_CERT": "{pem}"},
        {"PIP_INDEX_URL": "{url}/no", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "{wheels}"},
    ],
    ids="+".join,
)
def test_packages_come_from_where_pip_would_take_them(mirror, tmp_path, variables):
    result = install("tea", tmp_path / "got", filled_in(variables, mirror))
    assert (tmp_path / "got" / "tea.py").exists(), result.stderr


def test_pip_conf_is_read_and_a_variable_overrides_it(mirror, tmp_path):
    (conf := tmp_path / "pip.conf").write_text(
        f"[install]\nindex-url = {mirror.url}/simple\n"
        f"[global]\nindex-url = {mirror.url}/no\ncert = {mirror.pem}\nextra-index-url =\n"
    )
    variables = {"PIP_CONFIG_FILE": str(conf)}
    result = install("tea", tmp_path / "got", variables)
    assert (tmp_path / "got" / "tea.py").exists(), result.stderr
    result = install("tea", tmp_path / "not", variables | {"PIP_INDEX_URL": f"{mirror.url}/other"})
    assert "/other/tea/" in mirror.asked and "names a mirror" in result.stderr


def test_an_untrusted_index_is_named_as_that(mirror, tmp_path):
    result = install("tea", tmp_path / "got", {"PIP_INDEX_URL": f"{mirror.url}/simple"})
    assert "certificate is not trusted" in result.stderr


@pytest.mark.long
def test_the_installer_itself_is_fetched_with_the_same_trust(mirror, tmp_path):
    for name in ("start.py", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    variables = {"PIP_INDEX_URL": f"{mirror.url}/simple"}
    result = run(sys.executable, tmp_path / "start.py", env=variables)
    assert "certificate is not trusted" in result.stderr and not mirror.asked
    variables["SSL_CERT_FILE"] = str(mirror.pem)
    result = run(sys.executable, tmp_path / "start.py", env=variables)
    assert "/simple/uv/" in mirror.asked and "names a mirror" in result.stderr


def test_servers_are_asked_of_the_conda_mirror(mirror, tmp_path):
    variables = {"LAB_CONDA_CHANNEL": f"{mirror.url}/forge", "LAB_CACHE": str(tmp_path / "cache")}
    assert "certificate is not trusted" in command("setup", env=variables).stderr
    result = command("setup", env=variables | {"SSL_CERT_FILE": str(mirror.pem)})
    assert any(path.startswith("/forge/noarch/") for path in mirror.asked)
    assert "Check that LAB_CONDA_CHANNEL" in result.stderr
