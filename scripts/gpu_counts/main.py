"""main.py SAMEBIT: lists what a Radeon's compiler makes of the GPU's kernels, and fails if a target is missed."""

import json
import subprocess
import sys
from dataclasses import dataclass

import driver
from assembly import LOAD, VECTOR, Code, Pipeline, parse

SAMEBIT = sys.argv[1]

# With these, no product may be fused with its sum, so any FMA that is left is one that the arithmetic forbids.
UNFUSED = [
    *("--replace", "pin(sum) + a * b", "pin(sum) + pin(a * b)"),
    *("--replace", "sum.value + a.value * b.value", "sum.value + pin(a.value * b.value)"),
]
UNPINNED = ["--replace", " | batch.zero", ""]

# Of a staged workgroup's 256 threads, 64 load the weights and another 64 the activations.
LOADING_SHARE = 64 / 256

# In attention/walk.wgsl, with heads of 128: the rounds of 64 elements, and the turns of each inner loop in a full tile.
HEAD_ROUNDS = 2
INNER_TURNS = 8

# What a thread of recurrence/delta_walk.wgsl keeps of the matrix. Each takes 7 pinned steps and a flush for a token.
DELTA_ENTRIES = 16


@dataclass(frozen=True)
class Measure:
    title: str
    value: float
    most: float = float("inf")
    least: float = 0

    def is_met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        target = f"at least {self.least:g}" if self.least else f"at most {self.most:g}"
        return f"| {self.title} | {self.value:.5g} | {target} |{'' if self.is_met() else ' MISSED'}"


def pipelines(*flags: str) -> list[Pipeline]:
    return [parse(name, dump) for name, dump in driver.compile_named([SAMEBIT, "pipelines", *flags])]


def listed(*flags: str) -> list[Pipeline]:
    found = pipelines(*flags)
    print(f"\n{' '.join(flags) or 'Every variant'}\nregisters  shared  spilled  vector  FMAs")
    for each in found:
        sizes = f"{each.registers:9} {each.shared_bytes:7} {each.spilled_bytes:8}"
        print(f"{sizes} {each.code.count(VECTOR):7} {each.code.fmas():5}  {each.name}")
    return found


def loops_of(found: list[Pipeline], part_of_name: str) -> list[Code]:
    return [loop for each in found if part_of_name in each.name for loop in each.code.working_loops()]


def worst(loops: list[Code], pattern: str, multiply_adds: int) -> float:
    """Instructions a multiply-add. Both sides of a branch count, though a thread takes only one."""
    if any(loop.multiply_adds() < multiply_adds for loop in loops):
        raise SystemExit(f"a loop has fewer than the {multiply_adds} multiply-adds that its kernel should have")
    return max(loop.count(pattern) for loop in loops) / multiply_adds


def in_a_tile(code: Code, pattern: str) -> int:
    """What a thread of attention/walk.wgsl executes for one tile, if it does all that any thread does."""
    tile = next(loop for loop in code.loops if loop.multiply_adds() > 0)
    total = tile.count_outside_loops(pattern)
    for loop in tile.loops:
        if loop.loops:
            total += HEAD_ROUNDS * (loop.count_outside_loops(pattern) + INNER_TURNS * loop.loops[0].count(pattern))
        else:
            total += INNER_TURNS * loop.count(pattern)
    return total


def kernel_measures() -> list[Measure]:
    packed = listed("--format", "q4_k", "--kernels", "dot=packed,row=32,tile=64")
    narrow = listed("--format", "q4_k", "--kernels", "dot=packed,row=8,tile=32")
    in_floats = listed("--format", "q4_k", "--kernels", "dot=float,row=8,tile=64")
    halves = listed("--format", "f16", "--kernels", "row=32")
    everything = listed()
    mixture = listed("--format", "q4_k", "--shape", "mixture", "--kernels", "dot=packed,row=32")
    experts = [each for each in mixture if "has_experts: true" in each.name]
    delta_walk = next(each for each in everything if each.name == "DeltaWalk")
    all_listed = everything + packed + in_floats + halves + mixture
    walk = next(each.code for each in packed if "Walk" in each.name)
    attention_multiply_adds = HEAD_ROUNDS * INNER_TURNS * sum(loop.fmas() for loop in walk.working_loops())

    def fmas(*flags: str) -> int:
        return sum(each.code.fmas() for each in pipelines(*flags))

    return [
        Measure("FMAs beyond the declared exact products, in every variant", fmas(*UNFUSED), most=0),
        Measure("The same without the pins, in Q4_K", fmas("--format", "q4_k", *UNFUSED, *UNPINNED), least=1),
        Measure("Spilled bytes", sum(each.spilled_bytes for each in all_listed), most=0),
        Measure(
            "Prefill Q4_K: global loads a multiply-add",
            LOADING_SHARE * worst(loops_of(packed, "Staged"), LOAD, 512),
            most=0.01,
        ),
        Measure("Prefill Q4_K: vector instructions a multiply-add", worst(loops_of(packed, "Staged"), VECTOR, 512), 1),
        Measure("The same with `dot=float`", worst(loops_of(in_floats, "Staged"), VECTOR, 512), most=2.2),
        Measure(
            "Decode Q4_K: vector instructions a weight", worst(loops_of(packed + narrow, "OneToken"), VECTOR, 64), 2
        ),
        Measure("Decode F16: the same", worst(loops_of(halves, "OneToken"), VECTOR, 32), most=4),
        Measure(
            "Experts in prefill, Q4_K: vector instructions a multiply-add",
            worst(loops_of(experts, "Staged"), VECTOR, 512),
            most=1,
        ),
        Measure(
            "Experts in decode: vector instructions a weight", worst(loops_of(experts, "OneToken"), VECTOR, 64), most=2
        ),
        Measure(
            "Delta rule: vector instructions an entry and token",
            max(loop.count(VECTOR) for loop in delta_walk.code.loops) / DELTA_ENTRIES,
            most=32,
        ),
        Measure(
            "Prefill attention: vector instructions a multiply-add",
            in_a_tile(walk, VECTOR) / attention_multiply_adds,
            most=3.5,
        ),
        Measure(
            "Decode attention: bytes in flight a thread",
            min(loop.bytes_in_flight() for loop in loops_of(packed, "Split")),
            least=64,
        ),
    ]


def work_measures() -> list[Measure]:
    """These need readbacks, which the shim cannot do, so they take the system's own adapter."""
    command = [SAMEBIT, "pipelines", "--format", "q4_k", "--kernels", "row=32", "--count-work"]
    work = json.loads(subprocess.check_output(command))
    first, later = work["prefillReadbacks"]
    print(f"\nThe first prefill on a GPU, whose speed is not known yet, waits for {first} readbacks.")
    return [
        Measure("Threads in the smallest decode matmul, with `row=32`", work["leastMatmulThreads"], least=32768),
        Measure("Dispatches a layer in decode", work["layerDispatches"], most=7),
        Measure("Dispatches for top-k with top-p", work["pickDispatches"], most=16),
        Measure("Waits for a readback in a prefill of 2,048 tokens", later, most=4),
        Measure("Suite cases that a device which executes nothing passes", work["casesPassed"], most=0),
    ]


measures = kernel_measures() + work_measures()
print("\n| Measure | Count | Target |\n|---|---|---|", *measures, sep="\n")
sys.exit(not all(measure.is_met() for measure in measures))
