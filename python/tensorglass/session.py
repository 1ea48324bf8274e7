"""Running a model many times. docs/reference/sessions.md has the rules."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from numpy.typing import NDArray

from . import _core
from ._files import Path, Source, lend_model
from .errors import BadInputError
from .options import Options, _plain, _settings_list
from .results import TensorInfo

Feed = Mapping[str, Any]
"""By name: NumPy arrays, or any that offer DLPack on the CPU."""


@dataclass(frozen=True)
class Inference:
    """How one inference went. The eight times after `latency_ms` add up to it."""

    outcome: str
    plan: str
    is_exact: bool
    fell_back: bool
    npu_calls: int
    faults: int
    error: str
    is_simulated: bool
    start_ms: float
    latency_ms: float
    queue_ms: float
    dispatch_ms: float
    load_ms: float
    compute_ms: float
    store_ms: float
    notify_ms: float
    cpu_ms: float
    recovery_ms: float
    celsius: float
    volts: float
    clock_mhz: float


@dataclass(frozen=True)
class Switch:
    """A change of plans; `text` gives its reason and its effect on accuracy."""

    inference: int
    at_ms: float
    from_plan: str
    to_plan: str
    reason: str
    keeps_results: bool
    text: str


class Policy(TypedDict, total=False):
    """When a session changes plans."""

    preferred: str
    latency_budget_ms: float
    latency_margin: float
    hot_celsius: float
    host_hot_celsius: float
    celsius_margin: float
    low_battery_percent: float
    battery_margin: float
    busy_share: float
    busy_margin: float
    dwell: int


class Cancellation:
    """Lets another thread end the runs that are given it."""

    def __init__(self) -> None:
        self._core = _core.Cancellation()

    def cancel(self) -> None:
        """They raise UnfinishedError, before their next layer or NPU call."""
        self._core.cancel()


class Device:
    """A simulated NPU with its firmware and driver, for sessions to share and tests to disturb."""

    def __init__(
        self,
        target: Path,
        settings: Mapping[str, object] | None = None,
        *,
        ambient_celsius: float = 25,
        seed: int = 1,
        retries: int = 2,
        aging_ms: float = 10,
        threads: int = 0,
    ) -> None:
        options = {
            "settings": _settings_list(settings or {}),
            "ambient_celsius": ambient_celsius,
            "seed": seed,
            "retries": retries,
            "aging_ms": aging_ms,
            "threads": threads,
        }
        self._core = _core.Device(os.fsdecode(target), options)

    def set_ambient(self, celsius: float) -> None:
        """The air's temperature."""
        self._core.set_ambient(celsius)

    def set_bus_traffic(self, share: float) -> None:
        """The share of the bus that other masters take, up to 0.95."""
        self._core.set_bus_traffic(share)

    def inject(self, fault: str) -> None:
        """The next NPU call gets this fault of docs/reference/scenarios.md, such as "bus_stall"."""
        self._core.inject(fault)

    def set_fault_rate(self, fault: str, rate: float) -> None:
        """Each NPU call has this chance of it."""
        self._core.set_fault_rate(fault, rate)

    def update_firmware(self, settings: Mapping[str, object]) -> None:
        """Restarts it with these changes to its target's [firmware]."""
        self._core.update_firmware(_settings_list(settings))

    def idle(self, milliseconds: float) -> None:
        """Lets simulated time pass."""
        self._core.idle(milliseconds)

    def read_register(self, offset: int) -> int:
        """What a driver would read there."""
        return self._core.read_register(offset)


class Session:
    """A model that is ready to run, with the methods of ONNX Runtime's InferenceSession.

    `model` is a package, a compiled .tflite, or a source model, which is compiled by the options
    for each set of input shapes that it meets. Up to `in_flight` threads run it at once.
    """

    def __init__(
        self,
        model: Source,
        *,
        device: Device | None = None,
        priority: int = 0,
        reserved_share: float = 0,
        in_flight: int = 1,
        policy: Policy | None = None,
        cpu_meanwhile: bool = False,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(device, Device | None):
            raise TypeError("device must be a tensorglass.Device")
        sharing = {
            "device": device._core if device else None,
            "priority": priority,
            "reserved_share": reserved_share,
            "in_flight": in_flight,
            "policy": None if policy is None else dict(policy),
            "cpu_meanwhile": cpu_meanwhile,
        }
        plain = _plain(options)
        self._core = _core.Session(lend_model("model", model, plain), plain, sharing)
        inputs, outputs = self._core.ports(None)
        self._inputs = inputs
        self._outputs = outputs
        self._places = {port.name: place for place, port in enumerate(self._outputs)}

    def get_inputs(self) -> list[TensorInfo]:
        """For the shapes that it was opened with."""
        return list(self._inputs)

    def get_outputs(self) -> list[TensorInfo]:
        """For the shapes that it was opened with."""
        return list(self._outputs)

    def prepare(self, shapes: Mapping[str, Sequence[int]]) -> list[TensorInfo]:
        """Loads other input shapes ahead of a run, and gives the outputs for them."""
        if unknown := shapes.keys() - {port.name for port in self._inputs}:
            raise BadInputError(f"the model has no input {unknown.pop()!r}")
        wanted = [shapes.get(port.name, port.shape) for port in self._inputs]
        return self._core.ports(wanted)[1]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        *,
        into: Feed | None = None,
        deadline_ms: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them for None.

        Inputs are read where they lie, and outputs that `into` has arrays for are written there.
        With a simulated NPU, the deadline is in simulated time.
        """
        places = self._places_of(output_names)
        targets = None if into is None else dict(into)
        results = self._core.run(
            dict(input_feed), targets, deadline_ms, cancellation._core if cancellation else None
        )
        return [results[place] for place in places] if places else results

    def run_many(
        self,
        output_names: Sequence[str] | None,
        input_feeds: Iterable[Feed],
        *,
        deadline_ms: float | None = None,
        cancellation: Cancellation | None = None,
    ) -> list[list[NDArray[Any]]]:
        """As `run` for each feed, with `in_flight` of them at once, so that CPU and NPU overlap."""
        places = self._places_of(output_names) or range(len(self._outputs))
        feeds = [dict(feed) for feed in input_feeds]
        all_results = self._core.run_many(
            feeds, deadline_ms, cancellation._core if cancellation else None
        )
        return [[results[place] for place in places] for results in all_results]

    @property
    def last_inference(self) -> Inference | None:
        """Of the last run that was done, in any thread."""
        fields = self._core.last()
        return Inference(**fields) if fields else None

    def reset_state(self) -> None:
        """The next inference starts from the model's initial state."""
        self._core.reset_state()

    def switches(self) -> list[Switch]:
        """The policy's last 1024 changes of plan."""
        return [Switch(*fields) for fields in self._core.switches()]

    def _places_of(self, names: Sequence[str] | None) -> list[int] | None:
        if isinstance(names, str):
            raise TypeError("output_names is a list of names, or None")
        try:
            return [self._places[name] for name in names] if names else None
        except KeyError as error:
            raise BadInputError(
                f"the model has no output {error}; it has {list(self._places)}"
            ) from None
