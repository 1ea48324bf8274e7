// Puts the page together from the document that it holds, which is report.json.

function header(report, ...tools) {
  const save = () => {
    const json = new Blob([document.getElementById('report').textContent], {type: 'application/json'});
    html('a', {href: URL.createObjectURL(json), download: 'report.json'}).click();
  };
  const switchTheme = () => {
    const {dataset} = document.documentElement;
    const now = dataset.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light');
    dataset.theme = now === 'dark' ? 'light' : 'dark';
  };
  return html('header', {},
    html('div', {},
      html('h1', {title: printable(report.file)}, report.file.split('/').at(-1), html('span', {}, ' on '),
        report.target ?? `${report.targets.length} targets`),
      html('p', {class: 'note'}, `Tensorglass ${report.command}. Figures are simulated or estimated` +
        (report.observed ? ', but for those that were observed in a board’s log.' : '; none was measured on a chip.'))),
    html('div', {class: 'tools'}, tools, button('Light or dark', switchTheme), button('Save JSON', save)));
}

/** The layer that a reader would want first: one that a bad answer names, else the slowest. */
function firstSelection({nodes, report}) {
  const blamed = report.answers.find(({id, status, nodes: named}) => named.length && (status === 'bad' || id === 'accuracy'));
  const most = largest(nodes.map((node) => node.cycles ?? 0));
  return blamed?.nodes[0] ?? Math.max(nodes.findIndex((node) => node.cycles === most), 0);
}

function deploymentPage(report, ...tools) {
  const view = new View(report);
  const errors = errorsSection(view);
  const errorsLead = report.diagnosis || report.answers.some(({id, status}) => id === 'accuracy' && status === 'bad');
  const sections = [
    report.observed && observedSection(view), errorsLead && errors, graphSection(view), layersSection(view), view.cycles > 0 && timelineSection(view),
    report.tensors && memorySection(view), report.memories && bandwidthSection(view), report.memories && rooflineSection(view),
    !errorsLead && errors, report.schedule && report.memories && curveSection(view),
    report.quantisation?.compression && compressionSection(view), portsSection(report), termsSection()].filter(Boolean);
  show(header(report, ...tools), firstScreen(view),
    html('div', {id: 'charts'},
      html('nav', {'aria-label': 'Charts'}, sections.map((one) => html('a', {href: '#' + one.id}, one.firstChild.textContent)),
        html('span', {class: 'note'}, 'In a chart: ← → choose a layer, + − 0 zoom, Shift+← → pan')),
      html('div', {class: 'columns'}, html('div', {}, sections), detailsPanel(view))));
  // On a narrow screen the panel would cover the answers.
  if (view.nodes.length && matchMedia('(min-width: 1000px)').matches) view.select(firstSelection(view));
}

function comparisonPage(report) {
  const open = (row) => deploymentPage(row.report, button('← All targets', () => comparisonPage(report)));
  show(header(report), firstScreen(new View(report)), comparisonSection(report.targets, open));
}

function show(...parts) {
  const main = document.querySelector('main');
  const isFirst = !main.firstChild;
  refill(main, parts);
  if (isFirst) return;
  scrollTo(0, 0);
  main.focus({preventScroll: true});
}

{
  const report = JSON.parse(document.getElementById('report').textContent);
  fill(document.body, {}, [patterns(), html('main', {tabindex: -1}), html('div', {id: 'tip', hidden: ''})]);
  (report.targets ? comparisonPage : deploymentPage)(report);
}
