// Follows the address, so that each day, memory and ticker has a link of its own, and the Back button works.

const PANELS = { day: dayPanel, memory: memoryPanel };
let chosenTicker = null;
let openDay = null;

async function listAll() {
  const ticker = chosenTicker;
  listDecisions(ticker);
  const memories = await memoriesOf(ticker);
  if (ticker !== chosenTicker) return;
  listMemories(ticker, memories);
  listReflections(ticker, memories);
}

function choose(ticker) {
  if (ticker === chosenTicker) return;
  chosenTicker = ticker;
  const { name } = RUN.tickers[ticker];
  for (const title of document.querySelectorAll("[data-name]")) title.textContent = name === ticker ? ticker : `${name} (${ticker})`;
  for (const table of document.querySelectorAll("[data-ticker]")) table.hidden = table.dataset.ticker !== ticker;
  for (const button of byId("tickers").children) button.setAttribute("aria-pressed", button.textContent === ticker);
  listAll();
}

async function follow() {
  const address = location.hash;
  const [kind, given = "", key = ""] = address.slice(1).split("/");
  const ticker = TICKERS.find((known) => [known, encodeURIComponent(known)].includes(given.toUpperCase()));
  const before = [chosenTicker, openDay].join();
  choose(ticker ?? chosenTicker ?? TICKERS[0]);
  const isPanel = Object.hasOwn(PANELS, kind);
  const unknown = () => [panelHeader("Not in this run"), el("p", `Its tickers are ${TICKERS.join(", ")}.`)];
  const parts = !isPanel ? [] : ticker ? await PANELS[kind](ticker, key) : unknown();
  if (address !== location.hash) return;
  showPanel(parts);
  openDay = kind === "day" && ticker && dayOf(ticker, key) ? key : null;
  if (before !== [chosenTicker, openDay].join()) drawPrice();
  if (kind === "ticker" && byId("agent").getBoundingClientRect().top > innerHeight / 2) byId("agent").scrollIntoView();
}

function showPanel(parts) {
  const panel = byId("panel");
  panel.replaceChildren(...parts.filter(Boolean));
  panel.hidden = !parts.length;
  document.body.classList.toggle("split", !panel.hidden);
  panel.scrollTop = 0;
  if (!panel.hidden) panel.focus({ preventScroll: true });
}

function go(address) {
  history.pushState(null, "", address);
  follow();
}

const closePanel = () => go(`#at/${encodeURIComponent(chosenTicker)}`);

byId("tickers").append(...TICKERS.map((ticker) => {
  const button = el("button", ticker);
  button.onclick = () => go(`#ticker/${encodeURIComponent(ticker)}`);
  return button;
}));
for (const control of document.querySelectorAll(".controls > *")) {
  const list = { decision: listDecisions, memory: listMemories, reflection: listReflections }[control.id.split("-")[0]];
  control.oninput = async () => list(chosenTicker, await memoriesOf(chosenTicker));
}
for (const button of document.querySelectorAll("[data-filter]")) {
  button.onclick = () => {
    const has = (ticker) => daysOf(ticker).some((day) => !day.warmup && day.action === button.dataset.filter);
    byId("decision-filter").value = button.dataset.filter;
    go(`#at/${encodeURIComponent([chosenTicker, ...TICKERS].find(has) ?? chosenTicker)}`);
    listDecisions(chosenTicker);
    byId("decisions").scrollIntoView();
  };
}
byId("panel").addEventListener("click", ({ target }) => target.matches("[data-close]") && closePanel());
addEventListener("keydown", (event) => {
  if (byId("panel").hidden || event.target.matches("input, select") || event.altKey || event.metaKey) return;
  if (event.key === "Escape") closePanel();
  const rel = { ArrowLeft: "prev", ArrowRight: "next" }[event.key];
  if (rel) byId("panel").querySelector(`[rel=${rel}]`)?.click();
});
addEventListener("hashchange", follow);
matchMedia("(prefers-color-scheme: dark)").onchange = () => window.Plotly && drawCharts();
follow();
