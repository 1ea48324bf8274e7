// The panel for the selected layer, which leads on to its tensors, instructions and registers.

const LISTED_INSTRUCTIONS = 60;

function layerFacts(view, index) {
  const node = view.nodes[index];
  const diagnosed = view.diagnosed.get(index);
  const links = (indices) => indices.length > 0 && indices.map((one) => view.link(one));
  const spent = Object.entries(node.spent_cycles ?? {}).sort((a, b) => b[1] - a[1]).slice(0, 3);
  return facts([
    ['Runs on', DEVICES[node.device] + (node.fusion_group == null ? '' : `, in fusion group F${node.fusion_group + 1}`)],
    ['Because', node.reason],
    ['Result', node.output || null],
    ['Includes', node.folded?.map((name) => shortened(name, 40)).join(', ')],
    ['Rewritten', node.rewrites?.join(', then ')],
    ['Time', node.cycles != null ?
      `${view.duration(node.cycles)}, ${percent(node.cycles / view.cycles)} of all (${node.device === 'npu' ? 'simulated' : 'estimated'})` :
      node.device === 'npu' && view.cycles > 0 && 'none: it needs no kernel of its own'],
    ['Spent on', spent.length > 0 && spent.map(([kind, cycles]) => `${phrase(kind)} ${percent(cycles / node.cycles)}`).join(', ')],
    ['MACs', node.macs > 0 && figure(node.macs) + (node.device === 'npu' ? `, at ${percent(node.mac_utilisation)} of the peak` : '')],
    ['SQNR', node.error && decibels(node.error.sqnr_db)],
    ['Its type holds', node.error?.held?.map(figure).join(' to ')],
    ['Alone', diagnosed && `${decibels(diagnosed.own_sqnr_db)}; ${percent(diagnosed.share)} of the noise; ${percent(diagnosed.clipping_rate)} clipped`],
    ['Reads from', links(node.inputs)],
    ['Feeds', links(view.readers[index])],
  ]);
}

function tensorList(view, index) {
  const own = view.report.tensors.filter((tensor) => touches(tensor, index));
  const role = (tensor) => (tensor.kind === 'constant' ? 'constants' : tensor.kind === 'staged' ? 'DMA copy' :
    tensor.writers.includes(index) ? 'writes' : 'reads');
  return own.length > 0 && html('details', {id: 'tensors', open: ''}, html('summary', {}, `Tensors (${own.length})`),
    simpleTable(['', 'Shape', 'Size', 'Where'], own.map((tensor) => [role(tensor),
      tensor.dtype ? `${tensor.shape.join('×')} ${tensor.dtype} ${tensor.layout}` : '–',
      size(tensor.bytes), `${tensor.memory}+${tensor.address}`])));
}

/** What the commands up to an instruction have left in the registers. */
function registerTable(view, number) {
  const {instructions, call_starts: starts} = view.report;
  const state = Object.assign({}, ...instructions.slice(starts.findLast((start) => start <= number), number + 1).map((one) => one.registers));
  const rows = Object.keys(state).sort().map((name) => [
    name in instructions[number].registers ? html('b', {}, name + ' *') : name,
    state[name], state[name] < 0 ? '' : '0x' + state[name].toString(16)]);
  return html('div', {id: 'registers'}, html('h4', {}, `Instruction ${number}`), html('p', {}, html('code', {}, instructions[number].text)),
    html('h4', {}, 'Registers when it starts (* set for it)'), simpleTable(['Register', 'Value', 'Hex'], rows));
}

function instructionList(view, index) {
  const {instructions} = view.report;
  const own = [...instructions.keys()].filter((number) => instructions[number].node === index);
  if (!own.length) return null;
  const [list, registers] = [html('div', {class: 'instructions'}), html('div')];
  const open = (number) => {
    for (const entry of list.children) entry.setAttribute('aria-pressed', entry.dataset.number === String(number));
    refill(registers, registerTable(view, number));
  };
  const entry = (number) => button(`${number} ${instructions[number].text.split(' ')[0]}`, () => open(number), {class: 'chip', 'data-number': number});
  const listUpTo = (count) => refill(list, own.slice(0, count).map(entry),
    count < own.length && button(`${own.length - count} more`, () => listUpTo(own.length), {class: 'chip'}));
  listUpTo(Math.max(LISTED_INSTRUCTIONS, own.indexOf(view.instruction) + 1));
  open(view.instruction ?? own.find((number) => !['dma', 'queue'].includes(instructions[number].unit)) ?? own[0]);
  return html('details', {id: 'instructions', open: ''}, html('summary', {}, `Instructions (${own.length})`), list, registers);
}

function detailsPanel(view) {
  const announced = html('div', {'aria-live': 'polite'});
  const rest = html('div');
  const panel = html('aside', {id: 'details', 'aria-label': 'Selected layer', tabindex: 0}, announced, rest);
  const draw = () => {
    const [index, hadFocus] = [view.selected, panel.contains(document.activeElement)];
    const node = view.nodes[index];
    panel.classList.toggle('empty', !node);
    refill(announced, node ? [button('Close', () => view.select(null), {class: 'close'}),
      html('h2', {}, `#${index} ${node.op}`), html('p', {class: 'full-name'}, node.name)] :
      html('p', {class: 'note'}, 'Choose a layer in any chart to see its tensors, instructions and registers.'));
    refill(rest, node && [layerFacts(view, index), view.report.tensors && tensorList(view, index),
      view.report.instructions && instructionList(view, index)]);
    if (hadFocus) panel.focus({preventScroll: true});
  };
  view.on('select', draw);
  draw();
  return panel;
}
