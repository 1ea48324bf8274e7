"""The emulated board passes sound firmware, and each of its guards catches the fault it is for.

The firmware here is one NPU call, written out so that macros can break it.
"""

import functools
import json

import board
import numpy as np
import pytest
import tflite_layers as ops
from tflite_builder import Builder, reference, unpack

import cli

HEADER = """
#define MODEL_TARGET "{target}"
#define MODEL_ARENA_BYTES {arena}
#define MODEL_FAST_MEMORY_BYTES {fast}
#define MODEL_STACK_BYTES 128
#define MODEL_HAS_SELF_TEST 1
#define INPUT {input}
#define OUTPUT {output}
int model_run(void* arena);
int model_self_test(void* arena);
"""

SOURCE = """
#include <ethosu_driver.h>
#include "model.h"
extern const uint8_t payload[], constants[];
extern const int payload_bytes, input_bytes, output_bytes;
int model_run(void* start) {
  uint8_t* arena = start;
  uint64_t bases[] = {(uintptr_t)constants, (uintptr_t)arena, (uintptr_t)arena};
  size_t sizes[] = {0, 0, MODEL_FAST_MEMORY_BYTES};
  CLEAN_INPUT(arena + INPUT, input_bytes);
  BEFORE;
  struct ethosu_driver* driver = ethosu_reserve_driver();
  const int result = ethosu_invoke_v3(driver, payload, payload_bytes, bases, sizes, 3, NULL);
  ethosu_release_driver(driver);
  INVALIDATE_OUTPUT(arena + OUTPUT, output_bytes);
  return result;
}
"""

SELF_TEST = """
#include <string.h>
#include "model.h"
#define ARRAY __attribute__((aligned(16))) const uint8_t
ARRAY payload[] = {%s}, constants[] = {%s}, input[] = {%s}, output[] = {%s};
const int payload_bytes = sizeof payload, input_bytes = sizeof input, output_bytes = sizeof output;
int model_self_test(void* arena) {
  for (int step = 0; step < 2; ++step) {
    memcpy((uint8_t*)arena + INPUT, input, sizeof input);
    if (model_run(arena)) return 1;
    if (memcmp((uint8_t*)arena + OUTPUT, output, sizeof output)) return 2;
  }
  return 0;
}
"""

COUNTING_MAIN = r"""
#include <stdio.h>
#include <pmu_ethosu.h>
#include "model.h"
void ethosu_inference_begin(struct ethosu_driver* driver, void* user) {
  (void)user;
  ETHOSU_PMU_Set_EVTYPER(driver, 1, ETHOSU_PMU_NPU_ACTIVE);
  ETHOSU_PMU_CNTR_Enable(driver, ETHOSU_PMU_CNT2_Msk | ETHOSU_PMU_CCNT_Msk);
  ETHOSU_PMU_Enable(driver);
}
void ethosu_inference_end(struct ethosu_driver* driver, void* user) {
  (void)user;
  printf("%d %d\n", (int)ETHOSU_PMU_Get_CCNTR(driver), (int)ETHOSU_PMU_Get_EVCNTR(driver, 1));
  ETHOSU_PMU_Disable(driver);
}
int main(void) { return model_self_test(board_open(MODEL_ARENA_BYTES, MODEL_FAST_MEMORY_BYTES)); }
"""


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    @functools.cache
    def write(target):
        home = tmp_path_factory.mktemp(target)
        b = Builder("int8", 1)
        case = b.finish(ops.conv(b, ops.conv(b, shape=(1, 8, 8, 4)), (1, 0, 0, 12), 16))
        (home / "source.tflite").write_bytes(case.model)
        cli.compile_model(home / "source.tflite", target, home / "compiled")
        model = unpack((home / "compiled/model.tflite").read_bytes())
        [call], tensors = model.subgraphs[0].operators, model.subgraphs[0].tensors
        [plan] = [m for m in model.metadata if m.name == b"OfflineMemoryAllocation"]
        offsets = np.frombuffer(model.buffers[plan.buffer].data, np.int32)[3:]
        sizes = {
            "arena": tensors[call.inputs[2]].shape[0],
            "fast": tensors[call.inputs[3]].shape[0],
        }
        places = {"input": offsets[call.inputs[-1]], "output": offsets[call.outputs[0]]}
        arrays = [model.buffers[tensors[index].buffer].data for index in call.inputs[:2]]
        arrays += [*case.inputs.values(), *reference(case.model, case.inputs).values()]
        (home / "model.h").write_text(HEADER.format(target=target, **sizes, **places))
        (home / "model.c").write_text(SOURCE)
        texts = tuple(",".join(map(str, array.tobytes())) for array in arrays)
        (home / "model_self_test.c").write_text(SELF_TEST % texts)
        return home

    return write


