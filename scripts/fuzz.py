"""Feeds the command mutated heads, counts, demonstrations and checkpoints, and keeps those that panic or run away.

pip install msgpack numpy
cargo build --release
python scripts/fuzz.py [--seconds 180] [--seed 0] [heads] [counts] [demos] [checkpoints]

Checksums are made right after a mutation, so that it reaches the code behind them. Findings go to `runs/fuzz`.
"""

import argparse
import collections
import io
import json
import random
import re
import resource
import shutil
import struct
import subprocess
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 10
MEMORY_BYTES = 4 << 30
TINY = "--width 4 --eval-episodes 1 --threads 1"
GRID = f"--env BabyAI-GoToLocalS5N2-v0 --envs 2 --steps 4 --minibatches 1 {TINY}"
RDPG = f"--algo rdpg --env Pendulum-v1 --envs 2 --steps 4 --batch 2 --minibatches 1 {TINY}"
NUMBERS = [0, 1, -1, 2, 7, 255, 256, 65_536, 2**31, 2**32 - 1, 2**53, 2**63 - 1, 2**64 - 1, 0.5, 1e38, np.inf, np.nan]
PIECES = [*map(str, NUMBERS), *":@=,./_-+ekMG é\t", "..", "auto", "next", "detached", "multiclass", "continuous", "İ"]
HEADS = ["see_obj:binary@next=1..0/0.5", "steps_to_go:continuous@shuffled=auto:0.3,target_cell:multiclass50@detached"]
GRID_COUNTS = ["seed", "eval-every", "log-every", "checkpoint-every", "episode-cap", "episode-cap-growth", "eval-cap"]
RDPG_COUNTS = ["burn-in", "warmup", "replay-frames", "max-staleness"]

# Fills a folder, and gives the arguments of a command that is to be run there.
Case = Callable[[random.Random, Path], list[str]]


def mutate_text(text: str, draw: random.Random) -> str:
    for _ in range(draw.randint(1, 3)):
        start = draw.randint(0, len(text))
        text = text[:start] + draw.choice(["", *PIECES]) + text[start + draw.choice([0, 0, 1, 3]) :]
    return text


def mutate_bytes(data: bytes, draw: random.Random) -> bytes:
    start = draw.randrange(min(len(data), draw.choice([128, len(data)])) or 1)
    piece = draw.choice([draw.randbytes(1), b"\xff" * 4, str(draw.choice(NUMBERS)).encode()])
    return data[:start] + piece + data[start + draw.choice([0, len(piece), len(piece), len(data)]) :]


def mutate_tree(node: Any, draw: random.Random) -> Any:
    """Changes one value, or one container's length, somewhere in decoded MessagePack or JSON."""
    if isinstance(node, dict) and node:
        key = draw.choice(list(node))
        if draw.random() < 0.05:
            return {other: value for other, value in node.items() if other != key}
        return node | {key: mutate_tree(node[key], draw)}
    if isinstance(node, list) and node:
        index = draw.randrange(len(node))
        if draw.random() < 0.3:
            return draw.choice([node[:index], node + node[index:]])
        return [*node[:index], mutate_tree(node[index], draw), *node[index + 1 :]]
    if isinstance(node, bytes):
        return mutate_bytes(node, draw)
    if isinstance(node, str):
        return mutate_text(node, draw)
    return [draw.choice(NUMBERS)] if node == [] else draw.choice(NUMBERS)


def heads(*_: object) -> Case:
    return lambda draw, _: [*f"train {GRID} --frames 16".split(), f"--aux={mutate_text(draw.choice(HEADS), draw)}"]


def counts(*_: object) -> Case:
    def case(draw: random.Random, _: Path) -> list[str]:
        key = draw.choice(GRID_COUNTS + RDPG_COUNTS)
        flags = GRID if key in GRID_COUNTS else RDPG + " --warmup 0" * (key != "warmup")
        count = draw.choice([mutate_text(draw.choice(["1_000", "1.5M", "2e3"]), draw), draw.choice(NUMBERS)])
        return [*f"train {flags} --frames 32".split(), f"--{key}={count}"]

    return case


