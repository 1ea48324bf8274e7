// The layer table. It shows a page at a time, so that thousands of layers cost nothing to open.

const PAGE_ROWS = 100;

/** Each has a title, the value to sort by, and perhaps its text; numbers go to the right. */
function layerColumns(view) {
  const all = [
    ['#', (node, index) => index, String],
    ['Layer', (node) => node.name],
    ['Operator', (node) => node.op],
    ['Runs on', (node) => DEVICES[node.device]],
    ['Time', (node) => node.cycles, (cycles) => view.duration(cycles)],
    ['Share', (node) => (node.cycles == null ? null : node.cycles / view.cycles), percent],
    ['MAC use', (node) => node.mac_utilisation, percent],
    ['Mostly', (node) => node.bound && phrase(node.bound)],
    ['SQNR', (node) => node.error?.sqnr_db, decibels],
    ['Of the noise', (node, index) => view.diagnosed.get(index)?.share, percent],
  ];
  return all.filter(([, value]) => view.nodes.some((node, index) => value(node, index) != null));
}

function layerRow(view, columns, index) {
  const node = view.nodes[index];
  const cells = columns.map(([title, value, text]) => {
    const found = value(node, index);
    if (title === 'Layer') return html('td', {}, button(brief(found || '(no name)', 36), null, {class: 'name', title: printable(found)}));
    return html('td', {class: text && 'number'}, found == null ? '–' : text ? text(found) : found);
  });
  return html('tr', {'data-node': index, onclick: () => view.select(index)}, cells);
}

class LayerTable {
  constructor(view) {
    this.view = view;
    this.columns = layerColumns(view);
    [this.column, this.direction, this.first] = [0, 1, 0];
    this.search = html('input', {type: 'search', 'aria-label': 'Search layers', placeholder: 'Search by name, operator, device or reason',
      oninput: () => this.arrange()});
    this.count = html('span', {role: 'status'});
    this.turners = [button('Previous', () => this.turnTo(this.first - PAGE_ROWS)), button('Next', () => this.turnTo(this.first + PAGE_ROWS))];
    this.heads = this.columns.map(([title, , text], column) =>
      html('th', {scope: 'col', class: text && 'number'}, button(title, () => this.sortBy(column))));
    this.body = html('tbody');
    this.frame = html('div', {class: 'scroll'}, html('table', {}, html('thead', {}, html('tr', {}, this.heads)), this.body));
    this.arrange();
    view.on('select', () => this.reveal());
  }

  /** Figures start with the largest, and words with the first. */
  sortBy(column) {
    this.direction = column === this.column ? -this.direction : column > 0 && this.columns[column][2] ? -1 : 1;
    this.column = column;
    this.arrange();
  }

  arrange() {
    const {nodes} = this.view;
    const wanted = this.search.value.trim().toLowerCase();
    const matches = (node) => [node.name, node.op, DEVICES[node.device], node.reason ?? '', ...(node.folded ?? [])]
      .some((text) => text.toLowerCase().includes(wanted));
    const keys = nodes.map(this.columns[this.column][1]);
    this.order = [...nodes.keys()].filter((index) => matches(nodes[index])).sort((a, b) =>
      (keys[a] == null) - (keys[b] == null) || this.direction * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
    this.heads.forEach((head, column) => head.setAttribute('aria-sort',
      column !== this.column ? 'none' : this.direction > 0 ? 'ascending' : 'descending'));
    this.turnTo(0);
  }

  turnTo(first) {
    const page = this.order.slice(this.first = first, first + PAGE_ROWS);
    refill(this.body, page.map((index) => layerRow(this.view, this.columns, index)));
    refill(this.count, page.length ? `${first + 1}–${first + page.length} of ${this.order.length}` : 'No layer matches');
    this.turners[0].disabled = first === 0;
    this.turners[1].disabled = first + PAGE_ROWS >= this.order.length;
    for (const turner of this.turners) turner.hidden = this.order.length <= PAGE_ROWS;
    this.frame.scrollTop = 0;
    this.mark();
  }

  mark() {
    this.body.querySelector('.selected')?.classList.remove('selected');
    const row = this.body.querySelector(`[data-node="${this.view.selected}"]`);
    row?.classList.add('selected');
    return row;
  }

  reveal() {
    const place = this.order.indexOf(this.view.selected);
    const first = place - place % PAGE_ROWS;
    if (place >= 0 && first !== this.first) this.turnTo(first);
    const [row, {frame}] = [this.mark(), this];
    if (row && (row.offsetTop < frame.scrollTop + 40 || row.offsetTop > frame.scrollTop + frame.clientHeight - 30))
      frame.scrollTop = row.offsetTop - frame.clientHeight / 2;
  }
}

function layersSection(view) {
  const table = new LayerTable(view);
  return section('layers', 'Layers', 'Choose a heading to sort.' + (view.report.memories ?
    ' Times on the NPU are simulated, and on the CPU estimated. MAC use is the share of the NPU’s peak that a layer gets.' :
    view.cycles ? ' Times are estimated.' : ''),
  html('div', {class: 'tools'}, table.search, table.count, table.turners), table.frame);
}
