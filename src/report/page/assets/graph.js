// The graph, folded into rows that run left and right in turn, so that a long chain stays readable.

const BOX = {width: 118, height: 47, across: 136, down: 57, betweenRows: 22};
const NEAR = 1000;

/** Each layer is one step after its latest input. Gives the boxes' centres, and the height. */
function layOut(nodes, width) {
  const columns = Math.max(Math.floor((width - 8) / BOX.across), 1);
  const steps = [];
  const stepOf = [];
  nodes.forEach((node, index) => {
    stepOf[index] = largest(node.inputs.map((input) => stepOf[input] + 1));
    (steps[stepOf[index]] ??= []).push(index);
  });
  const places = [];
  let top = 20;
  for (let row = 0; row * columns < steps.length; row++) {
    const own = steps.slice(row * columns, (row + 1) * columns);
    own.forEach((step, column) => step.forEach((index, lane) => {
      const x = ((row % 2 ? columns - 1 - column : column) + 0.5) * (width - 8) / columns + 4;
      places[index] = {x, y: top + lane * BOX.down + BOX.height / 2, row, step: stepOf[index]};
    }));
    top += largest(own.map((step) => step.length)) * BOX.down + BOX.betweenRows;
  }
  return [places, top - BOX.betweenRows];
}

function edgePath(from, to) {
  const [halfWidth, halfHeight] = [BOX.width / 2, BOX.height / 2];
  if (from.row !== to.row) {
    const [y1, y2] = [from.y + halfHeight, to.y - halfHeight];
    const shift = to.step - from.step > 1 ? 20 : 0;
    return `M${from.x + shift} ${y1}C${from.x + shift} ${y1 + 22} ${to.x + shift} ${y2 - 26} ${to.x + shift} ${y2}`;
  }
  if (to.step - from.step > 1) {
    const [y1, y2] = [from.y - halfHeight, to.y - halfHeight];
    return `M${from.x} ${y1}C${from.x} ${y1 - 22} ${to.x} ${y2 - 24} ${to.x} ${y2}`;
  }
  const side = to.x > from.x ? halfWidth : -halfWidth;
  return `M${from.x + side} ${from.y}L${to.x - side} ${to.y}`;
}

function nodeBox(view, index, {x, y}, mostCycles) {
  const node = view.nodes[index];
  const isFused = node.fusion_group != null;
  const tag = isFused ? `F${node.fusion_group + 1}` : DEVICES[node.device];
  const group = isFused ? ` fused-${node.fusion_group % 3}` : '';
  return svg('g', {class: `node on-${node.device}${group}`, 'data-node': index,
    transform: `translate(${x - BOX.width / 2} ${y - BOX.height / 2})`},
  svg('rect', {width: BOX.width, height: BOX.height, rx: node.device === 'npu' ? 8 : 0}),
  label(6, 15, node.op.length > 15 ? node.op.slice(0, 14) + '…' : node.op, 'start', 'op'),
  label(6, 29, brief(node.name, 16)), label(BOX.width - 5, 42, `#${index} ${tag}`, 'end', 'label small'),
  node.cycles > 0 && svg('path', {class: 'cost', d: `M6 39h${(BOX.width - 68) * node.cycles / mostCycles}`}));
}

/** Only the part near `top` is drawn, since thousands of labels are slow to lay out. */
function graphPart(view, places, top) {
  const isNear = (from, to) => to.y > top - NEAR && from.y < top + 2 * NEAR;
  const mostCycles = largest(view.nodes.map((node) => node.cycles ?? 0));
  return [
    svg('marker', {id: 'arrow', refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: 'auto'},
      svg('path', {d: 'M0 0L6 3L0 6z', class: 'arrow'})),
    view.nodes.map((node, index) => node.inputs.map((input) => isNear(places[input], places[index]) &&
      svg('path', {class: 'edge', d: edgePath(places[input], places[index])}))),
    places.map((place, index) => isNear(place, place) && nodeBox(view, index, place, mostCycles))];
}

function graphSection(view) {
  const picture = svg('svg', {width: '100%', 'aria-hidden': true});
  const frame = html('div', {class: 'chart graph', role: 'group', 'aria-label': 'Graph', tabindex: 0}, picture);
  let [places, drawnAt] = [[], null];
  const draw = () => {
    if (drawnAt == null || Math.abs(frame.scrollTop - drawnAt) > NEAR / 2)
      refill(picture, graphPart(view, places, drawnAt = frame.scrollTop));
    picture.querySelector('.selected')?.classList.remove('selected');
    picture.querySelector(`[data-node="${view.selected}"]`)?.classList.add('selected');
  };
  const mark = () => {
    const y = places[view.selected]?.y;
    if (y < frame.scrollTop + BOX.height || y > frame.scrollTop + frame.clientHeight - BOX.height)
      frame.scrollTop = y - frame.clientHeight / 2;
    if (places.length) draw();
  };
  // A new size within the observer's call would be reported as a loop.
  onWidth(frame, (width) => requestAnimationFrame(() => {
    let height;
    [places, height] = layOut(view.nodes, width);
    picture.setAttribute('height', height);
    drawnAt = null;
    mark();
  }));
  const nodeAt = (event) => event.target.closest('[data-node]')?.dataset.node;
  fill(frame, {
    onscroll: draw,
    onclick: (event) => nodeAt(event) && view.select(Number(nodeAt(event))),
    onpointermove: (event) => showTip(event, nodeAt(event) && view.title(nodeAt(event))),
    onpointerleave: (event) => showTip(event, null),
  }, []);
  stepByKeys(view, frame, () => true);
  view.on('select', mark);
  const has = (test) => view.nodes.some(test);
  return section('graph', 'Graph', 'Follow the arrows: the rows run left and right in turn. Choose a layer to mark it in every chart.',
    legend([has((node) => node.device === 'npu') && ['key on-npu', 'on the NPU'],
      has((node) => node.fusion_group != null) && ['key fused-0', 'F1, F2…: NPU layers that run together, in stripes'],
      has((node) => node.device === 'cpu') && ['key on-cpu', 'on the CPU'],
      has((node) => node.device === 'application') && ['key on-application', 'left to your code'],
      has((node) => node.cycles > 0) && ['cost', 'time, against the slowest layer', 'line']]),
    frame);
}
