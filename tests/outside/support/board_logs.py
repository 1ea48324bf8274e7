"""Logs in the formats of Arm's evaluation kit and of ExecuTorch's runner."""

import json
import tomllib

import cli

SPEEDS = [
    "bytes_per_cycle",
    "read_latency_cycles",
    "write_latency_cycles",
    "reads_in_flight",
    "writes_in_flight",
]


def counters(model, *flags):
    """What the simulator counts."""
    return json.loads(cli.call("profile", model, "--json", *flags))["counters"]


def beats(counted):
    return {name: count for name, count in counted.items() if "_DATA_BEAT_" in name}


def kit_log(counted, style="today", idle=500):
    active = counted["NPU_ACTIVE"]
    rows = [("ACTIVE", active, "cycles")]
    for name, count in beats(counted).items():
        rows.append((name if name.startswith("AXI") else f"ETHOSU_PMU_{name}", count, "beats"))
    rows += [("IDLE", idle, "cycles"), ("TOTAL", active + idle, "cycles")]
    forms = {
        "today": "NPU {0}: {1} {2}",
        "early": "NPU {0} {2}: {1}",
        "statistics": "NPU {0} {2}: {3}/ {1} / 0 / {3} ",
    }
    lines = [forms[style].format(name, count, unit, 3 * count) for name, count, unit in rows]
    return "".join(f"INFO - {line}\n" for line in ["Profile for Inference:", *lines])


def runner_log(counted, repeats=None):
    """With `repeats`, the log is that of a release which can run several inferences."""

    def total(count):
        return f"{count * repeats} ({count:.2f} per inference)" if repeats else count

    events = beats(counted) | {"NPU_IDLE": 130}
    lines = [f"NPU Inferences : {repeats or 2}", "Ethos-U PMU report:"]
    lines.append(f"ethosu_pmu_cycle_cntr : {total(counted['NPU_ACTIVE'])}")
    lines += [f"ethosu_pmu_cntr{i} : {total(count)}" for i, count in enumerate(events.values())]
    lines.append(f"Ethos-U PMU Events:[{', '.join(f'ETHOSU_PMU_{name}' for name in events)}]")
    return "".join(f"I [executorch:arm_perf_monitor.cpp:171] {line}\n" for line in lines)


def hidden_board(target, rng):
    """A target file in which each speed of the memories differs, by up to three times."""
    described = tomllib.loads(cli.call("targets", target).split("\n", 1)[1])
    lines = ["format = 1", f'extends = "{target}"']
    for name in sorted(set(described["placement"].values())):
        for key in SPEEDS:
            value = described["memory"][name][key] * 3 ** rng.uniform(-1, 1)
            value = round(value, 3) if key == "bytes_per_cycle" else max(round(value), 1)
            lines.append(f"memory.{name}.{key} = {value}")
    return "\n".join(lines)
