"""What people expect of any command: help, suggestions, completion, and manners in a pipe."""

import os
import pty
import re
import subprocess

import networks
import pytest

import cli


def test_every_command_has_examples_and_a_version():
    commands = cli.call("--complete", "").split()
    assert {"compile", "qualify", "completion"} < set(commands)
    for command in commands:
        assert re.search(rf"Examples:\n  tensorglass {command}\b", cli.call(command, "--help"))
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", cli.call("--version"))
    assert "Examples:" in cli.refusal(2)


def test_compile_lists_the_layers_on_request(save, tmp_path):
    path = save(networks.with_cpu_island())
    command = ("compile", path, "--target", "ethos-u55-128", "-o", tmp_path / "out")
    short, long = cli.call(*command), cli.call(*command, "--layers")
    assert "--layers" in short and "--layers" not in long
    assert len(long.splitlines()) > len(short.splitlines())


def test_a_mistyped_word_gets_a_suggestion(save):
    path = save(networks.with_cpu_island())
    assert "did you mean 'compile'" in cli.refusal(2, "compiel", path)
    assert "did you mean '--target'" in cli.refusal(2, "inspect", path, "--taget", "hybrid")
    assert "did you mean 'ethos-u55-128'" in cli.refusal(
        2, "inspect", path, "--target", "ethos-u55-182"
    )
    assert "did you mean 'ethos-u85-" in cli.refusal(2, "inspect", path, "--target", "ethos-u85")
    assert "did you mean 'result'" in cli.refusal(
        2, "inspect", path, "--target", "hybrid", "--on-cpu", "resutl"
    )


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("qua", "quantize qualify"),
        ("run x --exp", "--expect"),
        ("compile x --target ethos-u6", "ethos-u65-256 ethos-u65-512"),
        ("compile x --optimize m", "memory"),
        ("run mod", ""),
    ],
)
def test_bash_completes_commands_flags_and_targets(line, wanted):
    script = f"""{cli.call("completion", "bash")}
        COMP_WORDS=(tensorglass {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tensorglass "$0"; echo "${{COMPREPLY[@]}}"
    """
    found = subprocess.run(["bash", "-c", script, cli.PROGRAM], capture_output=True, text=True)
    assert (found.stdout.strip(), found.stderr) == (wanted, "")


@pytest.mark.parametrize(
    ("variables", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_is_only_for_a_terminal_that_wants_it(variables, has_colour):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    subprocess.run([cli.PROGRAM, "inspect", "missing.onnx"], stderr=theirs, env=environment)
    os.close(theirs)
    shown = os.read(ours, 1000)
    os.close(ours)
    assert b"missing.onnx" in shown and (b"\x1b[" in shown) == has_colour
    assert cli.refusal(2, "inspect", "missing.onnx").startswith("error: ")


def test_a_reader_that_leaves_early_gets_no_complaint():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([cli.PROGRAM, "targets"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""
