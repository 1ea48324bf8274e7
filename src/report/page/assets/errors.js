// What quantising costs, layer by layer.

/** Counts go by their square roots, so that a few outliers stay visible. */
function histogram(name, [from, to], bars, outline) {
  const [width, height] = [320, 96];
  const x = linearScale([0, bars.length], [2, width - 2]);
  const y = linearScale([0, Math.sqrt(largest([...bars, ...(outline ?? [])], 1))], [height - 18, 2]);
  const marks = new Marks();
  bars.forEach((count, i) => count && marks.box(outline ? 'npu' : 'stall', x(i), y(Math.sqrt(count)), x(i + 1) - 1, y(0)));
  if (outline) marks.add('line', `M${x(0)} ${y(0)}` + outline.map((count, i) => `V${y(Math.sqrt(count))}H${x(i + 1)}`).join(''));
  return html('figure', {class: 'histogram'}, html('figcaption', {}, name),
    svg('svg', {viewBox: `0 0 ${width} ${height}`, role: 'img', 'aria-label': `From ${figure(from)} to ${figure(to)}`},
      svg('path', {class: 'grid', d: `M0 ${y(0)}H${width}`}), marks.elements(),
      label(2, height - 3, figure(from)), label(width - 2, height - 3, figure(to), 'end')));
}

function histograms(error) {
  return [
    histogram('Its values: in floats (line), and quantised (bars)', error.range, error.quantised, error.exact),
    histogram('Quantised minus float', [-error.largest_error, error.largest_error], error.errors)];
}

function errorChart(view) {
  const isShown = (node) => node.error != null;
  const shown = [...view.nodes.keys()].filter((index) => isShown(view.nodes[index]));
  const [height, poor, most] = [240, 20, 60];
  const value = (index) => Math.min(Math.max(view.nodes[index].error.sqnr_db, -20), most);
  const draw = (marks, width) => {
    const [xs, ys] = plotRanges(width, height);
    const x = linearScale([0, Math.max(shown.length, 12)], xs);
    const y = linearScale([Math.min(smallest(shown.map(value)), 0), most], ys);
    shown.forEach((node, i) => {
      const right = x(i + (shown.length < 200 ? 0.85 : 1));
      marks.box('unseen', x(i), ys[1], right, ys[0], {node, text: () => `${view.title(node)}\n${decibels(view.nodes[node].error.sqnr_db)}`});
      marks.box(value(node) < poor ? 'stall' : 'npu', x(i), y(Math.max(value(node), 0)) - 1, right, y(Math.min(value(node), 0)));
      if (node === view.selected) marks.box('selected band', x(i), ys[1], right, ys[0]);
    });
    marks.add('line dashed', `M${xs[0]} ${y(poor)}H${xs[1]}`);
    const places = x.ticks(width / 80).filter((i) => Number.isInteger(i) && i < shown.length);
    return [yAxis(y, y.ticks(6), figure, 'SQNR in dB', width),
      xAxis((i) => x(i + 0.42), places, (i) => shown[i], 'layers, by their number in the table', width, height)];
  };
  return [legend([['npu', 'close to float'], ['stall', 'poor'], ['line dashed', '20 dB: the error is a tenth of the signal', 'line']]),
    chart(view, {name: 'Error by layer', height, draw, isShown})];
}

function remedyList(remedies) {
  return html('ul', {}, remedies.map(({gain_db: gain, action, how}) =>
    html('li', {}, html('b', {}, `${gain >= 0 ? '+' : ''}${decibels(gain)}`), ` if you ${action}: `, html('code', {}, how))));
}

function diagnosisParts(view) {
  const {culprits, repairs, remedies} = view.report.diagnosis;
  const name = (layer) => (layer.node == null ? layer.name : view.link(layer.node));
  return [
    html('h3', {}, 'The layers that cost most'),
    html('ol', {class: 'culprits'}, culprits.map((layer) => html('li', {}, name(layer),
      ` ${percent(layer.share)} of the noise. `, html('b', {}, layer.cause), `: ${layer.evidence}.`, remedyList(layer.remedies)))),
    remedies.length > 0 && [html('h3', {}, 'Tried on the whole model'), remedyList(remedies)],
    repairs.length > 0 && [html('h3', {}, 'Repaired: what plain rounding would have broken'),
      html('ul', {}, repairs.map((layer) => html('li', {}, name(layer),
        ` from ${decibels(layer.effect_sqnr_db)} to ${decibels(layer.repaired_effect_sqnr_db)}; ${layer.cause}.`)))]];
}

function errorsSection(view) {
  const {layer_errors: how, diagnosis} = view.report;
  if (!view.nodes.some((node) => node.error)) {
    return section('errors', 'Error by layer', 'Not measured. That takes the source model and typical inputs, given with `--calib`.',
      diagnosis && diagnosisParts(view));
  }
  const own = html('div', {class: 'histograms'});
  view.on('select', () => {
    const error = view.nodes[view.selected]?.error;
    refill(own, error && [html('h3', {}, `${view.title(view.selected)}: ${decibels(error.sqnr_db)}`), histograms(error)]);
  });
  const against = how.against === 'float_model' ? 'the float model' : 'floats with the same rounded weights';
  return section('errors', 'Error by layer',
    `Each layer’s result against ${against}, with all error up to it (simulated on ${how.samples} sample${how.samples > 1 ? 's' : ''}). ` +
    'Higher is better, and 8 bits start at about 38 dB. Look for the first steep fall.',
    errorChart(view), own, diagnosis && diagnosisParts(view));
}
