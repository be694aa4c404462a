import io
import json
import os
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from packaging.utils import parse_wheel_filename
from support import ROOT, command, run

from lab import cli
from lab.authoring import build, new
from lab.classroom import edition, wheels
from lab.classroom.edition import Edition
from lab.classroom.wheels import Target
from lab.course import catalog
from lab.errors import LabError
from lab.servers import binaries


@pytest.fixture
def own_lesson(tmp_path, monkeypatch):
    """An instructor's course, whose solution is in a file of its own. Nothing is executed."""
    lesson = new.write(tmp_path / "own") / "lesson.py"
    cells = lesson.read_text().split("# %%")
    (place,) = (n for n, cell in enumerate(cells) if '"solution"' in cell)
    heading, _, code = cells[place].partition("\n")
    (tmp_path / "own" / "ours.py").write_text(code.strip() + "  # our own way\n")
    cells[place] = f"{heading}\n# include ours.py\n\n"
    lesson.write_text("# %%".join(cells))
    monkeypatch.setenv("LAB_COURSES", str(tmp_path / "own"))
    monkeypatch.setattr(build, "_execute", lambda *_: None)
    build.build(found := catalog.lesson(lesson.parent.name))
    return found


def letters(text):
    return re.sub(r"\W|_", "", text.replace("\\n", ""))


def everything_in(folder):
    files = (it for it in folder.rglob("*") if it.is_file() and it.suffix != ".png")
    return " ".join(letters(it.read_text(errors="replace")) for it in files)


def secrets():
    """The text of every solution, explanation, last hint, known answer, repair and recipe."""
    for lesson in catalog.lessons():
        yield from (it.text for it in lesson.cells if {"solution", "why"} & set(it.tags))
        yield from (it.hints[2] for it in lesson.exercises if it.hints[2:])
        for incident in map(lesson.incidents.get, lesson.incident_ids):
            yield from (incident.hints[2], incident.post_mortem.repair, incident.post_mortem.cause)
    for files in "lessons/source/*/answers.py", "lessons/source/*/*/repairs.py", "recipes/*.py":
        yield from (it.read_text() for it in ROOT.glob(files) if it.stat().st_size)


def python_in(folder, *arguments):
    """Run the edition in `folder` with a copy of `lab`, as a kit would."""
    edition.copy(ROOT / "lab", folder / "lab")
    result = run(sys.executable, *arguments, cwd=folder, env={"LAB_COURSES": ""})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_an_edition_without_solutions_holds_the_text_of_none(tmp_path, own_lesson):
    Edition().write(folder := tmp_path / "edition")
    whole, wanted = everything_in(folder), [letters(text) for text in secrets()]
    assert [text for text in wanted if text not in whole] == []
    Edition(solutions=False).write(folder)
    for part in "lab", "docs":
        edition.copy(ROOT / part, folder / part)
    shutil.rmtree(folder / "lab" / "authoring" / "template")  # which own_lesson is made from
    whole = everything_in(folder)
    assert [text for text in wanted if text in whole] == []


def test_a_stray_copy_of_a_solution_is_refused_by_name(tmp_path, own_lesson):
    shutil.copy(own_lesson.solution, own_lesson.folder / "draft.ipynb")
    with pytest.raises(LabError, match="draft.ipynb holds a solution"):
        Edition.of([own_lesson.name], solutions=False).write(tmp_path / "edition")
    assert "ourownway" not in everything_in(tmp_path / "edition")


def test_chosen_lessons_are_what_build_would_make_of_them(tmp_path):
    Edition.of(["9, 01", "14"], solutions=True).write(tmp_path)
    assert "match their sources" in python_in(tmp_path, "-m", "lab", "build", "--check")
    built = [*tmp_path.glob("lessons/*.ipynb"), *tmp_path.glob("solutions/*.ipynb")]
    assert [it.name[:2] for it in sorted(built)] == ["00", "01", "09", "14"] * 2
    for notebook in built:
        for link in re.findall(r"\]\((\w+\.ipynb)", notebook.read_text()):
            assert notebook.with_name(link).exists()


