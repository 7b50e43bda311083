// The address is the page's only state, so reloading it, going back and sending it all give the same view.

const MOST_SHOWN_AT_FIRST = 8;

function currentView() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const holders = asked.has("suite") ? [] : data.datasets.filter((one) => one.samples.some(({ id }) => id === asked.get("sample")));
  const dataset = data.datasets.find((one) => one.key === asked.get("suite")) ?? holders[0]
    ?? data.datasets.find((one) => one.columns.some((column) => column.ofMemory)) ?? data.datasets[0];
  const shared = asked.has("shared") && dataset.shared != null;
  const boards = shared ? dataset.shared : dataset.boards;
  const task = Object.hasOwn(boards, asked.get("task")) ? asked.get("task") : "all";
  const methods = boards.all.rows.map((row) => row.method);
  const scored = boards.all.rows.filter((row) => row.scored).map((row) => row.method);
  const picked = methods.filter((method) => asked.getAll("show").includes(method));
  return {
    dataset, shared, task, methods,
    board: boards[task],
    column: dataset.columns.find((one) => one.name === asked.get("metric")) ?? dataset.columns.find((one) => one.ofMemory) ?? dataset.columns[0],
    sort: asked.get("sort"),
    reverse: asked.has("reverse"),
    order: methods.find((method) => method === asked.get("order")),
    find: asked.get("find") ?? "",
    sample: asked.get("sample"),
    shown: picked.length ? picked : (scored.length ? scored : methods).slice(0, MOST_SHOWN_AT_FIRST),
  };
}

// A value may be a list. An empty one leaves the address.
function addressWith(changes) {
  const asked = new URLSearchParams(location.hash.slice(1));
  for (const [name, values] of Object.entries(changes)) {
    asked.delete(name);
    for (const value of [values].flat().filter(Boolean)) asked.append(name, value);
  }
  return `#${asked}`;
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", addressWith(changes));
  draw();
}

// Where the address asks for what the page cannot show, as for a sample that a filter hides, it comes to name what is shown.
function matchAddressTo(view, sample) {
  const asked = new URLSearchParams(location.hash.slice(1));
  const shown = {
    suite: view.dataset.key, task: view.task, metric: view.column?.name, order: view.order, shared: view.shared && "1", show: view.shown, sample,
  };
  const differs = ([name, values]) => asked.has(name) && asked.getAll(name).join() !== [values].flat().join();
  const corrections = Object.fromEntries(Object.entries(shown).filter(differs));
  // The sample may be all that says which suite this is.
  if ("sample" in corrections) corrections.suite = view.dataset.key;
  if (Object.keys(corrections).length) history.replaceState(null, "", addressWith(corrections));
}
