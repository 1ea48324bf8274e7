// Numbers and names as people read them.

function figure(value) {
  if (value == null) return '–';
  const rounded = Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3));
  return rounded.toLocaleString('en', {maximumFractionDigits: 20});
}

function percent(share) {
  return share == null ? '–' : (100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0) + '%';
}

function size(bytes) {
  if (bytes < 1024) return Math.round(bytes) + '\xa0B';
  return bytes < 2 ** 20 ? figure(bytes / 1024) + '\xa0KiB' : figure(bytes / 2 ** 20) + '\xa0MiB';
}

function sizeUnit(bytes) {
  return bytes > 1.5 * 2 ** 20 ? 2 ** 20 : bytes > 4096 ? 1024 : 1;
}

function decibels(value) {
  return value == null ? '–' : value >= 200 ? 'exact' : value.toFixed(1) + ' dB';
}

/** Keeps the end, which is where generated names differ. */
function shortened(text, most) {
  const letters = [...text];
  return letters.length <= most ? text : '…' + letters.slice(1 - most).join('');
}

/**
 * A layer's name in `most` letters. TFLite joins the names of merged layers with ";", and of a path
 * the part that is numbered says most.
 */
function brief(name, most) {
  const first = name.split(';')[0];
  const start = [...first.matchAll(/[^/]*[_.]\d+[^/]*\//g)].at(-1)?.index;
  if (first.length <= most || start == null || first.length - start < most) return shortened(first, most);
  const letters = [...first.slice(start)];
  const head = Math.max(first.indexOf('/', start) - start - most + 2, 0);
  return (start + head > 0 ? '…' : '') + letters.slice(head, head + most - 2).join('') + '…';
}

const DEVICES = {npu: 'NPU', cpu: 'CPU', application: 'your code'};

const PHRASES = {
  mac_array: 'multiplying',
  output_unit: 'output unit',
  weight_decoder: 'decoding weights',
  weight_reads: 'reading weights',
  input_reads: 'reading inputs',
  output_writes: 'writing results',
  transfer: 'waiting for DMA',
  commands: 'reading commands',
  cpu: 'CPU',
  dma: 'DMA',
  hand_over: 'starting the NPU',
  staged: 'copied by DMA',
  feature_map: 'result',
  shared: 'shared with the CPU',
};

function phrase(key) {
  return PHRASES[key] ?? key.replaceAll('_', ' ');
}

/** The parts of `spent_cycles` that are work; the others are stalls. */
const WORK = ['mac_array', 'output_unit', 'vector_unit', 'scalar_unit'];

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function largest(numbers, least = 0) {
  return numbers.reduce((most, number) => Math.max(most, number), least);
}

function smallest(numbers) {
  return numbers.reduce((least, number) => Math.min(least, number), Infinity);
}