def demos(command: str, work: Path) -> Case:
    record = "demos --env BabyAI-GoToLocalS5N2-v0 --episodes 6 --labels see_obj,explored,bot_action --out d.npz"
    subprocess.run([command, *record.split()], cwd=work, check=True, capture_output=True)
    arrays = dict(np.load(work / "d.npz"))

    def case(draw: random.Random, folder: Path) -> list[str]:
        name = draw.choice(list(arrays))
        way = draw.choice(["values", "values", "entry", "archive"])
        changed = dict(arrays)
        if way == "values" and name == "auxrl":
            changed[name] = np.array(json.dumps(mutate_tree(json.loads(arrays[name].item()), draw)))
        elif way == "values":
            values = mutate_tree(arrays[name].ravel().tolist(), draw)
            changed[name] = np.resize(np.float64(values), draw.choice([arrays[name].shape] * 3 + [len(values)]))
        with zipfile.ZipFile(folder / "d.npz", "w") as archive:
            for own, array in changed.items():
                entry = io.BytesIO()
                np.save(entry, array)
                data = entry.getvalue()
                archive.writestr(f"{own}.npy", mutate_bytes(data, draw) if way == "entry" and own == name else data)
        if way == "archive":
            (folder / "d.npz").write_bytes(mutate_bytes((folder / "d.npz").read_bytes()[::-1], draw)[::-1])
        return f"imitate --demos d.npz --aux see_obj@next,explored,bot_action --epochs 1 {TINY}".split()

    return case


def checkpoints(command: str, work: Path) -> Case:
    """Each trainer's last checkpoint, in a run whose budget has been doubled so that it has frames left."""
    demos(command, work)
    trainers = {
        "ppo": f"train {GRID} --frames 16 --aux explored:continuous=auto --normalize-rewards true --repeat-penalty 1",
        "rdpg": f"train {RDPG} --frames 16 --aux velocity --warmup 0",
        "learners": f"train {GRID} --frames 16 --learners 2",
        "imitation": f"imitate --demos {work}/d.npz --epochs 1 --batch 2 {TINY}",
    }
    states = {}
    for name, flags in trainers.items():
        subprocess.run([command, *flags.split(), "--out", name], cwd=work, check=True, capture_output=True)
        state = msgpack.unpackb((work / name / "checkpoint.bin").read_bytes()[16:])
        keys = "frames|epochs" if name == "imitation" else "frames"
        config = re.sub(rf"(?m)^({keys}) = (\d+)", lambda line: f"{line[1]} = {2 * int(line[2])}", state["config"])
        states[name] = state | {"config": config}

    def case(draw: random.Random, folder: Path) -> list[str]:
        state = states[draw.choice(list(states))]
        part = draw.choice(["totals", "state", "state", "state", "state", None])
        if part:
            body = msgpack.packb(state | {part: mutate_tree(state[part], draw)})
        else:
            body = mutate_bytes(msgpack.packb(state), draw)
        (folder / "config.toml").write_text(state["config"])
        (folder / "checkpoint.bin").write_bytes(b"auxrl-ck" + struct.pack("<II", 1, zlib.crc32(body)) + body)
        return ["train", "--resume", ".", "--threads", "1"]

    return case


def fault(arguments: list[str], folder: Path) -> str | None:
    """What went wrong, unless the command succeeded or refused its input."""

    def limit_memory() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    try:
        done = subprocess.run(
            arguments, cwd=folder, capture_output=True, timeout=TIMEOUT_SECONDS, preexec_fn=limit_memory
        )
    except subprocess.TimeoutExpired:
        return "ran away"
    if panic := re.search(r"panicked at (\S+)", done.stderr.decode(errors="replace")):
        return f"panicked at {panic[1]}"
    return None if done.returncode in (0, 1, 2) else f"ended with {done.returncode}"


def fuzz(command: str, case: Case, draw: random.Random, seconds: float, kept: Path) -> Iterator[str | None]:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with tempfile.TemporaryDirectory() as folder:
            arguments = case(draw, Path(folder))
            inputs = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
            found = fault([command, *arguments], Path(folder))
        if found:
            place = kept / re.sub(r"\W+", "-", found)[-60:]
            place.mkdir(parents=True, exist_ok=True)
            for name, contents in (inputs | {"arguments.json": json.dumps(arguments).encode()}).items():
                (place / name).write_bytes(contents)
        yield found


def main() -> None:
    targets = {target.__name__: target for target in [heads, counts, demos, checkpoints]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(targets))
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--command", default=str(ROOT / "target/release/auxrl"))
    options = parser.parse_args()
    has_faults = False
    for name in options.targets:
        kept = ROOT / "runs/fuzz" / name
        shutil.rmtree(kept, ignore_errors=True)
        with tempfile.TemporaryDirectory() as work:
            case = targets[name](options.command, Path(work))  # type: ignore[operator]
            found = collections.Counter(fuzz(options.command, case, random.Random(options.seed), options.seconds, kept))
        print(f"{name}: {found.total()} inputs, of which {found.pop(None, 0)} did no harm", flush=True)
        for what, count in found.most_common():
            print(f"  {count} {what}", flush=True)
        has_faults |= bool(found)
    raise SystemExit(has_faults)


if __name__ == "__main__":
    main()
