// The page that compares runs.

const RUNS = JSON.parse(byId("data").textContent);

function drawGaps() {
  const traces = RUNS.gaps.flatMap(({ dates, total, interval }, n) => {
    const [color, name] = [colour(RUNS.curves[n + 1].key), inert(`${RUNS.names[n + 1]} less ${RUNS.names[0]}`)];
    const line = { x: dates, y: total, name, mode: "lines", line: { color, width: 2.4 }, hovertemplate: "%{y:+.2%}" };
    if (!interval) return [line];
    const [estimate, low, high] = interval;
    const bar = { array: [high - estimate], arrayminus: [estimate - low], color, width: 8 };
    return [line, { x: [dates.at(-1)], y: [estimate], error_y: bar, mode: "markers", marker: { color, size: 9 }, showlegend: false, hoverinfo: "skip" }];
  });
  plot(byId("gaps"), traces, { yaxis: { ...shareAxis("Difference"), rangemode: "tozero" } }, drawGaps);
}

function listDisagreements(days) {
  const side = (name, n) => [name, null, ({ ticker, date, actions, reasons, right }) => el(
    "div.prose",
    link(RUNS.reports[n] + dayLink(ticker, date), actionMark(actions[n])),
    right[n] !== null && [" ", el(`span.${right[n] ? "right" : "wrong"}`, right[n] ? "right" : "wrong")],
    el("div.about", reasons[n]),
  ), true];
  const columns = [
    ["Date", "date", (day) => day.date],
    ["Ticker", "ticker", (day) => day.ticker, true],
    ["The stock then", "return", (day) => (day.return === null ? "n/a" : percent(day.return))],
    ...RUNS.names.map(side),
  ];
  showTable(byId("days"), "Disagreements", columns, days, location.hash.slice(1) || "date", (order) => (location.hash = order), 15);
}

const drawBoth = () => [drawEquity(RUNS.curves), drawGaps()];
unpacked("disagreements").json().then((days) => {
  if (!days.length) return;
  listDisagreements(days);
  addEventListener("hashchange", () => listDisagreements(days));
});
plotlyLoaded.then(drawBoth);
matchMedia("(prefers-color-scheme: dark)").onchange = () => window.Plotly && drawBoth();
