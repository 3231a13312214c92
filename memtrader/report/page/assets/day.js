// One day in the panel: the decision, what followed, what was recalled, and the exact requests.

const POSITIONS = { 1: "long", 0: "flat", "-1": "short" };
const REQUESTS = {
  decision: "The decision's request",
  action: "The request that scored the actions",
  reason: "The request for the reason",
};

async function dayPanel(ticker, date) {
  const days = daysOf(ticker);
  const place = days.findIndex((day) => day.date === date);
  if (place < 0) return [panelHeader(`${ticker}, ${date}`), el("p", "This run has no decision on that day.")];
  const day = days[place];
  const [memories, details] = await Promise.all([memoriesOf(ticker), detailsOf(ticker)]);
  const neighbours = [days[place - 1], days[place + 1]].map((other) => other && dayLink(ticker, other.date));
  const detail = details[date];
  return [
    panelHeader([`${ticker}, ${date} `, actionMark(day.action)], ...neighbours),
    day.warmup && el("p.banner", "A warm-up day: the agent learned from it, but it was neither traded nor scored."),
    ...decisionPart(ticker, day, detail),
    ...outcomePart(ticker, day, memories),
    ...(detail
      ? [...recalledPart(ticker, day, detail, memories), ...requestsPart(detail)]
      : [elsewhere("This page does not hold this day's memories and prompt.", "show", ticker, date)]),
  ];
}

function decisionPart(ticker, day, detail) {
  const time = (moment) => `${moment.slice(0, 16).replace("T", " ")} UTC`;
  const counts = Object.entries(detail?.intake ?? {}).filter(([, count]) => count);
  const documents = counts.map(([what, count]) => `${count} ${spaced(what)}`).join(", ") || "none new";
  const citations = day.cited.map((id) => [" ", el("a.citation", { href: memoryLink(ticker, id) }, `[${id}]`)]).flat();
  const chances = Object.entries(day.probabilities ?? {}).map(([action, chance]) => [
    actionMark(action), el("span", `${Math.round(100 * chance)}%`), el(`div.${action}`, meter(chance)),
  ]);
  return [
    el("p.lead", day.action === "failed" && el("span.failed", "No valid decision: "), day.reason, citations),
    chances.length > 0 && el("div.chances", chances.flat()),
    el(
      "p.quiet",
      chances.length > 0 && "The model's usual lean is taken out of these, so an ordinary day gives a third each. ",
      `Decided at ${time(day.made_at)}, while ${POSITIONS[day.position]} and risk-${day.stance}. `,
      day.recorded_at && `Really made at ${time(day.recorded_at)}, before its day had a bar. `,
      detail && `Documents: ${documents}.`,
    ),
  ];
}

function outcomePart(ticker, day, memories) {
  const trades = tradesOn(ticker, day.date).map(
    (trade) => `${trade.side === "buy" ? "Bought" : "Sold"} ${trade.value.toLocaleString("en")} worth at ` +
      `${trade.price.toLocaleString("en", { maximumSignificantDigits: 5 })}, to be ${POSITIONS[trade.position]}. `,
  );
  const isFilled = RUN.tickers[ticker].prices.some(([date]) => date === day.date);
  const until = RUN.horizon > 1 ? `${RUN.horizon} closes later` : "the next close";
  const { outcome } = day;
  const lesson = memories.get(day.reflection_id);
  const unsettled = day.action === "failed" ? "A failed decision gets no outcome or lesson." : "Its outcome is not known yet.";
  return [
    el("h3", "What happened next"),
    el(
      "p",
      trades.length ? trades : isFilled && "No trade. ",
      outcome ? [`The stock, from the day's ${RUN.protocol === "finllm" ? "close" : "fill price"} to ${until}: `, outcomeMark(outcome), ". "] : unsettled,
      outcome?.gap ? `It had moved ${percent(outcome.gap)} in the night before.` : "",
    ),
    lesson && el("h3", "The lesson drawn"),
    lesson && el("p", lesson.text, " ", el("a", { href: memoryLink(ticker, lesson.id) }, `[${lesson.id}]`)),
  ];
}

function recalledPart(ticker, day, detail, memories) {
  const isCited = (recalled) => day.cited.includes(recalled.id);
  const row = (recalled) => {
    const memory = memories.get(recalled.id);
    const part = (name) => el("span", `${name} ${recalled[name].toFixed(2)}`, meter(recalled[name]));
    const age = recalled.age ? `${plural(recalled.age, "day")} old` : "today";
    return el("li", el(
      `a.row.${isCited(recalled) ? "marked" : ""}`,
      { href: memoryLink(ticker, recalled.id) },
      el(
        "span.about",
        isCited(recalled) && el("span.tag.cited", "cited"),
        recalled.reserved && el("span.tag", "reserved place"),
        [`[${recalled.id}] ${recalled.layer}`, memoryKind(memory), age].filter(Boolean).join(" · "),
      ),
      el("span", memory.text),
      el("span.parts", el("b", `score ${recalled.score.toFixed(2)}`), ["relevance", "recency", "importance"].map(part)),
    ));
  };
  const citedFirst = detail.recalled.toSorted((a, b) => isCited(b) - isCited(a));
  const how = RUN.calibrated && " In calibrated mode, a citation agrees with the action, but need not have caused it.";
  return [
    el("h3", "Memories recalled"),
    el("p.quiet", citedFirst.length ? [day.cited.length ? "The cited ones first, then by score." : "By score. None was cited.", how] : "None."),
    el("ul.rows.recalled", citedFirst.map(row)),
  ];
}

function requestsPart(detail) {
  const request = (exchange) => {
    const scores = Object.entries(exchange.scores).map(([label, score]) => `${label}: ${score.toFixed(3)}`);
    return el(
      "details.request",
      el("summary", REQUESTS[exchange.purpose] ?? "The repair request"),
      exchange.prompt.map((message) => [el("div.about", message.role), el("pre", message.content)]).flat(),
      (exchange.text || !scores.length) && [
        el("div.about", `reply${exchange.truncated ? ", cut off at the output limit" : ""}`),
        el("pre.reply", exchange.text || el("i", "(empty)")),
      ],
      scores.length > 0 && [el("div.about", "raw log-probabilities"), el("pre.reply", scores.join("\n"))],
    );
  };
  const requests = detail.exchanges.map(request);
  requests[0].open = true;
  return [el("h3", "The exact prompt and reply"), ...requests];
}
