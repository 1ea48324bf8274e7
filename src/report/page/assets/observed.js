// The prediction against a board's log.

const LOG_SOURCES = {probe: 'the probe', evaluation_kit: 'Arm’s evaluation kit', executorch: 'ExecuTorch’s runner'};

function observedSection(view) {
  const {observed} = view.report;
  const table = (title, counts) => {
    const most = largest(counts.flatMap((count) => [count.predicted, count.observed]), 1);
    const bar = (value) => [figure(value), title === 'Layer' && html('progress', {max: most, value, 'aria-hidden': true})];
    return counts.length > 0 && simpleTable([title, 'Predicted', 'Observed', 'Error'], counts.map((count) => [
      count.node == null ? brief(count.name, 48) : view.link(count.node), bar(count.predicted), bar(count.observed),
      count.error == null ? '–' : (count.error < 0 ? '−' : '+') + percent(Math.abs(count.error))]));
  };
  const selfTest = observed.passed_self_test;
  return section('observed', 'Observed', 'A layer’s cycles are those by which it lengthens a run that stops after it.',
    facts([
      ['Log of', LOG_SOURCES[observed.source] ?? observed.source],
      ['Runs', observed.runs > 1 ? `the median of ${observed.runs}, which differ by ${percent(observed.spread)}` : '1'],
      ['Self-test', selfTest != null && (selfTest ? 'passed' : 'failed')],
      ['First wrong layer', observed.first_wrong_layer]]),
    table('One inference', [observed.npu_cycles, observed.cycles, ...observed.counters].filter(Boolean)),
    table('Layer', observed.layers));
}
