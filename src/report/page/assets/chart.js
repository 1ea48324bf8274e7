// What the charts share: scales, axes, legends, and the handling of pointer and keys.

const MARGIN = {left: 84, right: 16, top: 12, bottom: 40};

function linearScale([from, to], [left, right]) {
  const scale = (value) => left + (value - from) / (to - from || 1) * (right - left);
  scale.invert = (place) => from + (place - left) / (right - left) * (to - from);
  /** Round numbers of `unit`s. */
  scale.ticks = (count, unit = 1) => {
    const least = (to - from || 1) / unit / count;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = unit * power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    const ticks = [];
    for (let i = Math.ceil(from / step); i * step <= to * (1 + 1e-12); i++) ticks.push(i * step);
    return ticks;
  };
  return scale;
}

function logScale([from, to], range) {
  const inner = linearScale([Math.log10(from), Math.log10(to)], range);
  const scale = (value) => inner(Math.log10(value));
  scale.ticks = (count) => inner.ticks(count).filter(Number.isInteger).map((power) => 10 ** power);
  return scale;
}

function label(x, y, text, anchor = 'start', kind = 'label') {
  return svg('text', {x, y, 'text-anchor': anchor, class: kind}, text);
}

function xAxis(x, ticks, text, title, width, height) {
  const y = height - MARGIN.bottom;
  return [
    ticks.map((tick) => [
      svg('path', {class: 'grid', d: `M${x(tick)} ${MARGIN.top}V${y + 4}`}),
      label(x(tick), y + 17, text(tick), 'middle')]),
    label((MARGIN.left + width - MARGIN.right) / 2, height - 5, title, 'middle')];
}

function yAxis(y, ticks, text, title, width) {
  const middle = ticks.length ? (y(ticks[0]) + y(ticks.at(-1))) / 2 : 0;
  return [
    ticks.map((tick) => [
      svg('path', {class: 'grid', d: `M${MARGIN.left - 4} ${y(tick)}H${width - MARGIN.right}`}),
      label(MARGIN.left - 8, y(tick) + 4, text(tick), 'end')]),
    title && svg('g', {transform: `translate(12 ${middle}) rotate(-90)`}, label(0, 0, title, 'middle'))];
}

/** Many shapes as one path for each class, which stays quick with tens of thousands of them. */
class Marks {
  paths = new Map();
  targets = [];

  /** `target`, if given, is what the pointer finds there: `text`, and perhaps `node`. */
  add(kind, path, box, target) {
    this.paths.set(kind, (this.paths.get(kind) ?? '') + path);
    if (target) this.targets.push([box, target]);
  }

  box(kind, left, top, right, bottom, target) {
    const [w, h] = [Math.max(right - left, 0.7), Math.max(bottom - top, 0.7)];
    const path = `M${left.toFixed(1)} ${top.toFixed(1)}h${w.toFixed(1)}v${h.toFixed(1)}h-${w.toFixed(1)}z`;
    this.add(kind, path, [left, top, left + w, top + h], target);
  }

  dot(kind, x, y, r, target) {
    this.add(kind, `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
      [x - r, y - r, x + r, y + r], target);
  }

  triangle(kind, x, y, r, target) {
    this.add(kind, `M${x} ${y - r}l${r} ${2 * r}h${-2 * r}z`, [x - r, y - r, x + r, y + r], target);
  }

  /** The selection goes on top. */
  elements() {
    return [...this.paths].sort(([a], [b]) => a.includes('selected') - b.includes('selected'))
      .map(([kind, d]) => svg('path', {class: kind, d}));
  }

  /** The nearest within a few pixels; of several, the last. */
  at(x, y) {
    let [best, least] = [null, 5];
    for (const [[left, top, right, bottom], target] of this.targets) {
      const distance = Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
      if (distance <= least) [best, least] = [target, distance];
    }
    return best;
  }
}

/** `entries` are a class, a text and perhaps "dot", "triangle" or "line". */
function legend(entries) {
  return html('ul', {class: 'legend'}, entries.filter(Boolean).map(([kind, text, shape]) => {
    const marks = new Marks();
    if (shape === 'line') marks.add(kind, 'M0 7H20');
    else if (shape) marks[shape](kind, 10, 7, 5);
    else marks.box(kind, 1, 1, 19, 13);
    return html('li', {}, svg('svg', {width: 20, height: 14, 'aria-hidden': true}, marks.elements()), text);
  }));
}

/** Fills that tell marks apart without colour. */
function patterns() {
  const pattern = (id, ground, d) => svg('pattern', {id, width: 6, height: 6, patternUnits: 'userSpaceOnUse'},
    svg('rect', {width: 6, height: 6, class: ground}), svg('path', {d, class: 'hatch'}));
  return svg('svg', {width: 0, height: 0, class: 'patterns', 'aria-hidden': true},
    pattern('cpu-fill', 'cpu-ground', 'M-1 1L1 -1M0 6L6 0M5 7L7 5'),
    pattern('stall-fill', 'stall-ground', 'M-1 5L1 7M0 0L6 6M5 -1L7 1'),
    pattern('dma-fill', 'dma-ground', 'M2 3h2'));
}

function showTip(event, text) {
  const tip = document.getElementById('tip');
  tip.hidden = !text;
  if (!text) return;
  refill(tip, text);
  tip.style.left = Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20), 0) + 'px';
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + 'px';
}

function stepByKeys(view, element, isShown) {
  element.addEventListener('keydown', (event) => {
    const direction = {ArrowRight: 1, ArrowLeft: -1}[event.key];
    if (!direction || event.shiftKey || event.altKey) return;
    event.preventDefault();
    view.step(direction, isShown);
  });
}

/** Calls `draw(width)` once the element has a width, and whenever that changes. */
function onWidth(element, draw) {
  let known = 0;
  new ResizeObserver(() => {
    if (element.clientWidth > 0 && element.clientWidth !== known) draw(known = element.clientWidth);
  }).observe(element);
}

/**
 * `draw(marks, width)` adds marks and gives the axes and labels; it is called anew on `events`.
 * Arrow keys go through the layers for which `isShown` holds.
 */
function chart(view, {name, height, draw, isShown, events = 'select'}) {
  const picture = svg('svg', {width: '100%', height, 'aria-hidden': true});
  const frame = html('div', {class: 'chart', role: 'group', 'aria-label': name, tabindex: isShown && 0}, picture);
  let marks = new Marks();
  const redraw = () => {
    if (!frame.clientWidth) return;
    const behind = draw(marks = new Marks(), frame.clientWidth);
    refill(picture, behind, marks.elements());
  };
  const target = (event) => {
    const {left, top} = picture.getBoundingClientRect();
    return marks.at(event.clientX - left, event.clientY - top);
  };
  fill(frame, {
    onpointermove: (event) => showTip(event, target(event)?.text()),
    onpointerleave: (event) => showTip(event, null),
    onclick: (event) => {
      const found = frame.wasDragged ? null : target(event);
      if (found?.node != null) view.select(found.node, found.instruction);
    },
  }, []);
  if (isShown) stepByKeys(view, frame, isShown);
  onWidth(frame, redraw);
  view.on(events, redraw);
  return frame;
}
