// The roofline, the curve of time against SRAM, and those of accuracy against flash and time.

function plotRanges(width, height) {
  return [[MARGIN.left, width - MARGIN.right], [height - MARGIN.bottom, MARGIN.top]];
}

function rooflineSection(view) {
  const {memories, peak_macs_per_cycle: peak} = view.report;
  const isShown = (node) => node.macs > 0 && node.cycles > 0 && node.macs_per_byte > 0;
  const shown = view.nodes.filter(isShown);
  if (!shown.length) return null;
  const rate = (node) => node.macs / node.cycles;
  const intensities = [...shown.map((node) => node.macs_per_byte), ...memories.map((memory) => peak / memory.bytes_per_cycle)];
  const across = [Math.min(smallest(intensities) / 2, 1), largest(intensities, 5) * 2];
  const up = [Math.min(smallest(shown.map(rate)) / 2, peak / 20), largest(shown.map(rate), peak) * 2];
  const mostCycles = largest(shown.map((node) => node.cycles));
  const height = 340;
  const draw = (marks, width) => {
    const [xs, ys] = plotRanges(width, height);
    const [x, y] = [logScale(across, xs), logScale(up, ys)];
    const roofs = memories.map(({name, bytes_per_cycle: bytes}) => {
      const start = Math.max(across[0], up[0] / bytes);
      marks.add('line', `M${x(start)} ${y(start * bytes)}L${x(peak / bytes)} ${y(peak)}H${xs[1]}`);
      const at = start ** 0.75 * (peak / bytes) ** 0.25;
      return label(x(at) + 10, y(at * bytes) + 12, `limit of ${name}`, 'start', 'label strong');
    });
    view.nodes.forEach((node, index) => {
      if (!isShown(node)) return;
      const place = [x(node.macs_per_byte), y(rate(node)), 3 + 7 * Math.sqrt(node.cycles / mostCycles)];
      marks[node.device === 'npu' ? 'dot' : 'triangle'](node.device + ' point', ...place, {node: index, text: () =>
        `${view.title(index)}\n${figure(rate(node))} MACs a cycle, ${figure(node.macs_per_byte)} for each byte`});
      if (index === view.selected) marks.dot('selected', place[0], place[1], place[2] + 4);
    });
    return [xAxis(x, x.ticks(10), figure, 'MACs for each byte moved', width, height),
      yAxis(y, y.ticks(10), figure, 'MACs a cycle', width), roofs,
      label(xs[1], y(peak) - 6, `the NPU’s peak in 8 bits: ${figure(peak)}`, 'end', 'label strong')];
  };
  return section('roofline', 'Roofline',
    'Higher is faster. A layer near a slope would need fewer bytes or a faster memory; one near the flat top uses the NPU fully. ' +
    'Each slope holds if all bytes came from that memory; a layer whose weights were fetched ahead can lie above it. Larger marks take more time. Layers without multiply-adds (MACs) are left out.',
    legend([['npu point', 'on the NPU (simulated)', 'dot'], shown.some((node) => node.device === 'cpu') && ['cpu point', 'on the CPU (estimated)', 'triangle']]),
    chart(view, {name: 'Roofline', height, draw, isShown}));
}

