const drawnFor = new Map();

// Runs `action` unless the last call of that name had the same inputs, so that videos play on while the rest changes.
function onChange(name, inputs, action) {
  const now = JSON.stringify(inputs);
  if (drawnFor.get(name) !== now) action();
  drawnFor.set(name, now);
}

function drawChoices({ dataset, task, column, shared }) {
  const tasks = Object.keys(dataset.boards);
  const button = (name, index) => el("button", { id: `task-${index}`, "aria-pressed": name === task, click: () => go({ task: name }) }, name);
  $("#suite").value = dataset.key;
  fill($("#task"), tasks.length > 1 && tasks.map(button));
  fill($("#metric"), dataset.columns.map(({ name, title }) => el("option", { value: name }, title))).hidden = !column;
  $("#metric").value = column?.name;
  $("#shared").checked = shared;
  $("#shared").parentNode.hidden = !dataset.shared;
  fill($("#banner"), dataset.banner).hidden = !dataset.banner;
}

function draw() {
  const view = currentView();
  const focused = document.activeElement.id;
  onChange("boards", [view.dataset.key, view.task, view.shared, view.column?.name, view.sort, view.reverse, innerWidth], () => {
    for (const part of [drawChoices, drawVerdict, drawDistrust, drawLeaderboard, drawTasks, drawCharts, drawTableNotice]) part(view);
  });
  matchAddressTo(view, drawSamples(view));
  document.getElementById(focused)?.focus({ preventScroll: true });
}

// An address that names a sample leads to its videos. Choosing one in the list moves nothing.
function drawLink() {
  draw();
  if (currentView().sample) $("#samples").lastElementChild.scrollIntoView();
}

const listen = (id, event, action) => $(id).addEventListener(event, ({ target }) => action(target));
listen("#suite", "change", ({ value }) => go({ suite: value, task: null, sample: null }));
listen("#metric", "change", ({ value }) => go({ metric: value, sort: null, reverse: null }));
listen("#shared", "change", ({ checked }) => go({ shared: checked && "1" }));
listen("#order", "change", ({ value }) => go({ order: value, sample: null }));
listen("#find", "input", ({ value }) => go({ find: value }, { replace: true }));
// A click on the sample that is shown already changes nothing in the list, and must still name it in the address.
for (const event of ["change", "click"]) {
  listen("#sample-list", event, () => {
    const [{ dataset, sample }, chosen] = [currentView(), $("#sample-list").value];
    if (chosen && chosen !== sample) go({ suite: dataset.key, sample: chosen });
  });
}
addEventListener("hashchange", drawLink);
addEventListener("resize", draw);

fill($("#suite"), data.datasets.map(({ key, name }) => el("option", { value: key }, name)));
drawLink();
