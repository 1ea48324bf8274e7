"""Builds a folder of `compile --runtime c` for this machine, under the sanitisers, and runs it."""

import subprocess

import numpy as np

import cli

FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
SANITISERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

# It tests itself, and then answers each inference on its input. It exits with the first failure.
MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"
static unsigned char arena[MODEL_ARENA_BYTES] __attribute__((aligned(32)));
int main(int count, char** words) {
  memset(arena, 0xA5, sizeof arena);
  int status = model_self_test(arena);
  if (status != MODEL_OK && status != MODEL_NO_SELF_TEST) return 100 + status;
  model_reset(arena);
  for (int step = 0; count > 1 && step < atoi(words[1]); ++step) {
    for (int i = 0; i < MODEL_INPUT_COUNT; ++i) {
      const size_t bytes = model_inputs[i].bytes;
      if (fread(model_input(arena, i), 1, bytes, stdin) != bytes) return 99;
    }
    if ((status = model_run(arena)) != MODEL_OK) return status;
    for (int i = 0; i < MODEL_OUTPUT_COUNT; ++i)
      fwrite(model_output(arena, i), 1, model_outputs[i].bytes, stdout);
  }
  return 0;
}
"""


def build(program, main, *sources):
    program.with_suffix(".c").write_text(main)
    command = ["cc", *FLAGS, *SANITISERS, program.with_suffix(".c"), *sources, "-lm", "-o", program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]


def execute(program, *arguments, given=b""):
    """Old sanitisers fail at random where addresses are randomised."""
    command = ["setarch", "-R", program, *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, timeout=120)


class Firmware:
    """A model for a core without an NPU."""

    def __init__(self, model, folder, *flags):
        self.folder = folder
        self.report = cli.compile_model(model, "cpu", folder, "--runtime", "c", *flags)
        self.program = folder.parent / f"{folder.name}_main"
        self.build()

    def build(self):
        sources = [self.folder / "model.c", self.folder / "model_self_test.c"]
        build(self.program, MAIN, f"-I{self.folder}", *sources)

    def attempt(self, steps):
        given = b"".join(
            np.asarray(step[port["name"]], port["dtype"]).tobytes()
            for step in steps
            for port in self.report["board_inputs"]
        )
        return execute(self.program, len(steps), given=given)

    def follow(self, steps):
        """The outputs of each step, by name."""
        done = self.attempt(steps)
        assert (done.returncode, done.stderr.decode()) == (0, "")
        results, offset = [], 0
        for _ in steps:
            results.append({})
            for port in self.report["board_outputs"]:
                array = np.frombuffer(
                    done.stdout, port["dtype"], int(np.prod(port["shape"])), offset
                )
                results[-1][port["name"]] = array.reshape(port["shape"])
                offset += array.nbytes
        return results

    def run(self, inputs):
        return self.follow([inputs])[0]
