// The chosen ticker's decisions, memories and reflections.

function hasEveryWord(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}

function listDecisions(ticker) {
  const traded = new Set(RUN.tickers[ticker].trades.map((trade) => trade.date));
  const choice = byId("decision-filter").value;
  const tests = {
    scored: () => true,
    warmup: () => true,
    traded: (day) => traded.has(day.date),
    right: (day) => day.outcome?.right === true,
    wrong: (day) => day.outcome?.right === false,
  };
  const isChosen = tests[choice] ?? ((day) => day.action === choice);
  const matches = hasEveryWord(byId("decision-search").value);
  const all = daysOf(ticker).filter((day) => Boolean(day.warmup) === (choice === "warmup"));
  const days = all.filter((day) => isChosen(day) && matches(`${day.date} ${day.reason}`));
  const count = `${days.length < all.length ? `${days.length} of ` : ""}${plural(all.length, "decision")}, with the stock's return after each`;
  showList(byId("decision-list"), days, count, "ul.rows", (day) => el("li", el(
    "a.row.decision",
    { href: dayLink(ticker, day.date) },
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
