// Follows the address, so that each day, memory and ticker has a link of its own, and the Back button works.

const PANELS = { day: dayPanel, memory: memoryPanel };
let chosenTicker = null;
let openDay = null;
let clicked = null;
const panelPlaces = new Map();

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
  for (const link of document.querySelectorAll("[data-section]")) link.href = `#at/${encodeURIComponent(ticker)}/${link.dataset.section}`;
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
  for (const row of document.querySelectorAll("[data-date]")) row.setAttribute("aria-current", row.dataset.date === openDay);
  if (kind === "at") byId(key)?.scrollIntoView();
  // A link from outside, or from the top of the page, should also bring its ticker's chart into view.
  const isBelow = byId("agent").getBoundingClientRect().top > innerHeight / 2;
  if (isBelow && (kind === "ticker" || (openDay && !clicked))) byId("agent").scrollIntoView();
}

function showPanel(parts) {
  const panel = byId("panel");
  const wasOpen = !panel.hidden;
  panel.replaceChildren(...parts.filter(Boolean));
  panel.hidden = !parts.length;
  keepingInPlace(clicked, () => document.body.classList.toggle("split", !panel.hidden));
  panel.scrollTop = panelPlaces.get(location.hash) ?? 0;
  if (!panel.hidden) panel.focus({ preventScroll: true });
  else if (wasOpen) clicked?.focus({ preventScroll: true });
}

/** The page reflows to make room for the panel, and what was clicked must not move away. */
function keepingInPlace(element, reflow) {
  const list = element?.closest(".list");
  const top = (node) => node?.getBoundingClientRect().top ?? 0;
  const [inList, inWindow] = [top(element) - top(list), top(element)];
  reflow();
  list?.scrollBy(0, top(element) - top(list) - inList);
  scrollBy(0, top(element) - inWindow);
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
document.querySelector("main").addEventListener("pointerdown", ({ target }) => (clicked = target.closest("a, .chart") ?? clicked), true);
document.querySelector("main").addEventListener("focusin", ({ target }) => (clicked = target.closest("a") ?? clicked));
byId("panel").addEventListener("click", ({ target }) => {
  // Back returns to the place of the link that was followed.
  if (target.closest("a:not([rel])")) panelPlaces.set(location.hash, byId("panel").scrollTop);
  if (target.matches("[data-close]")) closePanel();
});
addEventListener("keydown", (event) => {
  if (byId("panel").hidden || event.target.matches("input, select") || event.altKey || event.metaKey) return;
  if (event.key === "Escape") closePanel();
  const rel = { ArrowLeft: "prev", ArrowRight: "next" }[event.key];
  if (rel) byId("panel").querySelector(`[rel=${rel}]`)?.click();
});
addEventListener("hashchange", follow);
matchMedia("(prefers-color-scheme: dark)").onchange = () => window.Plotly && drawCharts();
follow();
plotlyLoaded?.then(drawCharts);
