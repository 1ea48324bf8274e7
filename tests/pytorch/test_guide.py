"""Runs the guide to PyTorch, which tests/installed has no current PyTorch for."""

import re
import shlex

import cli


def test_its_blocks_work_in_their_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (cli.ROOT / "docs/guides/pytorch.md").read_text(), {}
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(text, names)
        else:
            for line in text.replace("\\\n", "").splitlines():
                cli.call(*shlex.split(line.removeprefix("tensorglass")))
    for file in ("out/model.pte", "net.pte"):
        cli.call("run", file, "--input", "held_out.npy", "--expect", "torch.npz", "--min-sqnr", 25)
