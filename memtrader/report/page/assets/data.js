// The run's data. Memories and prompts are packed, and are unpacked when they are first wanted.

const RUN = JSON.parse(byId("data").textContent);
const TICKERS = [...document.querySelectorAll("[data-ticker]")].map((table) => table.dataset.ticker);
const opened = new Map();

function unpack(kind, ticker, shape) {
  const id = `${kind}-${TICKERS.indexOf(ticker)}`;
  if (!opened.has(id)) opened.set(id, unpacked(id).json().then(shape));
  return opened.get(id);
}

const memoriesOf = (ticker) => unpack("memories", ticker, (all) => new Map(all.map((memory) => [memory.id, memory])));
const detailsOf = (ticker) => unpack("details", ticker, (byDate) => byDate);
const daysOf = (ticker) => RUN.tickers[ticker].days;
const dayOf = (ticker, date) => daysOf(ticker).find((day) => day.date === date);
const tradesOn = (ticker, date) => RUN.tickers[ticker].trades.filter((trade) => trade.date === date);

function elsewhere(what, style, command, ...words) {
  const quoted = [RUN.run, ...words].map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
  return el(`p.${style}`, `${what} See `, el("code", `memtrader ${command} ${quoted.join(" ")}`));
}
