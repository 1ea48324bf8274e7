"""The types of `Report.result`. Their fields are those of the C++ header tensorglass/results.hpp.

The core makes these objects from the fields in their order.
"""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. If it has scales, real = scale * (stored - zero point)."""

    name: str
    dtype: str
    shape: list[int]
    scales: list[float]
    zero_points: list[int]
    axis: int
    open_axes: list[str] = field(default_factory=list)
    """If the model leaves axes open, a name for each axis, which is empty for a fixed one."""

    @property
    def type(self) -> str:
        """As ONNX Runtime spells it, such as "tensor(float)"."""
        return f"tensor({dict(float32='float', float64='double').get(self.dtype, self.dtype)})"


@dataclass(frozen=True)
class Layer:
    """One operator of the model as the target runs it."""

    name: str
    folded: list[str]  # Further layers of the source that became part of it.
    op: str
    place: Literal["npu", "cpu", "application"]
    reason: str  # Why it is not on the NPU.
    rewrites: list[str]  # How it was made to fit the target.


@dataclass(frozen=True)
class Memory:
    """What a model with NPU calls needs on the board."""

    sram_bytes: int  # All that the firmware reserves in SRAM.
    arena_bytes: int  # The planned tensors alone.
    constant_bytes: int
    command_bytes: int
    flash_bytes: int | None  # The size of the board's file, once that is made.


@dataclass(frozen=True)
class Summary:
    """What is known of one model on one target."""

    target: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    layers: list[Layer]
    npu_calls: int
    memory: Memory | None
    cycles: float | None  # Simulated, for one inference, if it has just been compiled for an NPU.
    sqnr_db: dict[str, float]  # By output. It is empty if the results are unchanged or unknown.
    warnings: list[str]


@dataclass(frozen=True)
class WrittenModel:
    """The result of `optimize` and `quantize`."""

    summary: Summary
    bytes: int
    recipe_path: str


@dataclass(frozen=True)
class OutputDifference:
    """How far one output is from the expected one."""

    name: str
    values_differing: int
    largest_error: float
    sqnr_db: float


@dataclass(frozen=True)
class RunResult:
    """The result of `run`. The arrays are the report's `outputs`."""

    is_simulated: bool
    samples: int
    files: list[str]
    differences: list[OutputDifference]
    metric: str
    score: float | None


@dataclass(frozen=True)
class LayerNoise:
    """The quantisation noise of one layer."""

    name: str
    op: str
    own_sqnr_db: float
    accumulated_sqnr_db: float
    share: float


@dataclass(frozen=True)
class AccuracyRemedy:
    """A change to the quantisation that has been tried."""

    action: str
    how: str
    gain_db: float


@dataclass(frozen=True)
class Culprit:
    """A layer that loses much accuracy."""

    layer: str
    cause: str
    evidence: str
    remedies: list[AccuracyRemedy]


@dataclass(frozen=True)
class DiagnosisResult:
    """The result of `diagnose`."""

    sqnr_db: dict[str, float]
    layers: list[LayerNoise]
    culprits: list[Culprit]
    remedies: list[AccuracyRemedy]
    needs_retraining: bool
    warnings: list[str]


@dataclass(frozen=True)
class LayerCycles:
    """The cycles of one layer: simulated on the NPU, and estimated elsewhere."""

    name: str
    op: str
    is_simulated: bool
    cycles: float
    macs: float
    bound: str


@dataclass(frozen=True)
class SpeedRemedy:
    """A change to the options or the target that has been tried."""

    action: str
    gain: float


@dataclass(frozen=True)
class Finding:
    """A cause of lost time."""

    id: str
    cycles: float
    what: str
    advice: str
    layers: list[int]
    is_symptom: bool
    remedies: list[SpeedRemedy]


@dataclass(frozen=True)
class ObservedCount:
    """What the profile predicts for one count, and what a board's log has for it."""

    name: str
    predicted: float
    observed: float


@dataclass(frozen=True)
class ObservedResult:
    """A profile against a board's log. Observed figures are medians of the log's runs."""

    source: Literal["probe", "evaluation_kit", "executorch"]
    runs: int
    spread: float
    npu_cycles: ObservedCount
    cycles: ObservedCount | None
    counters: list[ObservedCount]
    layers: list[ObservedCount]
    passed_self_test: bool | None
    first_wrong_layer: str


@dataclass(frozen=True)
class ProfileResult:
    """The result of `profile`."""

    cycles: float
    milliseconds: float
    npu_cycles: float
    mac_utilisation: float
    layers: list[LayerCycles]
    findings: list[Finding]
    observed: ObservedResult | None