def run(folder, before="", clean="TG_CLEAN_DCACHE", invalidate="TG_INVALIDATE_DCACHE", **options):
    flags = [f"-DBEFORE={before}", f"-DCLEAN_INPUT={clean}", f"-DINVALIDATE_OUTPUT={invalidate}"]
    return board.run(folder, flags=[*flags, "-Wno-unused-value"], **options)


@pytest.mark.parametrize("target", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def test_sound_firmware_passes(firmware, target):
    done = run(firmware(target))
    assert "The self-test passed" in done.output
    assert len(done.instructions) == 2
    assert all(0 < used <= 128 for used in done.stack_bytes)


def test_instructions_are_counted_exactly_and_without_the_drivers(firmware):
    def count(idling):
        nops = f'__asm volatile(".rept {idling}; nop; .endr")'
        return run(firmware("ethos-u55-128"), nops).instructions[0]

    few = count(1)
    assert few < 200
    assert abs(count(1001) - few - 1000) <= 1


@pytest.mark.parametrize(
    ("target", "is_native"), [("ethos-u55-128", True), ("ethos-u85-256", False)]
)
def test_the_pmu_counts_the_profiles_cycles(firmware, tmp_path, target, is_native):
    folder, main = firmware(target), tmp_path / "main.c"
    main.write_text(COUNTING_MAIN)
    counts = run(folder, main=main, is_native=is_native).output.split()
    profile = json.loads(cli.call("profile", folder / "compiled/model.tgx", "--json"))
    assert [int(count) for count in counts] == pytest.approx([profile["npu_cycles"]] * 4, abs=2)


OUTSIDE = "is outside the arena"
FAULTS = {
    "no clean": ({"clean": ""}, "self-test failed, with 2|in a dirty line"),
    "no invalidate": ({"invalidate": ""}, "self-test failed, with 2"),
    "dirty line": ({"before": "arena[OUTPUT + 700] ^= 1"}, "in a dirty line"),
    "write before": ({"before": "arena[-1] = 0"}, OUTSIDE),
    "read after": ({"before": "((volatile char*)arena)[MODEL_ARENA_BYTES + 31]"}, OUTSIDE),
    "maintenance": ({"before": "TG_INVALIDATE_DCACHE(arena - 1, 1)"}, OUTSIDE),
    "stack": ({"before": "volatile char big[128]; big[127] = 0; big[127]"}, "stack has passed"),
    "NPU after": ({"before": "bases[1] += 32"}, "NPU stopped with STATUS"),
    "alignment": ({"before": "bases[0] += 8"}, "not aligned"),
    "other NPU": ({"target": "ethos-u55-256"}, "for another NPU"),
    "reserved": ({"before": "ethosu_reserve_driver()"}, "no NPU is free"),
    "endless": ({"before": "for (;;)", "timeout_seconds": 1}, "status 124"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught(firmware, fault):
    options, message = FAULTS[fault]
    with pytest.raises(board.BoardError, match=message):
        run(firmware("ethos-u55-128"), **options)


def test_fast_memory_must_be_large_enough(firmware):
    with pytest.raises(board.BoardError, match="fast memory is too small"):
        run(firmware("ethos-u85-256"), "++sizes[2]")


def test_a_write_in_the_rest_of_the_arenas_last_line_is_caught(tmp_path):
    main = tmp_path / "main.c"
    (tmp_path / "empty").mkdir()
    main.write_text("int main(void) { ((char*)board_open(40, 0))[40] = 0; }")
    with pytest.raises(board.BoardError, match="byte 40 is written"):
        board.run(tmp_path / "empty", main=main)
