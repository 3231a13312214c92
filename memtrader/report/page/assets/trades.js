// Builds the tables of tickers, round trips and limits that were hit, and the side panel for one round trip.

const share = (value) => (value === null ? "n/a" : `${Math.round(100 * value)}%`);
const exactly = (value) => `${value > 0 ? "+" : ""}${(100 * value).toFixed(2)}%`;

function listTickers() {
  if (!byId("ticker-table")) return;
  const query = view.find.trim().toLowerCase();
  const rows = RUN.tickers.filter(({ ticker }) => `${ticker} ${NAMES.get(ticker)}`.toLowerCase().includes(query));
  const named = ({ ticker }) => [link(`#ticker/${encodeURIComponent(ticker)}`, ticker), NAMES.get(ticker) !== ticker && el("span.name", NAMES.get(ticker))];
  const columns = [
    ["Ticker", "ticker", named],
    ["Contribution", "contribution", (row) => exactly(row.contribution)],
    !RUN.is_pooled && ["Return on its share", "own", (row) => exactly(row.own)],
    ["Buy and hold", "held", (row) => exactly(row.held)],
    ["Exposure", "exposure", (row) => share(row.exposure)],
    ["Round trips closed", "trips", (row) => row.trips],
    ["Win rate", "wins", (row) => share(row.wins)],
  ];
  showTable(byId("ticker-table"), "Tickers", columns.filter(Boolean), rows, view.tickers, (tickers) => change({ tickers }));
  byId("ticker-table").prepend(el("p.quiet", { role: "status" }, `${rows.length} of ${plural(RUN.tickers.length, "ticker")}`));
}

async function listTrips() {
  if (!byId("trip-table")) return;
  const columns = [
    ["Entry", "entry", (trip) => link(tripLink(trip), trip.entry)],
    TICKERS.length > 1 && ["Ticker", "ticker", (trip) => trip.ticker, true],
    ["Profit", "profit", (trip) => profit(trip.profit)],
    ["Return", "gain", (trip) => percent(trip.gain)],
    ["Side", "side", (trip) => trip.side, true],
    ["Exit", "exit", (trip) => trip.exit ?? "still open"],
    ["Days", "days", (trip) => trip.days],
    ["Invested", "invested", (trip) => amount(trip.invested)],
    ["Closed by", "cause", (trip) => trip.exit && spaced(trip.cause), true],
  ];
  showTable(byId("trip-table"), "Round trips", columns.filter(Boolean), await unpack("trips"), view.trips, (trips) => change({ trips }));
}

async function listLimits() {
  if (!byId("limit-table")) return;
  const columns = [
    ["Date", "date", ({ ticker, date }) => link(dayLink(ticker, date), date)],
    ["Ticker", "ticker", (limit) => limit.ticker, true],
    ["Limit", "name", (limit) => spaced(limit.name), true],
    ["What it did", null, (limit) => el("span.prose", limit.text), true],
  ];
  showTable(byId("limit-table"), "Stops and limits", columns, await unpack("limits"), view.limits, (limits) => change({ limits }));
}

async function nameExtremes() {
  const trips = (await unpack("trips")).toSorted((a, b) => a.profit - b.profit);
  const [date, day] = Object.entries(RUN.days).reduce((worst, other) => (other[1].gain < worst[1].gain ? other : worst));
  const named = (label, trip) => [`${label} trade: `, link(tripLink(trip), `${trip.ticker} from ${trip.entry}`), ", ", profit(trip.profit), ". "];
  byId("extremes").replaceChildren(el(
    "span",
    trips.length > 1 && [named("Worst", trips[0]), named("Best", trips.at(-1))],
    day.movers.length > 0 && day.gain < 0 && ["Worst day: ", link(moverLink(date), date), `, ${percent(day.gain)}.`],
  ));
}

function tripPanel(stock, entry) {
  const trip = stock.trips.find((each) => each.entry === entry);
  if (!trip) return [panelHeader(`${stock.ticker}, trade of ${entry}`), el("p", "This page has no such round trip.")];
  const ending = trip.exit ? `closed at ${level(trip.prices[1])} on ${trip.exit}` : `is still open, at ${level(trip.prices[1])}`;
  const resized = stock.trades.filter(({ date }) => date > entry && date < (trip.exit ?? "9999")).length;
  const byRule = trip.exit && trip.cause !== "decision";
  return [
    panelHeader(`${stock.ticker}, ${trip.side} from ${entry}`),
    el("p.lead", "It made ", profit(trip.profit), ` (${percent(trip.gain)}) in ${plural(trip.days, "trading day")}, after ${amount(trip.costs)} of costs.`),
    el("p", `It was opened at ${level(trip.prices[0])}, and ${ending}. At most ${amount(trip.invested)} was in it.`,
      resized > 0 && ` Its size changed on ${plural(resized, "day")} in between, so its return is not just that of the two prices.`),
    ...endPart(stock, "Why it was opened", trip.decided[0]),
    ...(byRule ? rulePart(stock, trip) : []),
    ...(trip.exit && !byRule ? endPart(stock, "Why it was closed", trip.decided[1]) : []),
  ];
}

function rulePart(stock, { cause, exit }) {
  const [day, detail] = [stock.byDate.get(exit), stock.details[exit]];
  return [
    el("h3", "Why it was closed"),
    el("p", `By the ${spaced(cause)} rule, on `, link(dayLink(stock.ticker, exit), exit), ". ", detail?.limits.join(" "),
      day?.outcome?.gap ? ` The stock had moved ${percent(day.outcome.gap)} in the night before.` : ""),
    ...(day ? endPart(stock, "That day's decision", exit) : []),
  ];
}

function endPart(stock, title, date) {
  const [day, detail] = [stock.byDate.get(date), stock.details[date]];
  if (!day) return [el("h3", title), el("p", "No decision on this page led to it.")];
  const cited = detail?.recalled.filter(({ id }) => day.cited.includes(id)) ?? [];
  return [
    el("h3", title),
    el("p", actionMark(day.action), " on ", link(dayLink(stock.ticker, date), date), `: ${day.reason}`),
    cited.length > 0 && el("ul.rows", cited.map((recalled) => recalledRow(stock, day, recalled))),
    ...(detail ? documentsPart(stock, detail, "h4") : [notHeld(stock.ticker, date)]),
  ];
}
