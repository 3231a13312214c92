// The run's data. Its large parts are packed, and are unpacked when they are first wanted.

const RUN = JSON.parse(byId("data").textContent);
const NAMES = new Map(RUN.names);
const TICKERS = [...NAMES.keys()];
const opened = new Map();

function unpack(id, shape = (part) => part) {
  if (!opened.has(id)) opened.set(id, unpacked(id).json().then(shape));
  return opened.get(id);
}

const outlineOf = (ticker) => unpack(`outline-${TICKERS.indexOf(ticker)}`);
const detailsOf = (ticker) => unpack(`details-${TICKERS.indexOf(ticker)}`);
const memoriesOf = (ticker) => unpack(`memories-${TICKERS.indexOf(ticker)}`, (all) => new Map(all.map((memory) => [memory.id, memory])));

/** All that the page has about one ticker. */
async function stockOf(ticker) {
  const [outline, memories, details, trips] = await Promise.all([outlineOf(ticker), memoriesOf(ticker), detailsOf(ticker), unpack("trips")]);
  const byDate = new Map(outline.days.map((day) => [day.date, day]));
  return { ticker, ...outline, memories, details, byDate, trips: trips.filter((trip) => trip.ticker === ticker) };
}

function elsewhere(what, style, command, ...words) {
  const quoted = [RUN.run, ...words].map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
  return el(`p.${style}`, `${what} See `, el("code", `memtrader ${command} ${quoted.join(" ")}`));
}
