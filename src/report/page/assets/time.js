// The charts over time: the timeline, the SRAM map and the bandwidth. They zoom together.

function zoomButtons(view) {
  const toLayer = () => {
    const {start, end} = view.nodes[view.selected] ?? {};
    if (start != null) view.show(start - (end - start) / 4, end + (end - start) / 4);
  };
  return html('div', {class: 'tools'},
    button('Zoom in', () => view.zoom(2)), button('Zoom out', () => view.zoom(0.5)),
    button('Selected layer', toLayer), button('All', () => view.show(0, view.cycles)));
}

function addZooming(view, frame) {
  const plotWidth = () => frame.clientWidth - MARGIN.left - MARGIN.right;
  const pan = (share) => view.show(...view.span.map((end) => end + share * (view.span[1] - view.span[0])));
  let lastX = 0;
  frame.addEventListener('wheel', (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const place = (event.clientX - frame.getBoundingClientRect().left - MARGIN.left) / plotWidth();
    view.zoom(event.deltaY < 0 ? 1.3 : 1 / 1.3, view.span[0] + place * (view.span[1] - view.span[0]), place);
  }, {passive: false});
  return fill(frame, {
    onpointerdown: (event) => { [lastX, frame.wasDragged] = [event.clientX, false]; },
    onpointermove: (event) => {
      if (event.buttons !== 1 || (!frame.wasDragged && Math.abs(event.clientX - lastX) < 4)) return;
      pan((lastX - event.clientX) / plotWidth());
      [lastX, frame.wasDragged] = [event.clientX, true];
    },
    onkeydown: (event) => {
      if (event.ctrlKey || event.metaKey) return;
      if (event.key === '+' || event.key === '=') view.zoom(2);
      if (event.key === '-') view.zoom(0.5);
      if (event.key === '0') view.show(0, view.cycles);
      if (event.shiftKey && event.key === 'ArrowRight') pan(0.25);
      if (event.shiftKey && event.key === 'ArrowLeft') pan(-0.25);
    },
  }, []);
}

/** `draw` also gets `bar(kind, start, end, top, bottom, target)`, which keeps to the visible span. */
function timeChart(view, name, height, draw) {
  return addZooming(view, chart(view, {
    name, height, events: 'select span', isShown: (node) => node.start != null,
    draw(marks, width) {
      const [from, to] = view.span;
      const x = linearScale(view.span, [MARGIN.left, width - MARGIN.right]);
      const bar = (kind, start, end, top, bottom, target) => {
        if (end >= from && start <= to)
          marks.box(kind, x(Math.max(start, from)), top, x(Math.min(end, to)), bottom, target);
      };
      const {start, end} = view.nodes[view.selected] ?? {};
      if (start != null) bar('selected band', start, end, MARGIN.top - 6, height - MARGIN.bottom);
      const ticks = x.ticks(width / 110, 1 / view.milliseconds(1));
      const text = (cycles) => Number(view.milliseconds(cycles).toPrecision(8));
      return [xAxis(x, ticks, text, 'milliseconds', width, height), draw(marks, width, bar, x)];
    },
  }));
}

function stallsOf(instruction) {
  return Object.entries(instruction.spent_cycles).filter(([kind]) => !WORK.includes(kind));
}

function drawInstruction(view, index, lanes, bar) {
  const instruction = view.report.instructions[index];
  const {node, unit, start, end, core} = instruction;
  const [top, bottom] = lanes.get(unit === 'dma' ? 'DMA' : core);
  const stalls = stallsOf(instruction);
  const target = {node, instruction: index, text: () => [
    view.title(node), `instruction ${index}, ${instruction.text.split(' ')[0]}: ${view.duration(end - start)}`,
    ...stalls.map(([kind, cycles]) => `stall, ${phrase(kind)}: ${view.duration(cycles)}`)].join('\n')};
  bar(unit === 'dma' ? 'dma' : node % 2 ? 'npu other' : 'npu', start, end, top, bottom, target);
  if (node === view.selected) bar('selected', start, end, top, bottom);
  // Where within a kernel it waits is not recorded, only for how long.
  const stalled = sum(stalls.map(([, cycles]) => cycles));
  const charged = sum(Object.values(instruction.spent_cycles));
  const [ceiling, floor] = lanes.get('Stalls');
  if (unit !== 'dma' && stalled > 0)
    bar('stall', end - charged, end, floor - (floor - ceiling) * stalled / charged, floor, target);
}

