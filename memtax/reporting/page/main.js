const hasScores = (dataset, metric) => Object.values(dataset.groups).some(({ rows }) => rows.some((row) => row.scores[metric]));

function draw(dataset, group, metric) {
  const metrics = Object.keys(data.metrics).filter((id) => hasScores(dataset, id));
  if (!(group in dataset.groups)) group = "all";
  if (!metrics.includes(metric)) metric = metrics[0] ?? metric;

  const choice = (id, options, chosen, name, choose) => {
    const button = (option) => el("button", {
      "aria-pressed": option === chosen,
      click: () => {
        choose(option);
        $(`${id} [aria-pressed=true]`).focus({ preventScroll: true });
      },
    }, name(option));
    fill($(id), options.map(button));
  };
  choice("#datasets", data.datasets, dataset, (one) => one.name, (one) => draw(one, group, metric));
  choice("#groups", Object.keys(dataset.groups), group, (one) => one, (one) => draw(dataset, one, metric));
  choice("#metrics", metrics, metric, (one) => data.metrics[one], (one) => draw(dataset, group, one));

  const board = dataset.groups[group];
  $("#demo").hidden = !dataset.demo;
  drawLeaderboard(board, metric, -1);
  drawEffects(dataset, group, metric);
  drawTimeline(board, metric);
  drawSpeed(board, metric);
  drawSamples(dataset, group, metric);
}

draw(data.datasets[0], "all", "ssim");
