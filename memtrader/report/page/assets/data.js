// The run's data. Memories and prompts are packed, and are unpacked when they are first wanted.

const RUN = JSON.parse(byId("data").textContent);
const TICKERS = [...document.querySelectorAll("[data-ticker]")].map((table) => table.dataset.ticker);
const unpacked = new Map();

function unpack(kind, ticker, shape) {
  const id = `${kind}-${TICKERS.indexOf(ticker)}`;
  if (!unpacked.has(id)) {
    const text = atob(byId(id).textContent);
    const bytes = new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(id, new Response(stream).json().then(shape));
  }
  return unpacked.get(id);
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