function curveSection(view) {
  const {schedule} = view.report;
  const curve = schedule.pareto ?? [];
  const others = Object.entries(schedule.without ?? {}).map(([name, plan]) => ({...plan, name: `--no-${name.replace('_', '-')}`}));
  const all = [schedule, ...curve, ...others];
  const height = 280;
  const draw = (marks, width) => {
    const [xs, ys] = plotRanges(width, height);
    const most = largest(all.map((plan) => plan.sram_bytes), 16) * 1.25;
    const x = linearScale([0, most], xs);
    const y = linearScale([0, largest(all.map((plan) => plan.cycles), 1) * 1.2], ys);
    const place = (plan) => [x(plan.sram_bytes), y(plan.cycles)];
    const tip = (name, plan) => ({text: () => `${name}\n${size(plan.sram_bytes)}, ${view.duration(plan.cycles)}`});
    if (curve.length) marks.add('line', 'M' + curve.map((plan) => place(plan).join(' ')).join('L'));
    for (const plan of curve)
      marks.dot('npu point', ...place(plan), 4, tip(plan.cap_bytes == null ? 'no cap' : `--sram ${plan.cap_bytes}`, plan));
    for (const plan of others) marks.triangle('neutral point', ...place(plan), 5, tip(plan.name, plan));
    marks.dot('chosen', ...place(schedule), 8, tip('this plan', schedule));
    return [xAxis(x, x.ticks(width / 120, sizeUnit(most)), size, 'SRAM', width, height),
      yAxis(y, y.ticks(5, 1 / view.milliseconds(1)), (cycles) => figure(view.milliseconds(cycles)), 'milliseconds', width),
      label(place(schedule)[0], place(schedule)[1] + 24, 'this plan', 'middle', 'label strong')];
  };
  const row = (name, plan) => [name, size(plan.sram_bytes), view.duration(plan.cycles)];
  return section('curve', 'SRAM against time',
    curve.length ? 'The fastest plan for each size of SRAM (simulated). Lower and further left is better.' :
      'Simulated. Lower and further left is better. Give `--pareto` to add the fastest plan for each size of SRAM, which takes further searches.',
    legend([['chosen', 'this plan', 'dot'], curve.length > 0 && ['npu point', 'with another --sram', 'dot'],
      others.length > 0 && ['neutral point', 'with one of the scheduler’s techniques off', 'triangle']]),
    chart(view, {name: 'SRAM against time', height, draw}),
    simpleTable(['Plan', 'SRAM', 'Time'], [row('this plan', schedule),
      ...curve.map((plan) => row(plan.cap_bytes == null ? 'no cap' : html('code', {}, `--sram ${plan.cap_bytes}`), plan)),
      ...others.map((plan) => row(html('code', {}, plan.name), plan))]));
}

function compressionSection(view) {
  const {compression: builds, judged_on: samples, score} = view.report.quantisation;
  const height = 240;
  const setting = (build) => build.weight_sqnr_db == null ? 'no compression' : `weight_sqnr_db = ${build.weight_sqnr_db}`;
  const cells = (build) => [setting(build) + (build.chosen ? ' (chosen)' : ''), `${build.sqnr_db.toFixed(1)} dB`,
    size(build.flash_bytes), view.duration(build.cycles), ...(score ? [build.score.toFixed(2)] : [])];
  // An exact build has an SQNR that is off any useful scale.
  const decibels = (build) => Math.min(Math.max(build.sqnr_db, 0), 60);
  const against = (name, cost, unit, text, title) => chart(view, {name, height, draw: (marks, width) => {
    const [xs, ys] = plotRanges(width, height);
    const most = largest(builds.map(cost), 16) * 1.1;
    const x = linearScale([0, most], xs);
    const y = linearScale([0, largest(builds.map(decibels), 1) * 1.2], ys);
    const place = (build) => [x(cost(build)), y(decibels(build))];
    marks.add('line', 'M' + builds.map((build) => place(build).join(' ')).join('L'));
    for (const build of builds)
      marks.dot(build.chosen ? 'chosen' : 'npu point', ...place(build), build.chosen ? 8 : 4, {text: () => cells(build).join('\n')});
    return [xAxis(x, x.ticks(width / 120, unit(most)), text, title, width, height), yAxis(y, y.ticks(5, 1), figure, 'dB', width)];
  }});
  return section('compression', 'Accuracy against flash and time',
    `The worst output’s SQNR on ${samples}, for builds with more and more compressed weights (simulated). Higher and further left is better.`,
    legend([['chosen', 'this build', 'dot'], ['npu point', 'with another compression', 'dot']]),
    against('Accuracy against flash', (build) => build.flash_bytes, sizeUnit, size, 'flash'),
    against('Accuracy against time', (build) => build.cycles, () => 1 / view.milliseconds(1),
      (cycles) => figure(view.milliseconds(cycles)), 'milliseconds'),
    simpleTable(['Build', 'SQNR', 'Flash', 'Time', ...(score ? [score.metric] : [])], builds.map(cells)));
}
