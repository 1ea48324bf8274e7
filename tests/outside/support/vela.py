"""Arm's compiler, whose streams are the outside proof of the simulator."""

import subprocess
import sys
from pathlib import Path

U55 = ("Ethos_U55_High_End_Embedded", "Shared_Sram")
U65 = ("Ethos_U65_High_End", "Dedicated_Sram_384KB")
U85 = {"128": "Low", "256": "Low", "512": "Mid", "1024": "Mid", "2048": "High"}


def compile_with_vela(model_path, target, out_dir, optimise="Performance", program=None):
    system, memory = U65 if "u65" in target else U55
    if "u85" in target:
        system, memory = f"Ethos_U85_SYS_DRAM_{U85[target.split('-')[-1]]}", U65[1]
    command = [
        program or Path(sys.executable).with_name("vela"),
        model_path,
        "--output-dir",
        out_dir,
    ]
    command += ["--accelerator-config", target, "--optimise", optimise, "--config", "Arm/vela.ini"]
    command += ["--system-config", system, "--memory-mode", memory]
    subprocess.run(command, check=True, capture_output=True)
    return Path(out_dir) / f"{Path(model_path).stem}_vela.tflite"
