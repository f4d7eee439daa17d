"""A pipeline's RDNA assembly: its instructions and its loops."""

import re
from dataclasses import dataclass

VECTOR = r"v_"
PACKED_DOT = r"v_dot4"
FMA = r"v_(fma|mad|mac)\w*_f32|v_fma_mix"
LOAD = r"(buffer|global)_load"
WAIT_FOR_LOADS = r"s_waitcnt.*vmcnt"

# The compiler widens an f16 within a plain product or sum by a mixed FMA that adds -0 or multiplies by 1.
NO_FUSION = r"v_fma_mix\w* v\d+, (1\.0, |\S+, \S+, neg\(0\))"


@dataclass(frozen=True)
class Code:
    """A run of instructions, and the loops that are directly in it."""

    instructions: list[str]
    loops: list["Code"]

    def count(self, pattern: str) -> int:
        """Each loop's body counts once."""
        return sum(re.match(pattern, instruction) is not None for instruction in self.instructions)

    def count_outside_loops(self, pattern: str) -> int:
        return self.count(pattern) - sum(loop.count(pattern) for loop in self.loops)

    def fmas(self) -> int:
        return self.count(FMA) - self.count(NO_FUSION)

    def multiply_adds(self) -> int:
        return 4 * self.count(PACKED_DOT) + self.fmas()

    def working_loops(self) -> list["Code"]:
        """The innermost loops that have multiply-adds."""
        working = [loop for loop in self.loops if loop.multiply_adds() > 0]
        return [inner for loop in working for inner in loop.working_loops() or [loop]]

    def bytes_in_flight(self) -> int:
        """What a thread asks for before it first waits for memory."""
        total = 0
        for instruction in self.instructions:
            if total > 0 and re.match(WAIT_FOR_LOADS, instruction):
                break
            if load := re.match(LOAD + r"_dword(?:x(\d))?", instruction):
                total += 4 * int(load[2] or 1)
        return total


@dataclass(frozen=True)
class Pipeline:
    name: str
    code: Code
    registers: int
    shared_bytes: int
    spilled_bytes: int


def parse(name: str, dump: str) -> Pipeline:
    instructions: list[str] = []
    labels: dict[str, int] = {}
    loop_ends: dict[int, int] = {}
    for line in dump[dump.rindex("\nBB0:") :].splitlines():
        if label := re.match(r"(BB\d+):", line):
            labels[label[1]] = len(instructions)
        elif line.startswith("\t"):
            instructions.append(line.partition(";")[0].strip())
            # A branch to a label that has been seen goes backwards.
            target = instructions[-1].split()[-1]
            if target in labels:
                loop_ends[labels[target]] = len(instructions)

    def nest(start: int, end: int) -> Code:
        loops = []
        done = start
        for first, last in sorted(loop_ends.items()):
            if done <= first and last <= end and (first, last) != (start, end):
                loops.append(nest(first, last))
                done = last
        return Code(instructions[start:end], loops)

    def statistic(title: str) -> int:
        return int(re.findall(rf"\n{title}: (\d+)", dump)[-1])

    return Pipeline(
        name, nest(0, len(instructions)), statistic("VGPRs"), statistic("LDS size"), statistic("Scratch size")
    )
