// The Plotly charts. They are drawn once Plotly has loaded.

const SYMBOLS = { buy: "triangle-up", sell: "triangle-down", hold: "circle", failed: "x" };
const DASHES = { benchmark: "dot", momentum: "dash", sentiment: "dashdot" };
const DOUBLE_CLICK = 300;
const zooms = {};
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads some HTML tags in its labels.
const inert = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Those of the days that a chart's zoom has in view. */
const inView = (id) => (date) => !zooms[id] || (zooms[id][0].slice(0, 10) <= date && date <= zooms[id][1]);

function plot(id, redraw, traces, layout) {
  const axis = { gridcolor: colour("line"), zerolinecolor: colour("quiet"), automargin: true, fixedrange: true };
  // One label a day at most, so that a short run shows no hours.
  const dates = { ...axis, type: "date", fixedrange: false, anchor: "y2", hoverformat: "%a %Y-%m-%d" };
  if (RUN.dates.length < 10) Object.assign(dates, { tickvals: RUN.dates, tickformat: "%b %-d" });
  const chart = byId(id);
  const isNew = !chart.data;
  Plotly.react(chart, traces, {
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    font: { color: colour("ink"), family: "system-ui, sans-serif" },
    margin: { l: 0, r: 8, t: 30, b: 0 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "x unified",
    hoversubplots: "axis",
    hoverdistance: -1,
    hoverlabel: { bgcolor: colour("raised"), bordercolor: colour("line") },
    // On a touch screen, dragging must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    ...layout,
    xaxis: { ...dates, spikethickness: 1, spikecolor: colour("quiet"), range: zooms[id] && [...zooms[id]], autorange: !zooms[id] },
    yaxis: { ...axis, ...layout.yaxis },
    yaxis2: { ...axis, ...layout.yaxis2 },
  }, { displaylogo: false, modeBarButtons: [["toImage"]], doubleClick: "autosize", showTips: false });
  if (!isNew) return;
  // A click waits, in case it is half of a double click.
  let waiting;
  chart.on("plotly_click", ({ points, event }) => {
    clearTimeout(waiting);
    const address = dayLink(chosenTicker, points[0].x);
    if (event.detail < 2) waiting = setTimeout(() => (location.hash = address), DOUBLE_CLICK);
  });
  chart.on("plotly_doubleclick", () => clearTimeout(waiting));
  chart.on("plotly_relayout", (change) => {
    if (!("xaxis.range[0]" in change || change["xaxis.autorange"])) return;
    zooms[id] = change["xaxis.autorange"] ? undefined : [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    redraw();
  });
  new ResizeObserver(() => Math.abs(chart.clientWidth - chart._fullLayout.width) > 1 && Plotly.Plots.resize(chart)).observe(chart);
}

function drawEquity() {
  const traces = RUN.curves.flatMap(({ key, name, gain, fall }) => {
    const line = { color: colour(key), width: key === "agent" ? 2.4 : 1.2, dash: DASHES[key] ?? "solid" };
    const common = { x: RUN.dates, name: inert(name), legendgroup: key, line, mode: RUN.dates.length > 1 ? "lines" : "markers" };
    const fill = key === "agent" ? { fill: "tozeroy", fillcolor: `${colour(key)}22` } : {};
    return [
      { ...common, y: gain, hovertemplate: "%{y:+.2%}" },
      { ...common, ...fill, y: fall, yaxis: "y2", showlegend: false, hovertemplate: "%{y:.2%} from its peak" },
    ];
  });
  plot("equity", drawEquity, traces, {
    yaxis: { domain: [0.34, 1], tickformat: "~%", title: { text: "Gain", standoff: 8 } },
    yaxis2: { domain: [0, 0.27], tickformat: "~%", title: { text: "Drawdown", standoff: 8 } },
  });
}

function drawPrice() {
  if (!window.Plotly) return;
  const { prices, trades } = RUN.tickers[chosenTicker];
  const decided = new Map(daysOf(chosenTicker).filter((day) => !day.warmup).map((day) => [day.date, day.action]));
  const dates = prices.map(([date]) => date);
  const isShown = inView("price");
  const isDense = byId("price").clientWidth / dates.filter(isShown).length < 5;
  const levels = [...prices, ...trades.map(({ date, price }) => [date, price])].filter(([date]) => isShown(date)).map(([, price]) => price);
  const [low, high] = [Math.min(...levels), Math.max(...levels)];
  const margin = 0.06 * (high - low || high);
  const close = {
    x: dates, y: prices.map(([, price]) => price), name: "Close", mode: dates.length > 1 ? "lines" : "markers",
    line: { color: colour("ink"), width: 1.3 },
    text: prices.map(([date, , held]) => `decision: ${decided.get(date) ?? "none"}, then ${POSITIONS[held]}`),
    hovertemplate: "%{y:,.5~r}<br>%{text}<extra></extra>",
  };
  const fills = ["buy", "sell"].map((side) => {
    const own = trades.filter((trade) => trade.side === side);
    const marker = { symbol: SYMBOLS[side], size: isDense ? 9 : 13, color: colour(side), line: { color: colour("paper"), width: 1 } };
    const name = side === "buy" ? "Bought" : "Sold";
    return { x: own.map((trade) => trade.date), y: own.map((trade) => trade.price), name, mode: "markers", marker, hoverinfo: "skip" };
  });
  const strip = Object.keys(SYMBOLS).map((action) => {
    const x = [...decided].filter(([, taken]) => taken === action).map(([date]) => date);
    const marker = { symbol: SYMBOLS[action], size: (isDense ? 5 : 8) - (action === "hold" ? 2 : 0), color: colour(action) };
    return { x, y: x.map(() => action), yaxis: "y2", mode: "markers", marker, showlegend: false, hoverinfo: "skip" };
  });
  const rows = ["failed", "sell", "hold", "buy"].filter((action) => action !== "failed" || [...decided.values()].includes(action));
  const shading = [1, -1].map((held) => ({
    x: dates, y: prices.map((price) => Number(price[2] === held)), yaxis: "y3", name: held > 0 ? "Long" : "Short",
    mode: "lines", line: { width: 0, shape: "hv" }, fill: "tozeroy", fillcolor: `${colour(held > 0 ? "buy" : "sell")}22`,
    fillpattern: { shape: held > 0 ? "" : "/", fgcolor: `${colour("sell")}44`, fillmode: "overlay" }, hoverinfo: "skip",
  })).filter((trace) => trace.y.includes(1));
  plot("price", drawPrice, [close, ...fills, ...shading, ...strip], {
    yaxis: { domain: [0.23, 1], range: levels.length ? [low - margin, high + margin] : undefined, title: { text: "Adjusted price", standoff: 8 } },
    yaxis2: { domain: [0, 0.18], type: "category", categoryarray: rows, range: [-0.6, rows.length - 0.4], showgrid: false },
    yaxis3: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: openDayLine(),
  });
}

function openDayLine() {
  if (!openDay || openDay < RUN.dates[0]) return [];
  return [{ type: "line", x0: openDay, x1: openDay, yref: "paper", y0: 0, y1: 1, line: { color: colour("agent"), width: 1.5 } }];
}

function drawCharts() {
  drawEquity();
  drawPrice();
}