def test_checks_hints_and_the_map_work_without_solutions(tmp_path, own_lesson):
    chosen = Edition.of(["03", "14", own_lesson.number], solutions=False)
    chosen.write(folder := tmp_path / "edition")
    code = """
import json, lab
from lab.course import catalog
def announce(client, text): return client.publish("shop:news", text)
said = {"passed": lab.check(announce).draw(True), "hint": lab.hint(announce).draw(True)}
(course := lab.progress()).on_route("Essentials")
said["map"] = course.draw(True)
said["recipe"] = repr(lab.show.recipe("resilient_subscriber"))
said["lessons"] = [it.name for it in catalog.lessons()]
said["incidents"] = len(lab.incidents())
try: lab.solution(announce)
except Exception as error: said["solution"] = str(error)
print(json.dumps(said))"""
    said = json.loads(python_in(folder, "-c", code))
    assert said["lessons"] == chosen.lessons and own_lesson.name in chosen.lessons
    assert said["incidents"] == len(catalog.lesson("14").incident_ids)
    assert "announce: passed" in said["passed"] and "Compare" not in said["passed"]
    assert "Hint 1 of 2" in said["hint"] and "solution" not in said["hint"]
    assert "Continue: 03" in said["map"] and "01_why" not in said["map"]
    assert "edition of the course has no solution" in said["solution"]
    assert "edition of the course has no recipes" in said["recipe"]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--lessons=01,99", "no lesson '99'"),
        ("--lessons=,", "numbers or names"),
        ("--platform=windows", "one of linux-x86_64"),
        ("--python=3.9", "3.11 or a later"),
    ],
)
def test_a_bad_choice_writes_nothing(tmp_path, option, cause):
    with pytest.raises(LabError, match=cause):
        cli.app(["kit", str(tmp_path / "kit"), option])
    assert not (tmp_path / "kit").exists()


def test_another_systems_wheels_follow_its_markers_and_not_ours(tmp_path, monkeypatch):
    (index := tmp_path / "index").mkdir()
    requires = ["mac; sys_platform == 'darwin'", "tux; sys_platform == 'linux'"]
    requires += ["old; python_version < '3.13'", "fast; extra == 'quick'", "doc; extra == 'docs'"]
    requires += ["Left_Out"]
    pure = (
        f"{name}-py3-none-any" for name in ("app-1", "mac-1", "mac-2", "tux-1", "old-1", "doc-1")
    )
    native = ("cp313-cp313-macosx_11_0_arm64", "cp313-cp313-manylinux_2_17_x86_64")
    for stem in (*pure, *(f"fast-1-{tag}" for tag in native)):
        name, version, _ = stem.split("-", 2)
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        about += "".join(f"Requires-Dist: {it}\n" for it in requires if name == "app")
        with zipfile.ZipFile(index / f"{stem}.whl", "w") as wheel:
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", about)
            wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    (pins := tmp_path / "pins").write_text(
        "mac==1 ; platform_machine == 'arm64'\nmac==2 ; platform_machine != 'arm64'\n"
    )
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    target = Target("macos-arm64", "3.13")
    wheels.gather(target, ["app[quick]"], ["left-out"], pins, tmp_path / "wheels")
    assert sorted(it.stem for it in (tmp_path / "wheels").iterdir()) == [
        "app-1-py3-none-any",
        f"fast-1-{native[0]}",
        "mac-1-py3-none-any",
    ]


