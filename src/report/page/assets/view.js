/** One report, and what all of its charts share: the selection and the visible span of time. */
class View extends EventTarget {
  constructor(report) {
    super();
    this.report = report;
    this.nodes = report.nodes ?? [];
    this.cycles = report.profile?.cycles ?? 0;
    this.span = [0, this.cycles];
    this.selected = null;
    this.instruction = null;
    this.readers = this.nodes.map(() => []);
    this.nodes.forEach((node, index) => node.inputs.forEach((i) => this.readers[i].push(index)));
    this.diagnosed = new Map((report.diagnosis?.layers ?? []).map((layer) => [layer.node, layer]));
  }

  on(names, listener) {
    for (const name of names.split(' ')) this.addEventListener(name, listener);
  }

  select(node, instruction = null) {
    this.selected = node;
    this.instruction = instruction;
    const {start, end} = this.nodes[node] ?? {};
    if (end < this.span[0] || start > this.span[1]) this.zoom(1, (start + end) / 2, 0.5);
    this.dispatchEvent(new Event('select'));
  }

  /** To the next or the previous layer for which `isShown` holds. */
  step(direction, isShown) {
    let index = (this.selected ?? -1) + direction;
    while (this.nodes[index] && !isShown(this.nodes[index])) index += direction;
    if (this.nodes[index]) this.select(index);
  }

  show(start, end) {
    const fewestCycles = 50;
    const length = Math.min(Math.max(end - start, fewestCycles), this.cycles);
    const from = Math.min(Math.max(start, 0), this.cycles - length);
    this.span = [from, from + length];
    this.dispatchEvent(new Event('span'));
  }

  /** Puts `cycle` at `place`, from 0 at the left to 1 at the right. */
  zoom(factor, cycle = (this.span[0] + this.span[1]) / 2, place = 0.5) {
    const length = (this.span[1] - this.span[0]) / factor;
    this.show(cycle - place * length, cycle + (1 - place) * length);
  }

  milliseconds(cycles) {
    return cycles / this.report.profile.clock_hz * 1e3;
  }

  duration(cycles) {
    const ms = this.milliseconds(cycles);
    return ms >= 1 ? figure(ms) + ' ms' : figure(ms * 1e3) + ' µs';
  }

  title(index) {
    const node = this.nodes[index];
    return `#${index} ${node.op} ${brief(node.name, 48)}`;
  }

  /** A button that selects a layer, and brings the charts into view. */
  link(index) {
    const node = this.nodes[index];
    return button([html('b', {}, `#${index} ${shortened(node.op, 24)}`), ' ', brief(node.name, 24)], () => {
      this.select(index);
      const charts = document.getElementById('charts');
      if (charts.getBoundingClientRect().top > 0) charts.scrollIntoView();
    }, {class: 'chip', title: printable(node.name), 'data-node': index});
  }
}
