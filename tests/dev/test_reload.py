"""Saving a file while `runstead dev` runs."""

import os
import signal

import pexpect
import psutil
import pytest

from tests.dev.terminal import is_alive
from tests.harness import fresh, until


@pytest.fixture
def save(workshop):
    def save(name, text, then="Reloaded in"):
        """As editors do that write another file and rename it. Returns what the terminal showed."""
        draft = workshop.folder / ".draft"
        draft.write_text(text)
        draft.replace(workshop.folder / name)
        workshop.process.expect_exact(f"{name} changed; reloading")
        workshop.process.expect_exact(then)
        return workshop.process.before

    return save


@pytest.fixture
def greet(author):
    return lambda: author.finish({}, "greeter")["output"]["said"]


def test_saved_code_is_served_and_earlier_runs_are_kept(workshop, author, save, greet):
    earlier, [old] = author.finish({}, "greeter"), workshop.info["pids"]["worker"]
    old = psutil.Process(old)

    save("words.py", 'WORD = "salut"')
    assert greet().startswith("salut")
    (workshop.folder / "words.py").write_text('WORD = "ahoy!"')  # in place, and of the same size
    workshop.process.expect("Reloaded in")

    assert greet().startswith("ahoy!")
    assert author.run(earlier["run_id"]) == earlier
    until(lambda: not is_alive(old))


def test_the_env_file_the_project_file_and_skills_are_reloaded(workshop, author, save, greet):
    save(".env", "WHOM=moon")
    assert "moon" in greet()

    save("runstead.yaml", (workshop.folder / "runstead.yaml").read_text() + "  newcomer: {graph: greeter}\n")
    assert author.finish({}, "newcomer")["status"] == "succeeded"

    before = author.finish("Hello", "clerk")["manifest_fingerprint"]
    save("skills/tone/examples.md", "Say thank you.")
    assert author.finish("Hello", "clerk")["manifest_fingerprint"] != before


@pytest.mark.parametrize(
    ("name", "mistake", "shown"),
    [
        ("words.py", "WORD = (", "SyntaxError"),
        ("words.py", "import no_such_library", "words.py:1: ModuleNotFoundError"),
        ("runstead.yaml", "agents: {greeter: {graph: missing}}", "has no graph 'missing'"),
    ],
)
def test_a_mistake_is_shown_while_the_last_good_code_serves(workshop, save, greet, name, mistake, shown):
    good, said, workers = (workshop.folder / name).read_text(), greet(), workshop.info["pids"]["worker"]

    assert shown in save(name, mistake, then="Not reloaded")
    assert (greet(), workshop.info["pids"]["worker"]) == (said, workers)
    (workshop.folder / name).write_text(good)
    workshop.process.expect_exact("Reloaded in")


def test_writing_the_missing_module_cures_an_import_error(save, greet):
    save("words.py", "from vocabulary import WORD", then="Not reloaded")
    save("vocabulary.py", 'WORD = "moin"')

    assert greet().startswith("moin")


def test_only_what_was_imported_counts_even_if_a_node_imported_it(workshop, save, greet):
    workers = workshop.info["pids"]["worker"]
    greet()  # it writes a module and other files into the project
    greet()

    assert workshop.process.expect(["changed; reloading", pexpect.TIMEOUT], 1.5) == 1
    assert workshop.info["pids"]["worker"] == workers
    save("marks.py", 'MARK = "?"')
    assert greet().endswith("?")


def test_a_module_that_rewrites_itself_does_not_reload_for_ever(workshop, save, greet):
    good = (workshop.folder / "words.py").read_text()

    save("words.py", f"{good}\nwith open(__file__, 'a') as me: print(file=me)", then="Not reloading again")

    assert greet()
    save("words.py", good)


def test_a_run_in_flight_finishes_its_step_and_goes_on_with_the_new_code(workshop, author, save, greet):
    old_word, new_word = greet().split()[0], fresh("word")
    run_id = author.start({}, "slow")
    until((workshop.folder / "holding").exists)

    save("words.py", f"WORD = {new_word!r}")
    assert greet().startswith(new_word)
    (workshop.folder / "released").touch()

    assert author.reach(run_id, "succeeded")["output"] == {"first": old_word, "then": new_word}
    assert [attempt["outcome"] for attempt in author.trace(run_id)["attempts"]] == ["released", "succeeded"]
    assert (workshop.folder / "holding").read_text() == "x"


def test_a_reloaded_worker_that_is_killed_comes_back(workshop, greet):
    [worker] = workshop.info["pids"]["worker"]

    os.kill(worker, signal.SIGKILL)

    workshop.process.expect("worker was killed by signal 9")
    assert greet()
    assert workshop.info["pids"]["worker"] not in ([], [worker])
