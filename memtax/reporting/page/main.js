const drawnFor = new Map();

// Runs `action` unless the last call of that name had the same inputs, so that videos play on while the rest changes.
function onChange(name, inputs, action) {
  const now = JSON.stringify(inputs);
  if (drawnFor.get(name) !== now) action();
  drawnFor.set(name, now);
}

function drawChoices({ dataset, task, column, shared }) {
  const buttons = (id, options, chosen, changes) =>
    fill($(`#${id}`), options.length > 1 && options.map(([value, title], index) =>
      el("button", { id: `${id}-${index}`, "aria-pressed": value === chosen, click: () => go({ [id]: value, ...changes }) }, title)));
  $("#suite").value = dataset.key;
  buttons("task", Object.keys(dataset.boards).map((name) => [name, name]), task, {});
  buttons("metric", dataset.columns.map(({ name, title }) => [name, title]), column?.name, { sort: null, reverse: null });
  $("#shared").checked = shared;
  $("#shared").parentNode.hidden = !dataset.shared;
  fill($("#banner"), dataset.banner).hidden = !dataset.banner;
}

function draw() {
  const view = currentView();
  const focused = document.activeElement.id;
  onChange("boards", [view.dataset.key, view.task, view.shared, view.column?.name, view.sort, view.reverse, innerWidth], () => {
    for (const part of [drawChoices, drawVerdict, drawDistrust, drawLeaderboard, drawTasks, drawCharts]) part(view);
  });
  drawSamples(view);
  document.getElementById(focused)?.focus({ preventScroll: true });
}

const listen = (id, event, action) => $(id).addEventListener(event, ({ target }) => action(target));
listen("#suite", "change", ({ value }) => go({ suite: value, task: null, sample: null }));
listen("#shared", "change", ({ checked }) => go({ shared: checked && "1" }));
listen("#order", "change", ({ value }) => go({ order: value, sample: null }));
listen("#find", "input", ({ value }) => go({ find: value }, { replace: true }));
listen("#sample-list", "change", ({ value }) => go({ sample: value }));
addEventListener("hashchange", draw);
addEventListener("resize", draw);

fill($("#suite"), data.datasets.map(({ key, name }) => el("option", { value: key }, name)));
draw();