function timelineSection(view) {
  const {instructions, idle_gaps: gaps = [], hand_overs: handOvers = []} = view.report;
  const cores = [...new Set((instructions ?? [{core: 0}]).map(({core}) => core))].sort((a, b) => a - b);
  const names = ['CPU', ...(handOvers.length ? cores : []), ...(instructions ? ['DMA', 'Stalls'] : [])];
  const pitch = names.length > 8 ? 18 : 34;
  const lanes = new Map(names.map((name, i) => [name, [MARGIN.top + i * pitch, MARGIN.top + (i + 0.8) * pitch]]));
  const laneName = (name) => (typeof name === 'string' ? name : cores.length > 1 ? `Core ${name}` : 'Compute');
  const draw = (marks, width, bar) => {
    for (const [start, end] of handOvers)
      bar('neutral', start, end, ...lanes.get('CPU'), {text: () => `starting the NPU: ${view.duration(end - start)}`});
    view.nodes.forEach(({device, start, end, cycles}, node) => {
      if (start == null || (instructions && device === 'npu')) return;
      bar(device, start, end, ...lanes.get(device === 'npu' ? 0 : 'CPU'),
        {node, text: () => `${view.title(node)}\n${view.duration(cycles)}`});
    });
    instructions?.forEach(({unit}, index) => unit !== 'queue' && drawInstruction(view, index, lanes, bar));
    for (const {start, end, cause, instruction} of gaps) {
      bar('stall', start, end, ...lanes.get('Stalls'), {node: instructions[instruction]?.node, instruction,
        text: () => `nothing computes, ${phrase(cause)}: ${view.duration(end - start)}`});
    }
    return [...lanes].map(([name, [top, bottom]]) => label(MARGIN.left - 8, (top + bottom) / 2 + 4, laneName(name), 'end'));
  };
  return section('timeline', 'Timeline',
    'One inference. The NPU is simulated and the CPU estimated. A full-height stall means that nothing ' +
    'computes; a lower one is the share of a kernel’s time that it waits. Drag to pan, and Ctrl+scroll to zoom.' +
    (handOvers.length && !instructions ? ' This program is too long to show by instruction: `tensorglass profile --trace` does.' : ''),
    zoomButtons(view),
    legend([['npu', 'kernel on the NPU'], ['dma', 'DMA transfer'], ['stall', 'stall'], ['cpu', 'layer on the CPU'],
      ['neutral', 'starting the NPU']]),
    timeChart(view, 'Timeline', MARGIN.top + names.length * pitch + MARGIN.bottom, draw));
}

function touches(tensor, node) {
  return tensor.writers.includes(node) || tensor.readers.includes(node);
}

function memorySection(view) {
  const {tensors, memories, sram_limit_bytes: limit} = view.report;
  const sram = memories.find((memory) => memory.is_sram);
  const held = tensors.filter((tensor) => tensor.memory === sram.name && tensor.kind !== 'constant');
  if (!held.length) return null;
  const used = largest(held.map((tensor) => tensor.address + tensor.bytes));
  const showsLimit = limit != null && limit < 1.5 * used;
  const height = 300;
  const draw = (marks, width, bar) => {
    const most = Math.max(used, showsLimit ? limit : 0);
    const y = linearScale([0, most], [height - MARGIN.bottom, MARGIN.top + 8]);
    for (const tensor of held) {
      const node = tensor.writers.at(-1) ?? tensor.readers[0];
      const place = [tensor.start, tensor.end, y(tensor.address + tensor.bytes), y(tensor.address)];
      const kind = {staged: 'dma', feature_map: node % 2 ? 'npu other' : 'npu'}[tensor.kind] ?? 'cpu';
      bar(kind + ' outlined', ...place, {node, text: () =>
        `${shortened(tensor.name, 48)}\n${phrase(tensor.kind)}, ${size(tensor.bytes)} at ${tensor.address}, ${tensor.layout}`});
      if (touches(tensor, view.selected)) bar('selected', ...place);
    }
    const across = (bytes) => `M${MARGIN.left} ${y(bytes)}H${width - MARGIN.right}`;
    for (let at = sram.bank_bytes; at < most; at += sram.bank_bytes) marks.add('line dotted', across(at));
    if (showsLimit) marks.add('line dashed', across(limit));
    return yAxis(y, y.ticks(6, sizeUnit(most)), size, 'address', width);
  };
  return section('memory', 'SRAM map',
    `Each box is a tensor: where it lies, and for how long (simulated). The highest ends at ${size(used)}. ` +
    'Boxes overlap where a layer writes over input that it has finished with.',
    zoomButtons(view),
    legend([['npu', 'a layer’s result'], ['dma', 'weights, copied in by DMA'], ['cpu', 'input, output, or shared with the CPU'],
      showsLimit && ['line dashed', 'the SRAM’s size', 'line'], sram.bank_bytes < used && ['line dotted', 'a bank’s end', 'line']]),
    timeChart(view, 'SRAM map', height, draw));
}

function bandwidthSection(view) {
  const {memories, profile} = view.report;
  const pitch = 96;
  const draw = (marks, width, bar) => memories.map((memory, lane) => {
    const top = MARGIN.top + lane * pitch + 14;
    const y = linearScale([0, 1], [top + pitch - 26, top]);
    const step = view.cycles / memory.bandwidth_shares.length;
    memory.bandwidth_shares.forEach((share, i) => {
      const node = () => view.nodes.findIndex(({end}) => end > (i + 0.5) * step);
      if (share > 0) bar('npu', i * step, (i + 1) * step, y(share), y(0), {
        get node() { return node() < 0 ? null : node(); },
        text: () => `${memory.name}: ${percent(share)} of its rate`});
    });
    const rate = figure(memory.bytes_per_cycle * profile.clock_hz / 1e9);
    return [yAxis(y, [0, 0.5, 1], percent, '', width), label(MARGIN.left, top - 6,
      `${memory.name}: 100% is ${rate} GB/s; ${size(profile.traffic_bytes[memory.name])} in all`, 'start', 'label strong')];
  });
  return section('bandwidth', 'Bandwidth',
    'How much of each memory’s rate the NPU uses (simulated). Where one stays near 100%, that memory sets the pace.',
    zoomButtons(view), timeChart(view, 'Bandwidth', MARGIN.top + memories.length * pitch + MARGIN.bottom - 12, draw));
}