def test_another_systems_servers_are_the_builds_that_suit_it(tmp_path, monkeypatch):
    name, version = binaries.PACKAGES["valkey"]
    builds = {"osx-arm64": {"fits": ["__osx >=11"], "newer": ["__osx >=26"]}, "noarch": {}}
    for subdir, depends in builds.items():
        (folder := tmp_path / "channel" / subdir).mkdir(parents=True)
        packages = {}
        for number, build_name in enumerate(depends):
            about = {"name": name, "version": version, "build": build_name, "subdir": subdir}
            about |= {"build_number": number, "depends": depends[build_name]}
            packages[file := f"{name}-{version}-{build_name}.tar.bz2"] = about
            entry, content = tarfile.TarInfo("info/index.json"), json.dumps(about).encode()
            entry.size = len(content)
            with tarfile.open(folder / file, "w:bz2") as package:
                package.addfile(entry, io.BytesIO(content))
        (folder / "repodata.json").write_text(json.dumps({"packages": packages}))
    monkeypatch.setenv("LAB_CACHE", str(tmp_path))
    monkeypatch.setenv("LAB_CONDA_CHANNEL", (tmp_path / "channel").as_uri())
    monkeypatch.setattr(binaries, "SERVERS", ["valkey"])
    binaries.mirror(tmp_path / "kit", "osx-arm64", "__osx=14")
    index = json.loads((tmp_path / "kit" / "osx-arm64" / "repodata.json").read_bytes())
    assert list(index["packages"]) == [f"{name}-{version}-fits.tar.bz2"]


def test_a_kit_never_goes_on_top_of_other_files(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "holds other files" in command("kit", tmp_path).stderr


def test_a_kit_names_its_python_and_drops_the_environment_of_another(tmp_path):
    for name in ("start.py", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (wheels := tmp_path / "kit" / "wheels").mkdir(parents=True)
    (wheels / "hiredis-1-cp399-cp399-any.whl").touch()
    # What a first try left: a working environment, whose Python is of another version.
    (left := tmp_path / ".venv" / "bin" / "python").parent.mkdir(parents=True)
    other = "import sys; sys.version = 'another'; exec(sys.argv[2])"
    left.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{other}" "$@"\n')
    left.chmod(0o755)
    result = run(sys.executable, tmp_path / "start.py")
    assert result.returncode == 1 and "Put python3.99 before start.py" in result.stderr
    assert left.resolve() == Path(sys.executable).resolve()


def unpinned(folder):
    pins = re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / "requirements.txt").read_text())
    found = (parse_wheel_filename(it.name)[:2] for it in folder.iterdir())
    return [name for name, it in found if (name, str(it)) not in pins]


@pytest.mark.long
@pytest.mark.network
@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs root on Linux")
def test_a_kit_runs_lessons_with_no_network_and_an_empty_home(tmp_path, further_course):
    made = command("kit", tmp_path / "stick", "--lessons", f"03,07,{further_course}")
    assert made.returncode == 0, made.stderr
    kit = (tmp_path / "stick").rename(tmp_path / "cópia local")
    assert unpinned(kit / "kit" / "wheels") == []
    (home := tmp_path / "home").mkdir()
    # The mount hides the PostgreSQL that root's own set-up keeps outside its home.
    sealed = 'ip link set lo up && mount -t tmpfs none /var/cache && exec env -i "$@"'
    variables = (f"HOME={home}", "PATH=/usr/bin:/bin", "LANG=C.UTF-8")
    lessons = ("solutions/03_subscribe_and_publish.ipynb", "solutions/07_competing_consumers.ipynb")
    seal = ("unshare", "--net", "--mount", "sh", "-c", sealed, "sh", *variables)
    result = run(
        *seal, os.path.realpath(sys.executable), "start.py", "test", "-q", *lessons, cwd=kit
    )
    assert result.returncode == 0 and " passed" in result.stdout, result.stdout + result.stderr
    assert (
        run(*seal, os.path.realpath(sys.executable), "start.py", "setup", cwd=kit).returncode == 0
    )
    assert (kit / "workspace" / f"{further_course}.ipynb").exists()
    readme = (kit / "README.md").read_text()
    assert "Python {}.{}".format(*sys.version_info) in readme and "compose" not in readme.lower()
    assert all((kit / link).exists() for link in re.findall(r"\]\((.+?)\)", readme))
    again = run(*seal, os.path.realpath(sys.executable), "start.py", "site", "site", cwd=kit)
    assert again.returncode == 0, again.stderr
    for lesson in map(catalog.lesson, ("00", "03", "07", further_course)):
        for folder in "solutions-html", "site":
            assert ": passed" in (kit / folder / f"{lesson.name}.html").read_text()
