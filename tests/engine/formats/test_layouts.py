"""What is stored does not depend on Python's names or on wording, and what a later release stored is refused."""

import ast
import io
import math
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import exams
import msgpack
import numpy as np
import pytest
import records

from tempocat import Item, Operations, SessionManager, StoreError, replay
from tempocat.bank.notes import Cause, Note, cause_of
from tempocat.engine.cat import state, validity
from tempocat.engine.config.schema import read_exam
from tempocat.engine.formats.checkpoints import pack_checkpoint, parse_checkpoint
from tempocat.engine.formats.digests import files_digest
from tempocat.engine.formats.events import pack_events, parse_changes, parse_history
from tempocat.engine.formats.records import FORMAT, Layout
from tempocat.engine.formats.rows import RowLayout
from tempocat.engine.formats.snapshots import pack_snapshot, parse_snapshot
from tempocat.engine.formats.versions import pack_version, parse_version
from tempocat.engine.operations import Log
from tempocat.engine.session.events import AnswerRecorded, ItemServed, SessionReopened
from tempocat.engine.versions.history import Version
from tempocat.engine.versions.snapshot import BLANK

ROOT = Path(__file__).parents[3]
STARTED = (0, 1, "ann", 1, 0, 5.0, 0.0, 1.0, 1.0, False, (), None)
SERVED = (1, 7, 0, 0, 0.0, 1.0)


def packed(*rows):
    return b"".join(map(msgpack.packb, rows))


def test_only_formats_packs_or_parses_and_no_logic_reads_a_sentence():
    breaches = []
    for folder in ("app", "bank", "engine", "simulations"):
        for path in (ROOT / folder).rglob("*.py"):
            if path.parent != ROOT / "engine" / "formats":
                nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
                breaches += [f"{path}:{node.lineno}" for node in nodes if is_breach(node, folder)]
    assert not breaches


def is_breach(node, folder):
    def is_wording(value):
        return isinstance(value, ast.Attribute) and value.attr in ("note", "reason")

    if isinstance(node, ast.Import | ast.ImportFrom):
        modules = {getattr(node, "module", None), *(alias.name for alias in node.names)}
        return "msgpack" in modules or (folder == "engine" and bool(modules & {"zlib", "base64", "pickle"}))
    if isinstance(node, ast.Compare):  # a note may be compared with another field, and never with a constant
        return is_wording(node.left) and isinstance(node.comparators[0], ast.Constant | ast.Name)
    return isinstance(node, ast.Attribute) and node.attr in ("startswith", "endswith") and is_wording(node.value)


def test_events_keep_their_codes_and_order():
    events = ItemServed(7, -1, 3, 0.5, 0.25), AnswerRecorded(9.0, 1, 2.5, choice="B"), SessionReopened(11.0)
    served, answered, reopened = msgpack.Unpacker(io.BytesIO(pack_events(events)))
    assert served[:8] == [1, 7, -1, 3, 0.5, 0.25, None, False]
    assert answered[:7] == [2, 9.0, 1, 2.5, 0, False, "B"]
    assert reopened == [6, 11.0]
    assert (state.MAX_ITEMS, state.EXPIRED, state.ENDED, state.UNANSWERED) == (1, 6, 7, -2)
    assert validity.VALIDITIES[0] == "valid"


def test_an_event_from_before_a_field_was_added_gets_its_default():
    history = parse_history("s", packed(STARTED, SERVED))
    assert (history.opening.person, history.opening.server_timed, history.pending.fallback) == ("ann", False, False)


def test_a_type_cannot_change_without_its_layout():
    with pytest.raises(TypeError, match="append new fields to both"):
        Layout(SessionReopened, "a reopening", ("when",))
    with pytest.raises(TypeError, match="'b'"):
        RowLayout(np.dtype([("a", "f8"), ("b", "f8")]), "a")


def test_rows_survive_renamed_reordered_added_and_longer_fields():
    old = np.array([(1.5, (2, 3))], [("lean", "f8"), ("point", "f8", (2,))])
    dtype = np.dtype([("new", "i1"), ("point", "f8", (3,)), ("imbalance", "f4")], align=True)
    layout = RowLayout(dtype, "lean point new", renamed={"lean": "imbalance"})
    [row] = layout.parse(old)
    assert (row["new"], row["point"].tolist(), row["imbalance"]) == (0, [2, 3, 0], 1.5)
    assert layout.pack(layout.parse(old))["lean"] == 1.5
    with pytest.raises(StoreError, match="'new'"):
        RowLayout(old.dtype, "lean point").parse(np.zeros(1, [("new", "i1")]))


def version_with(**fields):
    first = Version("First.", records.ITEMS, config=records.EXAM.config)
    return msgpack.packb(msgpack.unpackb(pack_version(first)) | fields)


LATER = {
    "session": lambda: parse_history("s", packed((0, FORMAT + 1, "something else"))),
    "event": lambda: parse_history("s", packed(STARTED, (99, 1))),
    "event's field": lambda: parse_history("s", packed(STARTED, (*SERVED, *[0] * 20))),
    "change's field": lambda: parse_changes([packed([0] * 20)]),
    "snapshot": lambda: parse_snapshot(packed((FORMAT + 1, 0))),
    "snapshot's field": lambda: parse_snapshot(packed([*msgpack.unpackb(pack_snapshot(BLANK)), 0])),
    "checkpoint": lambda: parse_checkpoint(packed((FORMAT + 1, 0))),
    "version": lambda: parse_version(packed({"format": FORMAT + 1})),
    "version's field": lambda: parse_version(version_with(later=1)),
    "item's field": lambda: parse_version(version_with(items=[{"id": "q", "later": 1}])),
    "item's model": lambda: parse_version(version_with(items=[{"id": "q", "model": "later"}])),
    "config's key": lambda: parse_version(version_with(config={"name": "exam", "later": 1})),
}


