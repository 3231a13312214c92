// The chosen ticker's decisions, memories and reflections.

/** Each word of the query must begin a word of the text, so that "ai" does not find "said". */
function hasEveryWord(query) {
  const escaped = query.split(/\s+/).filter(Boolean).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  const patterns = escaped.map((word) => new RegExp(/^[a-z]/i.test(word) ? `(?<![a-z])${word}` : word, "i"));
  return (text) => patterns.every((pattern) => pattern.test(text));
}

const isFiltered = () => !["scored", "warmup"].includes(byId("decision-filter").value) || byId("decision-search").value !== "";
const tradedDays = (ticker) => new Set(RUN.tickers[ticker].trades.map((trade) => trade.date));

function chosenDays(ticker) {
  const choice = byId("decision-filter").value;
  const traded = tradedDays(ticker);
  const tests = {
    scored: () => true,
    warmup: () => true,
    traded: (day) => traded.has(day.date),
    right: (day) => day.outcome?.right === true,
    wrong: (day) => day.outcome?.right === false,
  };
  const isChosen = tests[choice] ?? ((day) => day.action === choice);
  const matches = hasEveryWord(byId("decision-search").value);
  return daysOf(ticker).filter(
    (day) => Boolean(day.warmup) === (choice === "warmup") && isChosen(day) && matches(`${day.date} ${day.reason}`),
  );
}

function listDecisions(ticker) {
  const [days, traded] = [chosenDays(ticker), tradedDays(ticker)];
  const others = TICKERS.filter((other) => other !== ticker && isFiltered()).map((other) => [other, chosenDays(other).length]);
  const links = others.filter(([, count]) => count).map(([other, count], n) => [
    n ? ", " : " Other tickers have more: ", el("a", { href: `#at/${encodeURIComponent(other)}` }, `${other} ${count}`),
  ]);
  showList(byId("decision-list"), days, [`${plural(days.length, "decision")}.`, ...links.flat()], "ul.rows", (day) => el("li", el(
    "a.row.decision",
    { href: dayLink(ticker, day.date), "data-date": day.date, "aria-current": day.date === openDay },
    el("span", day.date),
    el("span", actionMark(day.action), traded.has(day.date) && [" ", el("span.tag.quiet", "trade")]),
    outcomeMark(day.outcome),
    el("span.clamp", day.reason),
  )));
}

function listMemories(ticker, memories) {
  const [query, layer, state, order] = ["search", "layer", "state", "order"].map((name) => byId(`memory-${name}`).value);
  const matches = hasEveryWord(query);
  const isNamed = (memory) => String(memory.id) === query.replace(/[[\]#\s]/g, "");
  const found = [...memories.values()]
    .filter((memory) => (!layer || memory.layer === layer) && (!state || memory.alive === (state === "alive")))
    .filter((memory) => isNamed(memory) || matches(`${memory.date} ${memoryKind(memory)} ${memory.text}`))
    .sort((a, b) => isNamed(b) - isNamed(a) || b[order] - a[order] || b.id - a.id);
  const count = `${found.length.toLocaleString("en")} of ${memories.size.toLocaleString("en")} memories`;
  showList(byId("memory-list"), found, count, "ul.rows", (memory) => {
    const facts = [
      `[${memory.id}] ${memory.layer}`, memoryKind(memory), memory.date,
      `recalled ${memory.times_recalled}, cited ${memory.times_cited}`,
      memory.alive ? `importance ${memory.importance.toFixed(2)}` : "forgotten",
    ];
    const about = el("span.about", facts.filter(Boolean).join(" · "));
    return el("li", el("a.row", { href: memoryLink(ticker, memory.id) }, about, el("span.clamp", memory.text)));
  });
}

function listReflections(ticker, memories) {
  const origins = new Map(daysOf(ticker).map((day) => [day.reflection_id, day]));
  const isExtended = (memory) => memory.kind === "extended_reflection";
  const tests = { extended: isExtended, wrong: (memory) => origins.get(memory.id)?.outcome.right === false };
  const isChosen = tests[byId("reflection-filter").value] ?? (() => true);
  const found = [...memories.values()].filter((memory) => memory.kind.endsWith("reflection") && isChosen(memory));
  showList(byId("reflection-list"), found, `${plural(found.length, "reflection")}, oldest first`, "ol.timeline", (memory) => {
    const day = origins.get(memory.id);
    const origin = day
      ? [actionMark(day.action), " on ", el("a", { href: dayLink(ticker, day.date) }, day.date), " ", outcomeMark(day.outcome)]
      : el("b", isExtended(memory) ? "Extended reflection" : "Inherited");
    const later = memory.times_cited > 0 && ` · later cited on ${plural(memory.times_cited, "day")}`;
    return el(
      `li.${isExtended(memory) ? "major" : ""}`,
      el("div.about", `${memory.date} · `, origin, day?.warmup && " · warm-up", later),
      memory.text, " ", el("a", { href: memoryLink(ticker, memory.id) }, `[${memory.id}]`),
    );
  });
}
