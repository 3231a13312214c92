// Lists the patterns that memory has established, each with a plot of its evidence.

async function listPatterns() {
  const patterns = await unpack("patterns");
  if (!patterns.length) return;
  showList(byId("pattern-list"), patterns, "Each dot is a day with such news, and the stock's next move against the market.", "ul.rows.patterns", patternCard, 2);
}

function patternCard(pattern) {
  const { ticker, id, text, established, retired, afterwards, evidence } = pattern;
  const right = afterwards.filter(({ excess }) => excess * pattern.expected_return > 0).length;
  const mean = afterwards.reduce((sum, { excess }) => sum + excess, 0) / afterwards.length;
  const dated = (date) => link(dayLink(ticker, date), date);
  const chart = plotlyLoaded && evidence.length > 0 && el("div.chart.small", { role: "figure", "aria-label": "The moves behind this pattern" });
  if (chart) plotlyLoaded.then(() => requestAnimationFrame(() => drawPattern(chart, pattern)));
  return el(
    "li",
    el("p.about", link(memoryLink(ticker, id), `${ticker}, pattern ${id}`), pattern.inherited ? " · inherited " : " · established ", dated(established),
      retired ? [" · retired ", dated(retired)] : " · still stands"),
    el("p", text),
    el("p.quiet", afterwards.length
      ? `Afterwards it was right on ${right} of the ${plural(afterwards.length, "day")} on which it was shown, and the stock did ${percent(mean)} against the market on average.`
      : "No day on which it was shown has an outcome yet."),
    chart,
  );
}

function drawPattern(chart, { ticker, established, retired, afterwards, evidence }) {
  const shown = new Set(afterwards.map(({ date }) => date));
  const dots = (name, days, key, symbol) => ({
    x: days.map(({ date }) => date), y: days.map(({ excess }) => excess), name, mode: "markers",
    marker: { color: colour(key), size: 9, symbol }, hovertemplate: "%{y:+.1%}",
  });
  const others = evidence.filter((day) => day.ticker !== ticker || !shown.has(day.date));
  const marks = Object.entries({ established, retired }).filter(([, date]) => date);
  plot(chart, [dots("Evidence", others, "hold", "circle"), dots("While it was shown", afterwards, "agent", "diamond")], {
    yaxis: { ...shareAxis("Against the market"), rangemode: "tozero" },
    hovermode: "closest",
    shapes: marks.map(([name, date]) => dayLine(date, name === "retired" ? "sell" : "buy", { name, showlegend: true })),
  });
}
