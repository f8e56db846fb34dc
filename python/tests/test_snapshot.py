import gzip
import json
import os
import pickle
import subprocess
import sys

import pytest

import tensormem as tm


def event(action, address, size, time, stream=0):
    return {"action": action, "addr": address, "size": size, "stream": stream, "time_us": time}


def block(size, state="active_allocated"):
    return {"size": size, "requested_size": size - 1, "state": state, "frames": []}


def snapshot():
    blocks = [block(0x100), block(0x100), block(0x100, "inactive")]
    blocks.append(block(0x100, "active_pending_free"))
    return {
        "segments": [
            {"device": 1, "address": 0x1000, "stream": 0, "blocks": blocks},
            {"device": 0, "address": 0x9000, "stream": 0, "blocks": [block(0x100)]},
        ],
        "device_traces": [
            [],
            [
                event("free_completed", 0x1300, 9, 0),
                event("free_requested", 0x1100, 7, 1),
                event("segment_alloc", 0x5000, 4096, 2),
                event("alloc", 0x1200, 30, 3, stream=77),
                event("free_requested", 0x1200, 30, 4, stream=77),
                event("free_completed", 0x1200, 30, 4, stream=77),
                event("alloc", 0x1100, 255, 6),
            ],
        ],
        "external_annotations": [
            {"name": "Optimizer.step#SGD.step", "stage": "START", "device": 1, "time_us": 3},
            {"name": "forward", "stage": "END", "device": 1, "time_us": 3},
            {"name": "Optimizer.step#SGD.step", "stage": "END", "device": 1, "time_us": 5},
        ],
    }


TRACE = """\
op,id,size,stream
alloc,0x1000,255,
alloc,0x1100,7,
free,0x1100,,
alloc,0x1200,30,77
free,0x1200,,
step,,,
alloc,0x1100,255,
"""
FORMS = {
    "pickle 2": lambda value: pickle.dumps(value, 2),
    "pickle 5": lambda value: pickle.dumps(value, 5),
    "gzip": lambda value: gzip.compress(pickle.dumps(value)),
    "json": lambda value: json.dumps(value).encode(),
    "json with a mark": lambda value: json.dumps(value).encode("utf-8-sig"),
    "json from PowerShell": lambda value: json.dumps(value).encode("utf-16"),
}


def convert(*arguments):
    command = [sys.executable, "-m", "tensormem.snapshot", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_older_blocks_streams_and_steps(tmp_path, form):
    (path := tmp_path / "snapshot").write_bytes(form(snapshot()))
    assert tm.snapshot.to_trace(tm.snapshot.load(path)) == TRACE


def test_a_pickles_code_never_runs(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (path := tmp_path / "snapshot").write_bytes(pickle.dumps({**snapshot(), "x": MakesAFolder()}))
    done = convert(path, "-o", tmp_path / "trace.csv")
    assert done.returncode == 2 and "would run code" in done.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_the_command_writes_a_trace_and_spares_its_input(tmp_path):
    (path := tmp_path / "snapshot").write_bytes(pickle.dumps(snapshot()))
    assert convert(path, "-o", path).returncode == 2
    assert convert(path, "-o", tmp_path / "trace.csv").returncode == 0
    assert (tmp_path / "trace.csv").read_text() == TRACE


def test_the_manuals_command_converts(tmp_path, root, monkeypatch):
    page = (root / "docs/python.md").read_text()
    command = next(line for line in page.splitlines() if line.startswith("python -m tensormem.s"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "snapshot.pickle").write_bytes(pickle.dumps(snapshot()))
    assert convert(*command.split()[3:]).returncode == 0
    assert (tmp_path / "trace.csv").read_text() == TRACE


def test_every_cut_is_a_clear_error(tmp_path):
    whole = pickle.dumps(snapshot())
    for length in range(0, len(whole), 7):
        (path := tmp_path / "snapshot").write_bytes(whole[:length])
        with pytest.raises(tm.InvalidDataError):
            tm.snapshot.load(path)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda s: s.clear(), "no device_traces"),
        (lambda s: s["device_traces"][1].clear(), "_record_memory_history"),
        (lambda s: s["device_traces"][0].append({}), r"choose a device.*\[0, 1\]"),
        (lambda s: s["device_traces"][1].append(5), "not a list of records"),
        (lambda s: s["device_traces"][1][3].update(size="=1+1"), "no valid 'size'"),
        (lambda s: s["device_traces"][1].append(event("alloc", 0x1100, 1, 9)), "allocated twice"),
        (lambda s: s.update(segments=None), "segments"),
    ],
)
def test_bad_content_is_named(damage, message):
    damage(value := snapshot())
    with pytest.raises(ValueError, match=message):
        tm.snapshot.to_trace(value)
