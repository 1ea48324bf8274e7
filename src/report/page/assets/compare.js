// Several targets side by side.

function targetName({target, settings}) {
  return [target, ...settings].join(' ');
}

/** `open(row)` shows a target's own report. */
function comparisonSection(targets, open) {
  const accuracy = ({accuracy: found}) => (!found ? '–' : !found.changed ? 'as it came' :
    decibels(found.sqnr_db ?? 200) + (found.metric ? `, ${found.metric} ${figure(found.after)} of ${figure(found.before)}` : ''));
  const bar = (key, text) => {
    const most = largest(targets.map((row) => row[key] ?? 0));
    return (row) => (row[key] == null ? '–' : [text(row[key]), html('progress', {max: most || 1, value: row[key], 'aria-hidden': true})]);
  };
  const columns = [
    ['Time', bar('milliseconds', (ms) => figure(ms) + ' ms')],
    ['MACs on the NPU', bar('coverage', (share) => percent(Math.floor(share * 100) / 100))],
    ['Layers on the CPU', (row) => row.cpu_ops],
    ['Accuracy', accuracy],
    ['External traffic', bar('external_traffic_bytes', size)],
    ['Energy (estimated)', bar('millijoules', (mj) => figure(mj) + ' mJ')],
    ['Its CPU alone', (row) => (row.cpu_only_milliseconds == null ? '–' : figure(row.cpu_only_milliseconds) + ' ms')],
    ['Mostly', (row) => (row.bound ? phrase(row.bound) : '–')],
    ['Basis', (row) => row.basis],
  ];
  const name = (row) => (row.report ? button(targetName(row), () => open(row), {class: 'chip'}) : targetName(row));
  const failures = targets.filter((row) => row.failure);
  return section('targets', 'Targets', 'Choose a target for its own report.',
    simpleTable(['Target', ...columns.map(([title]) => title)],
      targets.filter((row) => !row.failure).map((row) => [name(row), ...columns.map(([, cell]) => cell(row))])),
    facts(failures.map((row) => [targetName(row), row.failure])));
}