@dataclass(frozen=True)
class FittedParameter:
    """One figure of a target, as `fit` leaves it."""

    field: str
    before: float
    after: float
    status: Literal["determined", "rough", "at_least", "at_most", "confounded", "no_effect"]
    confounded_with: str


@dataclass(frozen=True)
class FittedLog:
    """The NPU's cycles for the model of one log."""

    log_path: str
    observed: float
    before: float
    after: float


@dataclass(frozen=True)
class FitResult:
    """The result of `fit`."""

    parameters: list[FittedParameter]
    logs: list[FittedLog]


@dataclass(frozen=True)
class Latency:
    """The statistics of the times of several inferences."""

    min_ms: float
    median_ms: float
    mean_ms: float
    p99_ms: float
    max_ms: float
    jitter: float


@dataclass(frozen=True)
class KernelTime:
    """The measured time of one CPU kernel, which may compute several fused layers."""

    name: str
    sources: list[str]
    kernel: str
    output: str
    median_ms: float
    macs: int
    share_of_peak: float


@dataclass(frozen=True)
class BenchResult:
    """The result of `bench` without a scenario. Every figure is measured on this host."""

    is_simulated: bool
    threads: int
    kernels: str
    runs: int
    latency: Latency
    peak_memory_bytes: int
    arena_bytes: int
    peak_float_gmacs: float
    peak_integer_gmacs: float
    layers: list[KernelTime]


@dataclass(frozen=True)
class ClientResult:
    """How the inferences of one of a scenario's clients went."""

    name: str
    inferences: int
    done: int
    failed: int
    late: int
    wrong: int
    fell_back: int
    overdue: int
    latency: Latency
    peak_per_second: float
    sustained_per_second: float


@dataclass(frozen=True)
class ScenarioResult:
    """The result of `bench` with a scenario. Every figure is simulated."""

    duration_ms: float
    clients: list[ClientResult]
    problems: list[str]


@dataclass(frozen=True)
class Score:
    """A metric's value for the source model and for the quantised one."""

    metric: str
    before: float
    after: float


@dataclass(frozen=True)
class Standing:
    """How a model does on one target. `compare` gives a list of these."""

    target: str
    settings: list[str]
    failure: str
    is_simulated: bool
    coverage: float
    cpu_layers: int
    partitions: int
    is_accuracy_known: bool
    sqnr_db: float | None
    judged_on: str
    score: Score | None
    milliseconds: float | None
    per_second: float | None
    external_bytes: float | None
    millijoules: float | None
    utilisation: float | None
    bound: str
    cpu_milliseconds: float | None
    cpu_millijoules: float | None


@dataclass(frozen=True)
class Check:
    """One check of a deliverable."""

    id: str
    status: Literal["pass", "fail", "skipped"]
    finding: str
    remedy: str


@dataclass(frozen=True)
class DeliverableResult:
    """The verdict on one deliverable. `qualify` gives a list of these."""

    file: str
    passed: bool
    checks: list[Check]


@dataclass(frozen=True)
class AssemblyResult:
    """The result of `assemble` and `disassemble`."""

    npu_calls: int
    instructions: int


@dataclass(frozen=True)
class Generation:
    """A text that a language model has written, and the result of `generate`."""

    tokens: list[int]
    text: str
    stop: Literal["", "end", "max_tokens", "stop_text", "context"]
    prompt_tokens: int
    cached_prompt_tokens: int
    first_token_ms: float
    prompt_tokens_per_second: float
    tokens_per_second: float


@dataclass(frozen=True)
class LanguageLoss:
    """What a language model loses when only one part of it is quantised."""

    part: str
    kl: float
    top1_agreement: float


@dataclass(frozen=True)
class LanguageSpeed:
    """A row of `profile` or `compare` for a language model."""

    target: str
    settings: list[str]
    context: int
    failure: str
    is_simulated: bool
    first_token_ms: float
    tokens_per_second: float
    prompt_bound: str
    decode_bound: str


@dataclass(frozen=True)
class LanguageQuality:
    """The result of `compile`, `quantize` and `diagnose` for a language model."""

    tokens: int
    kl: float
    top1_agreement: float
    perplexity: float
    float_perplexity: float
    kinds: list[LanguageLoss]
    layers: list[LanguageLoss]


@dataclass(frozen=True)
class TargetInfo:
    """One target. `targets` and `import_target` give a list of these."""

    name: str
    description: str
    has_npu: bool