@pytest.mark.parametrize("what", LATER)
def test_what_a_later_release_wrote_is_refused(what):
    with pytest.raises(StoreError, match=r"newer tempocat.*upgrade"):
        LATER[what]()


def assert_same(restored, original, where):
    """Every public attribute, all the way down."""
    if isinstance(original, np.ndarray) and original.dtype.names:
        assert restored.dtype == original.dtype, where
        for name in original.dtype.names:
            assert_same(restored[name], original[name], f"{where}[{name}]")
    elif isinstance(original, np.ndarray):  # arrays by item may have more or fewer spare rows
        common = min(len(restored), len(original))
        np.testing.assert_array_equal(restored[:common], original[:common], where)
        assert not restored[common:].any() and not original[common:].any(), where
    elif hasattr(original, "__dict__"):
        for name, value in vars(original).items():
            if not name.startswith("_") and name not in ("parts", "due", "raised"):
                assert_same(getattr(restored, name), value, f"{where}.{name}")
    else:
        assert restored == original, where


def test_a_checkpoint_holds_all_of_the_statistics_and_refuses_more():
    with records.opened() as exam:
        records.fill(exam)
        with exam.statistics() as statistics:
            checkpoint = parse_checkpoint(pack_checkpoint(3, BLANK, statistics))
            restored = checkpoint.statistics(exam.version_history)
            assert restored.finished == 20
            assert_same(restored, statistics, "statistics")
        parts = msgpack.unpackb(zlib.decompress(checkpoint.state))
        for later in (parts | {"later": {}}, parts | {"exposures": parts["exposures"] | {"later": 1}}):
            with pytest.raises(StoreError, match=r"'later'.*upgrade"):
                checkpoint._replace(state=zlib.compress(packed(later))).statistics(exam.version_history)


def test_a_cause_is_stored_and_goes_with_its_note():
    for cause in Cause:
        item = Item("q", note=Note.of(cause, "any wording"))
        [stored] = parse_version(pack_version(Version("", [item]))).items
        assert (stored.note, cause_of(stored.note)) == ("any wording", cause)
        assert cause_of(replace(stored, note="any wording").note) is None


def test_the_sentences_of_format_1_become_fields():
    notes = ["removed from the bank file", "Withdrawn on an alarm. It got easier.", "retired"]
    old = {"format": 1, "at": 0.0, "withdrawn": (), "config": None, "filing": None, "corrections": ()}
    old |= {"reason": "Alarms were dismissed.", "items": [{"id": "q", "note": note} for note in notes]}
    version = parse_version(packed(old))
    assert [cause_of(item.note) for item in version.items] == [Cause.REMOVED_FROM_FILE, Cause.WITHDRAWN_ON_ALARM, None]
    assert version.dismisses_alarms and not version.time_borne_out
    assert parse_version(packed(old | {"reason": "First calibration, on 9 sessions."})).time_borne_out
    version = parse_version(packed(old | {"format": 2}))
    assert not version.dismisses_alarms and not any(cause_of(item.note) for item in version.items)


def test_an_operators_reason_is_never_taken_for_the_engines(tmp_path):
    items, store = exams.bank(12), tmp_path / "store"
    with exams.opened(items, store, stop={"max_items": 3}) as exam:
        exam.retire("i0", reason="removed from the bank file")
    exams.opened(items[1:], store, stop={"max_items": 3}).close()
    with exams.opened([replace(items[0], difficulty=2.0), *items[1:]], store, stop={"max_items": 3}) as exam:
        assert exam.items("i0")[0].status == "retired"
        assert Operations(exam).log.version_history.pool["i0"].difficulty == 2.0


def test_unchanged_files_have_the_digest_that_format_1_stored(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "old")
    with Log.open(folder / "cold.toml") as log:
        stored = log.version_history.versions[0].file_diff.digest
    assert files_digest(read_exam(folder / "cold.toml")) == stored
    with SessionManager.open(folder / "cold.toml", background=False) as exam:
        assert sum(version.file_diff is not None for version in exam.version_history.versions) == 1


def test_files_that_an_earlier_format_stored_on_python_3_12_are_known(tmp_path, monkeypatch):
    """Its `sum` of these steps is 0.6, and that of 3.11 is 0.6000000000000001."""

    def files(slope):
        items = [Item("graded", 1.0, steps=(0.1, 0.2, 0.3)), Item("q", slope, 0.0), *exams.bank(3, limit=None)]
        return exams.exam(items, stop={"max_items": 2})

    store, export = tmp_path / "exam.sqlite", tmp_path / "responses.csv"
    with monkeypatch.context() as earlier:
        earlier.setattr("tempocat.bank.items.reduce", lambda _, steps, start: math.fsum(steps))
        for slope in (1.0, 1.5):
            with SessionManager.open(files(slope), store, background=False) as exam:
                step = exam.start(str(slope))
                while step.item:
                    step = exam.respond(step.session, step.item.id, 1)
                exam.tend()
                Operations(exam).export_responses(export)
    for slope in (1.5, 1.0):  # the files in force, and then stale ones
        with SessionManager.open(files(slope), store, background=False) as exam:
            assert (len(exam.version_history.versions), exam.items("q")[0].discrimination) == (2, 1.5)
    assert len(replay(files(1.0), export).scores) == 2


def test_format_1_stored_no_number_of_categories():
    row = {"id": "q", "discrimination": 1.0, "steps": (0.0, 1.0), "model": "gpcm"}
    assert parse_version(version_with(format=1, items=[row], filing=None)).items[0].categories == 3
